/* Things that libc or the kernel do without passing through the runtime's wrappers.
 * In each mode, work gets 1 call and 0.15 s. */
#include "common.h"
#include "many_arcs.h"
#include <pty.h>
#include <semaphore.h>
#include <setjmp.h>
#include <sys/syscall.h>

static sem_t finished;
static sigjmp_buf restart;

KEEP void work(void) { SPIN(150); }
static void *work_in_thread(void *unused) { return work(), unused; }
static void work_on_timer(union sigval unused) { (void)unused, work(), sem_post(&finished); }
static void jump_back(int signal) { siglongjmp(restart, signal); }

static void work_in_child(pid_t child) {
    if (child == 0) work(), exit(0);
    CHECK(wait_status(child) == 0);
}

/* libc makes this thread itself, with all signals blocked. */
static void timer_thread(void) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = work_on_timer};
    sem_init(&finished, 0, 0);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000}, NULL);
    while (sem_wait(&finished) != 0) CHECK(errno == EINTR);
}

/* A pending SIGPROF moves sampling to the signal with which libc changes every thread's ids. */
static void change_ids(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    raise(SIGPROF);
    pthread_t thread = start_thread(work_in_thread, NULL);
    for (int i = 0; i < 10; i++) CHECK(setgid(getgid()) == 0);
    pthread_join(thread, NULL);
}

static void *wait_for_signal(void *set) {
    int signal;
    sigwait(set, &signal);
    return NULL;
}

static void cancel_sigwait(void) {
    sigset_t hangup;
    void *result;
    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    pthread_t thread = start_thread(wait_for_signal, &hangup);
    work();
    pthread_cancel(thread);
    CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

/* A time-out that jumps away, often from inside the hook's slow path. */
static void jump_out_of_hook(void) {
    static volatile int jumps;
    signal(SIGALRM, jump_back);
    sigsetjmp(restart, 1);
    if (jumps++ < 1000) {
        ualarm(30, 0);
        for (;;) call_from_each_site(targets[jumps / 10]);
    }
    work();
}

static void keep_errno(void) {
    errno = 77;
    work();
    raise(SIGUSR1);
    CHECK(errno == 77);
}

int main(int argc, char **argv) {
    int terminal;
    if (MODE("raw_fork")) work_in_child((pid_t)syscall(SYS_fork));
    if (MODE("forkpty")) work_in_child(forkpty(&terminal, NULL, NULL, NULL));
    if (MODE("timer_thread")) timer_thread();
    if (MODE("change_ids")) change_ids();
    if (MODE("cancel_sigwait")) cancel_sigwait();
    if (MODE("jump_out_of_hook")) jump_out_of_hook();
    if (MODE("errno")) keep_errno();
    return 0;
}
