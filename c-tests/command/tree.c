/* A tree of processes that do what the arguments say, in order. A step is NAME or NAME=VALUE.
 * `fork=N` gives the next N steps to a child. A process waits for its children before it ends. */
#include "common.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rgmon.h>
#include <sched.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

KEEP void work(void) { NOTHING(); }
KEEP void doomed(void) { NOTHING(); }
KEEP void spin(int ms) { SPIN(ms); }

static char *program;

HELPER void await_children(void) {
    while (wait(NULL) > 0 || errno == EINTR) {}
}

/* Goes on with the remaining steps in a new program: this one, from its path or from memory. */
HELPER void execute(char **step, char **end, int from_memory) {
    *step = program, *end = NULL;
    if (!from_memory) CHECK(execv(program, step) == 0);
    int copy = (int)syscall(SYS_memfd_create, "copy", 1), file = open(program, O_RDONLY);
    CHECK(sendfile(copy, file, NULL, 1 << 30) > 0 && unlink(program) == 0);
    CHECK(fexecve(copy, step, environ) == 0);
}

HELPER void kill_for_sockets(void) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
}

HELPER void exit_unseen(void) { __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(0)); }

UNCOUNTED int main(int argc, char **argv) {
    program = argv[0];
    for (char **step = argv + 1, **end = argv + argc; step < end; step++) {
        size_t length = strcspn(*step, "=");
        const char *value = (*step)[length] ? *step + length + 1 : "";
        int number = atoi(value);
#define STEP(name) else if (length == strlen(name) && strncmp(*step, name, length) == 0)
#define ENDING(name, action) STEP(name) await_children(), action;
        if (length == 0) continue;
        STEP("work") while (number-- > 0) work();
        STEP("doomed") while (number-- > 0) doomed();
        STEP("spin") spin(number);
        STEP("sleep") usleep((useconds_t)number * 1000);
        STEP("wait") SAY("waiting"), await_line();
        STEP("dump") CHECK(rgmon_dump() == 0);
        STEP("fork") { if (fork() == 0) end = step + 1 + number; else step += number; }
        STEP("serve") { while (number-- > 0) if (fork() == 0) work(), exit(0); else await_children(); }
        STEP("exec") execute(step, end, 0);
        STEP("exec_from_memory") execute(step, end, 1);
        STEP("failed_exec") execl("/no/such/program", "none", (char *)NULL);
        STEP("chdir") CHECK(chdir(value) == 0);
        STEP("chroot") CHECK(chroot(value) == 0 && chdir("/") == 0);
        STEP("setuid") CHECK(setuid((uid_t)number) == 0);
        STEP("own_network") CHECK(unshare(CLONE_NEWNET) == 0);
        STEP("sandbox") kill_for_sockets();
        STEP("reset") CHECK(rgmon_reset() == 0);
        STEP("mute") CHECK(close(2) == 0);
        STEP("no_files") CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
        STEP("leave") return 0;
        ENDING("exit", exit(number))
        ENDING("_exit", _exit(0))
        ENDING("quick_exit", quick_exit(0))
        ENDING("abort", abort())
        ENDING("raise", raise(number))
        ENDING("raw_exit", exit_unseen())
        else CHECK(!"a known step");
    }
    await_children();
    return 0;
}
