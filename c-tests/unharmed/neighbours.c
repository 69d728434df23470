/* Uses threads, timers or processes in the way named, and prints what it saw. Then work gets 1 call
 * and 0.15 s. */
#include "common.h"
#include <aio.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <threads.h>
#include <ucontext.h>

enum { LEAF_CALLS = 2000000 };

KEEP void work(void) { SPIN(150); }
KEEP void leaf(void) { NOTHING(); }

static _Atomic int finished;
static sem_t ready;
static sigset_t all;

/* main sleeps while libc's helper, which blocks all signals, is busy. */
static void sleep_beside_aio(void) {
    static char buffer[8 << 20];
    struct aiocb job = {.aio_fildes = open("/dev/urandom", O_RDONLY), .aio_buf = buffer, .aio_nbytes = sizeof buffer};
    int interruptions = 0;
    while (clock_ms(CLOCK_PROCESS_CPUTIME_ID) < 100)
        for (aio_read(&job); aio_error(&job) == EINPROGRESS;) interruptions += poll(NULL, 0, 10) < 0;
    SAY("interruptions %d", interruptions);
}

UNCOUNTED static void spin_on_timer(union sigval unused) {
    (void)unused;
    SPIN(100);
    finished = 1;
}

static void sleep_beside_timer_thread(void) {
    timer_t timer;
    int interruptions = 0;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = spin_on_timer};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000}, NULL);
    while (!finished) interruptions += poll(NULL, 0, 10) < 0;
    SAY("interruptions %d", interruptions);
}

static volatile sig_atomic_t was_woken;
static void wake(int signal) { was_woken = signal; }

/* As a collector stops and restarts a thread, many times over. */
static void *suspend_often(void *unused) {
    sigset_t all_but_one = all;
    sigdelset(&all_but_one, SIGUSR2);
    int early_returns = 0;
    for (int round = 0; thread_cpu_ms() < 150; round++) {
        was_woken = 0;
        sem_post(&ready);
        while (round % 2 ? sigsuspend(&all_but_one) : ppoll(NULL, 0, NULL, &all_but_one), !was_woken) early_returns++;
    }
    SAY("early returns %d", early_returns);
    finished = 1;
    sem_post(&ready);
    return unused;
}

static void wake_often(void) {
    sigset_t one;
    sigemptyset(&one), sigaddset(&one, SIGUSR2), sigprocmask(SIG_BLOCK, &one, NULL);
    signal(SIGUSR2, wake);
    pthread_t thread = start_thread(suspend_often, NULL);
    while (sem_wait(&ready) == 0 && !finished) pthread_kill(thread, SIGUSR2);
    CHECK(finished);
    pthread_join(thread, NULL);
}

static int return_seven(void *unused) { return unused ? 0 : 7; }

static void start_c11_thread(void) {
    thrd_t thread;
    int result;
    sigprocmask(SIG_BLOCK, &all, NULL);
    CHECK(thrd_create(&thread, return_seven, NULL) == thrd_success && thrd_join(thread, &result) == thrd_success);
    SAY("result %d", result);
}

static void *sleep_for_ever(void *unused) {
    for (;;) pause();
    return unused;
}

static void cancel_a_thread(void) {
    void *result;
    pthread_t thread = start_thread(sleep_for_ever, NULL);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
}

KEEP static int call_leaf(void *unused) {
    for (int call = 0; call < LEAF_CALLS; call++) leaf();
    finished++;
    return unused != NULL;
}

/* Parent and child each call leaf LEAF_CALLS times. */
static void call_beside_clone(int flags) {
    static char stack[1 << 18];
    pid_t child = clone(call_leaf, stack + sizeof stack, flags, NULL);
    call_leaf(NULL);
    if (flags & CLONE_THREAD)
        while (finished < 2) sched_yield();
    else
        CHECK(wait_status(child) == 0);
}

/* Three coroutines that a timer preempts, and that go on in either of two threads. */
static struct coroutine {
    ucontext_t own, *scheduler;
    _Atomic int is_taken, has_ended;
    char stack[1 << 17];
} coroutines[3];
static __thread struct coroutine *current;

KEEP UNCOUNTED static void leave_coroutine(int signal) {
    (void)signal;
    swapcontext(&current->own, current->scheduler);
}

static void coroutine_body(int index) {
    sigset_t none;
    sigemptyset(&none), pthread_sigmask(SIG_SETMASK, &none, NULL);
    for (int round = 0; round < 5; round++) call_leaf(NULL);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    coroutines[index].has_ended = 1;
    leave_coroutine(0);
}

