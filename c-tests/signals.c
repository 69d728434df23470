/* Uses signals in the way named, and checks that they behave as POSIX says. The second argument is
 * the signal's number. In each mode, work gets 1 call and 0.15 s. */
#include "common.h"
#include <setjmp.h>
#include <sys/signalfd.h>
#include <sys/time.h>

static int chosen;
static sigset_t only_chosen, all;
static volatile sig_atomic_t caught, value;
static sigjmp_buf recovery;

KEEP void work(void) { SPIN(150); }
static void count(int signal) { (void)signal, caught++; }
static void recover(int signal) { siglongjmp(recovery, signal); }
static void *work_in_thread(void *unused) { return work(), unused; }

static int is_blocked(int signal) {
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    return sigismember(&mask, signal);
}

static int is_pending(int signal) {
    sigset_t pending;
    CHECK(sigpending(&pending) == 0);
    return sigismember(&pending, signal);
}

static struct sigaction action_of(int signal) {
    struct sigaction action;
    CHECK(sigaction(signal, NULL, &action) == 0);
    return action;
}

static void take_value(int signal, siginfo_t *info, void *context) {
    CHECK(context && info->si_signo == signal && info->si_pid == getpid());
    CHECK(is_blocked(SIGWINCH));
    value = info->si_value.sival_int;
}

static void untouched(void) {
    stack_t stack;
    struct itimerval timer;
    work();
    for (int signal = 1; signal < 32; signal++) {
        CHECK(!is_blocked(signal) && !is_pending(signal));
        CHECK(action_of(signal).sa_handler == SIG_DFL || action_of(signal).sa_handler == SIG_IGN);
    }
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
    CHECK(getitimer(ITIMER_PROF, &timer) == 0 && !timerisset(&timer.it_value));
    CHECK(sigaction(SIGKILL, &(struct sigaction){.sa_handler = count}, NULL) == -1 && errno == EINVAL);
    CHECK(signal(1000, count) == SIG_ERR && errno == EINVAL);
    CHECK(pthread_sigmask(1000, &all, NULL) == EINVAL);
}

static void handler(void) {
    CHECK(signal(chosen, count) == SIG_DFL);
    work();
    CHECK(caught == 0);
    raise(chosen);
    kill(getpid(), chosen);
    CHECK(caught == 2);
    CHECK(signal(chosen, SIG_DFL) == count);
}

static void with_info(void) {
    struct sigaction action = {.sa_sigaction = take_value, .sa_flags = SA_SIGINFO | SA_RESETHAND};
    sigaddset(&action.sa_mask, SIGWINCH);
    CHECK(sigaction(chosen, &action, NULL) == 0);
    work();
    action = action_of(chosen);
    CHECK(action.sa_sigaction == take_value && sigismember(&action.sa_mask, SIGWINCH));
    CHECK((action.sa_flags & (SA_SIGINFO | SA_RESTART | SA_ONSTACK)) == SA_SIGINFO);
    sigqueue(getpid(), chosen, (union sigval){.sival_int = 42});
    CHECK(value == 42 && !is_blocked(SIGWINCH) && action_of(chosen).sa_handler == SIG_DFL);
}

static void ignored(void) {
    signal(chosen, SIG_IGN);
    raise(chosen);
    work();
    CHECK(action_of(chosen).sa_handler == SIG_IGN);
}

/* Leaves the chosen signal blocked and pending. */
static void block_and_send(void) {
    sigprocmask(SIG_BLOCK, &only_chosen, NULL);
    work();
    CHECK(is_blocked(chosen) && !is_pending(chosen));
    kill(getpid(), chosen);
    CHECK(is_pending(chosen) && caught == 0);
}

static void unblocked_later(void) {
    signal(chosen, count);
    block_and_send();
    sigprocmask(SIG_UNBLOCK, &only_chosen, NULL);
    CHECK(caught == 1 && !is_blocked(chosen));

    sigset_t earlier;
    sigprocmask(SIG_SETMASK, &all, &earlier);
    raise(chosen);
    CHECK(caught == 1);
    sigprocmask(SIG_SETMASK, &earlier, NULL);
    CHECK(caught == 2 && !is_blocked(chosen));

    sigprocmask(SIG_BLOCK, &only_chosen, NULL);
    raise(chosen);
    CHECK(pselect(0, NULL, NULL, NULL, NULL, &earlier) == -1 && caught == 3 && is_blocked(chosen));
}

