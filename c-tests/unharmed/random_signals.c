/* random_signals FIRST_SEED COUNT: for each seed, a child does random things with signals, and logs
 * all that it can see. The log depends on nothing but the seed, so it must be the same under rgmon.
 * The child uses CPU time on the way, so that samples land in its handlers, waits and jumps. */
#include "common.h"
#include <poll.h>
#include <setjmp.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum { STACK_SIZE = 1 << 18, STEPS = 250, DEEPEST = 5, AUTODISARM = 1 << 31 };

static const int signals[] = {SIGHUP,  SIGUSR2, SIGTERM, SIGPROF, SIGSEGV,   SIGBUS, SIGILL, SIGFPE,
                              SIGTRAP, SIGSYS,  SIGABRT, SIGURG,  SIGSTKFLT, 40,     53,     SIGWINCH};
enum { SIGNALS = sizeof signals / sizeof *signals };

static char stacks[3][STACK_SIZE];
static uint64_t state;
static int steps_left, depth, is_in_thread, is_in_coroutine, epoll, expects_fault;
static sigjmp_buf *innermost_jump;

static unsigned pick(unsigned choices) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(state >> 33) % choices;
}

#define LOG(format, ...)                                                                  \
    do {                                                                                  \
        char line_[200];                                                                  \
        int length_ = snprintf(line_, sizeof line_, "%d " format "\n", depth, ##__VA_ARGS__); \
        CHECK(write(STDOUT_FILENO, line_, (size_t)length_) == length_);                   \
    } while (0)

static unsigned long bits(const sigset_t *set) {
    unsigned long word;
    memcpy(&word, set, sizeof word);
    return word;
}

static unsigned long blocked(void) {
    sigset_t set;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &set) == 0);
    return bits(&set);
}

/* The number of the static stack that holds the address, or -1. */
static int stack_of(const void *address) {
    uintptr_t offset = (uintptr_t)address - (uintptr_t)stacks;
    return offset < sizeof stacks ? (int)(offset / STACK_SIZE) : -1;
}

/* A few signals, all of them, or all but a few. */
static sigset_t random_set(void) {
    sigset_t set;
    int is_full = pick(3) == 0;
    (is_full ? sigfillset : sigemptyset)(&set);
    for (unsigned left = pick(is_full ? 3 : 5); left > 0; left--)
        (is_full ? sigdelset : sigaddset)(&set, signals[pick(SIGNALS)]);
    return set;
}

static void some_steps(unsigned count);

static void handler(int signal, siginfo_t *info, void *opaque) {
    ucontext_t *context = opaque;
    int was_fault = expects_fault;
    expects_fault = 0;
    LOG("handler %d code %d value %d on %d mask %lx", signal, info->si_code,
        info->si_code == SI_QUEUE ? info->si_value.sival_int : 0, stack_of(&context), blocked());
    LOG("context mask %lx stack %d flags %x", bits(&context->uc_sigmask),
        stack_of(context->uc_stack.ss_sp), (unsigned)context->uc_stack.ss_flags);
    some_steps(pick(4));
    if (was_fault || (innermost_jump && pick(6) == 0)) siglongjmp(*innermost_jump, signal);
    if (pick(8) == 0) context->uc_sigmask.__val[0] ^= 1UL << (signals[pick(SIGNALS)] - 1);
    LOG("returning");
}

static void change_action(int signal, unsigned kind) {
    static const int flags[] = {SA_ONSTACK, SA_NODEFER, SA_RESTART, SA_ONSTACK};
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, old;
    action.sa_mask = random_set();
    for (unsigned left = pick(3); left > 0; left--) action.sa_flags |= flags[pick(4)];
    if (kind == 0) action.sa_handler = SIG_DFL;
    if (kind == 1) action.sa_flags |= (int)SA_RESETHAND;
    if (kind == 2 || kind == 3) action.sa_handler = SIG_IGN;
    CHECK(sigaction(signal, &action, &old) == 0);
    LOG("action %d was %d flags %x mask %lx", signal,
        old.sa_sigaction == handler ? 2 : (int)(intptr_t)old.sa_handler, (unsigned)old.sa_flags, bits(&old.sa_mask));
}

static void change_mask(void) {
    sigset_t set = random_set(), old;
    int how = (int)pick(3);
    CHECK((pick(4) ? sigprocmask(how, &set, &old) : syscall(SYS_rt_sigprocmask, how, &set, &old, 8)) == 0);
    LOG("mask was %lx is %lx", bits(&old), blocked());
}

static void change_signal_stack(void) {
    static const int flags[] = {0, 0, 0, SS_DISABLE, AUTODISARM, 12};
    stack_t stack = {.ss_sp = stacks[pick(2)], .ss_flags = flags[pick(6)], .ss_size = pick(9) ? STACK_SIZE : 100}, old;
    /* A handler's frame may be live on a stack that has disarmed itself. */
    int result = sigaltstack(depth > 1 || is_in_thread ? NULL : &stack, &old);
    LOG("signal stack %d was %d flags %x", result ? errno : 0, result ? 0 : stack_of(old.ss_sp),
        result ? 0 : (unsigned)old.ss_flags);
}

