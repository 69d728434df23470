/* A signal that only the runtime catches arrives together with one of the program's, during a call
 * that blocks. Prints whether the call was ended or restarted. Then work gets 0.15 s. */
#include "common.h"
#include <semaphore.h>
#include <sys/file.h>
#include <sys/socket.h>

KEEP void work(void) { SPIN(150); }

/* Each call gives 0 once `release` has run, or else -1. */
static int ends[2], sockets[2], locked;
static sem_t semaphore;
static pid_t grandchild;
static char byte;
static int in_read(void) { return read(ends[0], &byte, 1) == 1 ? 0 : -1; }
static int in_recv(void) { return recv(sockets[0], &byte, 1, 0) == 1 ? 0 : -1; }
static int in_sem_wait(void) { return sem_wait(&semaphore); }
static int in_flock(void) { return flock(open("lock", O_RDWR), LOCK_EX); }
static int in_waitpid(void) { return waitpid(grandchild, NULL, 0) < 0 ? -1 : 0; }

static const struct {
    const char *name;
    int (*make)(void);
    long number;
} calls[] = {
    {"read", in_read, SYS_read},    {"recv", in_recv, SYS_recvfrom}, {"sem_wait", in_sem_wait, SYS_futex},
    {"flock", in_flock, SYS_flock}, {"waitpid", in_waitpid, SYS_wait4},
};

static void release(int signal) {
    (void)signal;
    CHECK(write(ends[1], "", 1) == 1 && write(sockets[1], "", 1) == 1);
    CHECK(sem_post(&semaphore) == 0 && flock(locked, LOCK_UN) == 0 && kill(grandchild, SIGKILL) == 0);
}

static void block_in(int (*call)(void), int flags) {
    CHECK(pipe(ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    locked = open("lock", O_RDWR | O_CREAT, 0600);
    CHECK(sem_init(&semaphore, 0, 0) == 0 && flock(locked, LOCK_EX) == 0);
    CHECK((grandchild = fork()) >= 0);
    while (grandchild == 0) pause();
    CHECK(sigaction(SIGWINCH, &(struct sigaction){.sa_handler = release, .sa_flags = flags}, NULL) == 0);
    raise(SIGSTOP);
    int result = call();
    CHECK(result == 0 || errno == EINTR);
    _exit(result != 0);
}

static int is_blocked_in(pid_t child, long number) {
    char path[64], text[16] = "";
    snprintf(path, sizeof path, "/proc/%d/syscall", child);
    int file = open(path, O_RDONLY);
    CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
    return text[0] != 'r' && atol(text) == number;
}

static void await_stop(pid_t child) { CHECK(waitpid(child, NULL, WUNTRACED) == child); }

/* Both signals are sent to a stopped child. The kernel then takes SIGURG first, by its number. */
static void interrupt(size_t index, int flags) {
    pid_t child = fork();
    if (child == 0) block_in(calls[index].make, flags);
    await_stop(child);
    kill(child, SIGCONT);
    while (!is_blocked_in(child, calls[index].number)) usleep(1000);
    kill(child, SIGSTOP);
    await_stop(child);
    kill(child, SIGURG);
    kill(child, SIGWINCH);
    kill(child, SIGCONT);
    int status = wait_status(child);
    CHECK(status == (flags & SA_RESTART ? 0 : 1 << 8));
    SAY("%s was %s", calls[index].name, status ? "ended" : "restarted");
}

static void raise_both(int signal) {
    if (signal == SIGTRAP) CHECK(raise(SIGURG) == 0 && raise(SIGWINCH) == 0);
}

/* Both signals come just before a call, with the registers of one that is being restarted. A call on
 * a regular file never fails with EINTR. */
static void interrupt_before_call(void) {
    struct sigaction action = {.sa_handler = raise_both};
    sigfillset(&action.sa_mask);
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0 && sigaction(SIGWINCH, &action, NULL) == 0);
    long result = SYS_write, file = open("lock", O_WRONLY);
    __asm__ volatile("lea 1f(%%rip), %%rcx; int3; syscall; 1:"
                     : "+a"(result) : "D"(file), "S"(&byte), "d"(1L) : "rcx", "r11", "memory");
    CHECK(result == 1);
}

int main(void) {
    for (size_t index = 0; index < sizeof calls / sizeof *calls; index++) {
        interrupt(index, 0);
        interrupt(index, SA_RESTART);
    }
    interrupt_before_call();
    work();
    return 0;
}
