/* Confines itself with seccomp, then gives work 1 call and 0.1 s.
 * strict       only what this program and glibc's runtime use; all else fails with EPERM
 * refuse N...  the system calls with these numbers fail; it also starts a thread and dumps */
#include "common.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

KEEP void work(void) { SPIN(100); }
KEEP void *in_thread(void *unused) { SPIN(15); return unused; }

static void confine(const int *calls, int count, unsigned listed, unsigned others) {
    struct sock_filter rules[2 * count + 2], *next = rules;
    *next++ = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0);
    for (int i = 0; i < count; i++) {
        *next++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (unsigned)calls[i], 0, 1);
        *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
    }
    *next++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
    struct sock_fprog filter = {(unsigned short)(next - rules), rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

int main(int argc, char **argv) {
    const unsigned fail = SECCOMP_RET_ERRNO | EPERM;
    if (MODE("strict")) {
        const int needed[] = {SYS_clock_gettime, SYS_exit_group, SYS_rt_sigreturn, SYS_setitimer,
                              SYS_rt_sigaction, SYS_openat, SYS_write, SYS_writev, SYS_close};
        confine(needed, sizeof needed / sizeof *needed, SECCOMP_RET_ALLOW, fail);
    }
    if (MODE("refuse")) {
        int refused[argc];
        pthread_t thread;
        for (int i = 2; i < argc; i++) refused[i - 2] = atoi(argv[i]);
        confine(refused, argc - 2, fail, SECCOMP_RET_ALLOW);
        if (pthread_create(&thread, NULL, in_thread, NULL) == 0) pthread_join(thread, NULL);
        raise(SIGUSR1);
    }
    work();
    return 0;
}