static void send_signal(void) {
    int signal = signals[pick(SIGNALS)];
    /* With two threads, the kernel would be free to choose. */
    unsigned way = is_in_thread ? 0 : pick(3);
    LOG("sending %d by %u", signal, way);
    if (way == 0) raise(signal);
    if (way == 1) kill(getpid(), signal);
    if (way == 2) sigqueue(getpid(), signal, (union sigval){.sival_int = (int)pick(100)});
    sigset_t pending;
    sigpending(&pending);
    LOG("pending %lx", bits(&pending));
}

static void wait_briefly(void) {
    sigset_t set = random_set(), pending;
    struct timespec brief = {.tv_nsec = 1000};
    struct epoll_event event;
    struct sigaction action;
    unsigned way = pick(5);
    int result = 0;
    if (way == 0) result = ppoll(NULL, 0, &brief, &set);
    if (way == 1) result = pselect(0, NULL, NULL, NULL, &brief, &set);
    if (way == 2) result = sigtimedwait(&set, NULL, &brief);
    sigpending(&pending);
    for (int index = 0; way >= 3 && result == 0 && index < SIGNALS; index++) {
        int signal = signals[index];
        sigaction(signal, NULL, &action);
        if (sigismember(&pending, signal) && !sigismember(&set, signal) && action.sa_sigaction == handler)
            result = way == 3 ? sigsuspend(&set) : epoll_pwait(epoll, &event, 1, 1000, &set);
    }
    LOG("wait %u gave %d errno %d mask %lx", way, result, result < 0 ? errno : 0, blocked());
}

static void jump_or_not(void) {
    sigjmp_buf target, *volatile outer = innermost_jump;
    volatile int level = depth;
    int value = sigsetjmp(target, pick(4) != 0);
    if (value == 0) {
        innermost_jump = &target;
        some_steps(1 + pick(4));
        if (pick(2)) siglongjmp(target, 100);
        if (pick(4) == 0 && (pick(20) == 0 || !(blocked() >> (SIGSEGV - 1) & 1))) {
            change_action(SIGSEGV, 9);
            expects_fault = 1;
            *(volatile int *)(intptr_t)level = 0;
        }
    }
    innermost_jump = outer, depth = level;
    LOG("landed with %d mask %lx", value, blocked());
}

/* No jump may leave a coroutine or thread. */
static void *steps_elsewhere(void *unused) {
    sigjmp_buf *outer = innermost_jump;
    innermost_jump = NULL;
    LOG("elsewhere mask %lx", blocked());
    some_steps(1 + pick(5));
    innermost_jump = outer;
    return unused;
}

static void coroutine(void) { steps_elsewhere(NULL); }

static void visit_coroutine(void) {
    ucontext_t home, there;
    getcontext(&there);
    there.uc_stack = (stack_t){.ss_sp = stacks[2], .ss_size = STACK_SIZE};
    there.uc_link = &home;
    makecontext(&there, coroutine, 0);
    is_in_coroutine = 1;
    swapcontext(&home, &there);
    is_in_coroutine = 0;
    LOG("home mask %lx", blocked());
}

static void visit_child(void) {
    pid_t child = fork();
    if (child == 0) steps_elsewhere(NULL), _exit(0);
    LOG("child ended %x", (unsigned)wait_status(child));
}

static void *thread_body(void *creator_is_waiting) {
    while (!*(_Atomic int *)creator_is_waiting) sched_yield();
    return steps_elsewhere(NULL);
}

static void visit_thread(void) {
    _Atomic int is_waiting = 0;
    is_in_thread = 1;
    pthread_t thread = start_thread(thread_body, &is_waiting);
    is_waiting = 1;
    pthread_join(thread, NULL);
    is_in_thread = 0;
}

static void some_steps(unsigned count) {
    for (depth++; count > 0 && depth <= DEEPEST && steps_left > 0; count--, steps_left--) {
        unsigned choice = pick(64);
        LOOP(pick(60000));
        if (choice < 10) change_action(signals[pick(SIGNALS)], pick(30));
        else if (choice < 22) change_mask();
        else if (choice < 28) change_signal_stack();
        else if (choice < 46) send_signal();
        else if (choice < 53) wait_briefly();
        else if (choice < 60) jump_or_not();
        else if (depth > 1) continue;
        else if (choice < 62 && !is_in_coroutine) visit_coroutine();
        else if (choice == 62) visit_child();
        else visit_thread();
    }
    depth--;
}

int main(int argc, char **argv) {
    CHECK(argc == 3 && (epoll = epoll_create1(0)) >= 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    for (int seed = atoi(argv[1]); seed < atoi(argv[1]) + atoi(argv[2]); seed++) {
        pid_t child = fork();
        if (child == 0) {
            state = (uint64_t)seed, steps_left = STEPS;
            sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
            for (int index = 0; index < SIGNALS; index++) change_action(signals[index], 9);
            some_steps(STEPS);
            _exit(0);
        }
        LOG("seed %d ended %x", seed, (unsigned)wait_status(child));
    }
    return 0;
}