static void *schedule(void *unused) {
    ucontext_t own;
    for (int turn = 0; !(coroutines[0].has_ended && coroutines[1].has_ended && coroutines[2].has_ended); turn++) {
        struct coroutine *next = &coroutines[turn % 3];
        if (atomic_exchange(&next->is_taken, 1)) continue;
        next->scheduler = &own, current = next;
        swapcontext(&own, &next->own);
        next->is_taken = next->has_ended;
    }
    return unused;
}

static void migrate_coroutines(int flags) {
    sigprocmask(SIG_BLOCK, &all, NULL);
    for (volatile int index = 0; index < 3; index++) {
        getcontext(&coroutines[index].own);
        coroutines[index].own.uc_stack = (stack_t){.ss_sp = coroutines[index].stack, .ss_size = 1 << 17};
        makecontext(&coroutines[index].own, (void (*)(void))coroutine_body, 1, index);
    }
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = leave_coroutine, .sa_flags = flags}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    pthread_t thread = start_thread(schedule, NULL);
    schedule(NULL);
    pthread_join(thread, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void *spin_then_sleep(void *unused) {
    SPIN(12);
    sem_post(&ready);
    return sleep_for_ever(unused);
}

/* Makes timers beside busy threads until the quota is used up. A user namespace has its own count. */
static void use_whole_quota(rlim_t quota) {
    timer_t timer;
    int made = 0;
    CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){quota, quota}) == 0);
    for (int count = 0; count < 12; count++) start_thread(spin_then_sleep, NULL);
    for (int count = 0; count < 12;) count += sem_wait(&ready) == 0;
    while (timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0) made++;
    SAY("timers %d", made);
}

static void show_inheritance(void) {
    struct itimerval timer;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "SigBlk", 6) || !strncmp(line, "SigIgn", 6) || strstr(line, "Pnd:")) fputs(line, stdout);
    CHECK(getitimer(ITIMER_PROF, &timer) == 0);
    SAY("timer %ld", timer.it_interval.tv_usec);
    SPIN(30);
}

/* Starts `neighbours show`, which is argv[2], with an unusual signal state or with none. */
static void start_program(int argc, char **argv) {
    char *arguments[] = {argv[2], "show", NULL}, *variables[] = {NULL};
    pid_t child;
    if (argc > 3) sigprocmask(SIG_BLOCK, &all, NULL), signal(SIGABRT, SIG_IGN), signal(SIGBUS, SIG_IGN);
    SPIN(25);
    await_line();
    if (MODE("raw_exec")) syscall(SYS_execve, argv[2], arguments, variables);
    if (MODE("raw_exec_at")) syscall(SYS_execveat, AT_FDCWD, argv[2], arguments, variables, 0);
    CHECK(posix_spawn(&child, argv[2], NULL, NULL, arguments, variables) == 0 && wait_status(child) == 0);
}

/* Leaves so many signals queued that the kernel is slow to deliver any other. */
static void queue_many_signals(void) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &one, NULL);
    for (int count = 0; count < 200000 && sigqueue(getpid(), SIGRTMIN, (union sigval){0}) == 0; count++) continue;
    for (volatile int step = 0; step < 20000000; step++) continue;
    signal(SIGRTMIN, SIG_IGN);
}

/* Asks the kernel itself, past every wrapper. */
static void show_real_timer(void) {
    struct itimerval timer = {0};
    long number = SYS_getitimer;
    __asm__ volatile("syscall" : "+a"(number) : "D"((long)ITIMER_PROF), "S"(&timer) : "rcx", "r11", "memory");
    SAY("period %ld", timer.it_interval.tv_usec);
}

int main(int argc, char **argv) {
    const int as_thread = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD;
    sigfillset(&all);
    sem_init(&ready, 0, 0);
    if (MODE("show")) return show_inheritance(), 0;
    if (MODE("aio")) sleep_beside_aio();
    if (MODE("timer_thread")) sleep_beside_timer_thread();
    if (MODE("suspend")) wake_often();
    if (MODE("c11")) start_c11_thread();
    if (MODE("cancel")) cancel_a_thread();
    if (MODE("clone_thread")) call_beside_clone(as_thread);
    if (MODE("clone_memory")) call_beside_clone(CLONE_VM | SIGCHLD);
    if (MODE("clone_process")) call_beside_clone(SIGCHLD);
    if (MODE("migrate")) migrate_coroutines(0);
    if (MODE("migrate_on_stack")) migrate_coroutines(SA_ONSTACK);
    if (MODE("long_queue")) queue_many_signals();
    if (MODE("quota")) use_whole_quota((rlim_t)atoi(argv[2]));
    if (MODE("raw_exec") || MODE("raw_exec_at") || MODE("spawn")) start_program(argc, argv);
    work();
    if (MODE("unmade_key")) SAY("value %p", pthread_getspecific(0));
    if (MODE("real_timer")) show_real_timer();
    return 0;
}