static void suspended(void) {
    sigset_t none;
    sigemptyset(&none);
    signal(chosen, count);
    block_and_send();
    CHECK(sigsuspend(&none) == -1 && errno == EINTR && caught == 1 && is_blocked(chosen));
}

static void waited_for(void) {
    block_and_send();
    CHECK(sigtimedwait(&only_chosen, NULL, &(struct timespec){.tv_sec = 5}) == chosen);
}

static void read_from_descriptor(void) {
    struct signalfd_siginfo info;
    int descriptor = signalfd(-1, &only_chosen, SFD_NONBLOCK);
    block_and_send();
    CHECK(read(descriptor, &info, sizeof info) == sizeof info && (int)info.ssi_signo == chosen);
    CHECK(read(descriptor, &info, sizeof info) == -1 && errno == EAGAIN);
}

static void *work_then_send(void *unused) {
    CHECK(is_blocked(chosen));
    work();
    kill(getpid(), chosen);
    return unused;
}

/* The usual design of a threaded server: all block everything, and one waits for everything. */
static void signal_thread(void) {
    int signal;
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_t worker = start_thread(work_then_send, NULL);
    CHECK(sigwait(&all, &signal) == 0 && signal == chosen);
    pthread_join(worker, NULL);
}

static void signal_descriptor_thread(void) {
    struct signalfd_siginfo info;
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    int descriptor = signalfd(-1, &all, 0);
    pthread_t worker = start_thread(work_then_send, NULL);
    CHECK(read(descriptor, &info, sizeof info) == sizeof info && (int)info.ssi_signo == chosen);
    pthread_join(worker, NULL);
}

static void own_timer(void) {
    struct itimerval every_20_ms = {{0, 20000}, {0, 20000}}, seen;
    signal(SIGPROF, count);
    CHECK(setitimer(ITIMER_PROF, &every_20_ms, NULL) == 0);
    work();
    CHECK(setitimer(ITIMER_PROF, &(struct itimerval){0}, &seen) == 0);
    CHECK(seen.it_interval.tv_usec == 20000 && caught >= 3 && caught <= 11);
}

/* As a garbage collector or a JIT engine does. */
static void survives_faults(void) {
    struct sigaction action = {.sa_handler = recover};
    action.sa_mask = all;
    sigaction(SIGSEGV, &action, NULL);
    for (volatile int i = 0; i < 100; i++)
        if (sigsetjmp(recovery, 1) == 0) *(volatile int *)(long)chosen = 1;
    work();
}

static void work_in_handler(int signal) { (void)signal, work(); }

static void masked_handler(void) {
    struct sigaction action = {.sa_handler = work_in_handler};
    action.sa_mask = all;
    sigaction(chosen, &action, NULL);
    raise(chosen);
    action = action_of(chosen);
    CHECK(sigismember(&action.sa_mask, SIGPROF) && !is_blocked(SIGPROF));
}

static void set_all(void (*disposition)(int)) {
    for (int number = 1; number < NSIG; number++) signal(number, disposition);
    pthread_join(start_thread(work_in_thread, NULL), NULL);
}

int main(int argc, char **argv) {
    chosen = argc > 2 ? atoi(argv[2]) : SIGUSR2;
    sigaddset(&only_chosen, chosen);
    sigfillset(&all);
    if (MODE("untouched")) untouched();
    if (MODE("handler")) handler();
    if (MODE("with_info")) with_info();
    if (MODE("ignored")) ignored();
    if (MODE("unblocked_later")) unblocked_later();
    if (MODE("sigsuspend")) suspended();
    if (MODE("sigwait")) waited_for();
    if (MODE("signalfd")) read_from_descriptor();
    if (MODE("signal_thread")) signal_thread();
    if (MODE("signalfd_thread")) signal_descriptor_thread();
    if (MODE("own_timer")) own_timer();
    if (MODE("timer_off")) setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL), work();
    if (MODE("survives_faults")) survives_faults();
    if (MODE("masked_handler")) masked_handler();
    if (MODE("default_all")) set_all(SIG_DFL);
    if (MODE("ignore_all")) set_all(SIG_IGN);
    if (getenv("THEN_WAIT")) SAY("waiting"), await_line();
    return 0;
}
