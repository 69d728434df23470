/* Depends on which stack a handler runs on, in the way named. Then work gets 1 call and 0.15 s. */
#include "common.h"
#include <execinfo.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

KEEP void work(void) { SPIN(150); }

static sigjmp_buf inside, outside;

static void handle(int signal, void (*handler)(int), int flags) {
    CHECK(sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL) == 0);
}

static void use_signal_stack(void *start, size_t size) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = start, .ss_size = size}, NULL) == 0);
}

/* The smallest stack that the kernel accepts, in memory that the program goes on to use. */
static void *stack_stays_untouched(void *unused) {
    static char memory[1 << 16], zeros[sizeof memory];
    use_signal_stack(memory + sizeof memory / 2, 2048);
    SPIN(100);
    CHECK(memcmp(memory, zeros, sizeof memory) == 0);
    return unused;
}

static void leave_a_frame(int signal) {
    volatile long marks[64];
    for (int index = 0; index < 64; index++) marks[index] = index + signal;
    if (sigsetjmp(inside, 0) == 0) return;
    for (int index = 0; index < 64; index++) CHECK(marks[index] == index + SIGUSR2);
    siglongjmp(outside, 1);
}

/* How portable coroutine libraries get onto a new stack: they jump into a handler that has ended. */
static void reenter_a_handler(void) {
    static char stack[1 << 16];
    use_signal_stack(stack, sizeof stack);
    handle(SIGUSR2, leave_a_frame, SA_ONSTACK);
    raise(SIGUSR2);
    SPIN(60);
    if (sigsetjmp(outside, 0) == 0) siglongjmp(inside, 1);
}

static ucontext_t tasks[2];
static volatile int running, switches;

static void switch_tasks(int signal) {
    (void)signal, switches++, running = !running;
    swapcontext(&tasks[!running], &tasks[running]);
}

static void run_task(int own) {
    while (own != 0 || switches < 12) CHECK(running == own);
}

/* User-level threads, preempted by the program's own profiling timer. */
static void preempt_by_sigprof(void) {
    static char stack[1 << 17];
    getcontext(&tasks[1]);
    tasks[1].uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&tasks[1], (void (*)(void))run_task, 1, 1);
    handle(SIGPROF, switch_tasks, 0);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 6000}, {0, 6000}}, NULL);
    run_task(0);
    signal(SIGPROF, SIG_IGN);
}

static void use_two_megabytes(int signal) {
    volatile char large[2 << 20];
    for (size_t index = sizeof large; index > 0; index -= 4096) large[index - 1] = (char)signal;
}

void __longjmp_chk(sigjmp_buf, int) __attribute__((noreturn, weak));
static void jump_out(int signal) { __longjmp_chk ? __longjmp_chk(outside, signal) : siglongjmp(outside, signal); }

/* The signal stack is above the jump's target, which a fortified longjmp allows only from there. */
KEEP static void jump_down_from_the_signal_stack(void) {
    handle(SIGUSR2, jump_out, SA_ONSTACK);
    if (sigsetjmp(outside, 1) == 0) raise(SIGUSR2);
}

UNCOUNTED static void show_frame(int signal, siginfo_t *info, void *context) {
    void *frames[64];
    ucontext_t *saved = context;
    char *top = (char *)saved->uc_stack.ss_sp + saved->uc_stack.ss_size;
    SAY("signal %d has %d frames", signal, backtrace(frames, 64));
    SAY("context %td, information %td, vectors %td below the top", top - (char *)context, top - (char *)info,
        top - (char *)saved->uc_mcontext.fpregs);
}

static void describe_frames(void) {
    static _Alignas(64) char stack[1 << 16];
    void *first;
    backtrace(&first, 1);
    for (size_t size = sizeof stack; size > sizeof stack - 80; size -= 24) {
        use_signal_stack(stack, size);
        sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = show_frame, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
        raise(SIGUSR2);
    }
}

static void expect_missing_frame(int signal) {
    CHECK(signal == SIGSEGV);
    siglongjmp(outside, 1);
}

/* The kernel raises SIGSEGV when it cannot write a handler's frame. */
static void unwritable_signal_stack(void) {
    use_signal_stack(mmap(NULL, 1 << 16, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 16);
    handle(SIGUSR2, expect_missing_frame, SA_ONSTACK);
    handle(SIGSEGV, expect_missing_frame, 0);
    if (sigsetjmp(outside, 1) == 0) raise(SIGUSR2), exit(1);
}

int main(int argc, char **argv) {
    char high_stack[1 << 16];
    if (MODE("untouched")) stack_stays_untouched(NULL);
    if (MODE("untouched_in_thread")) pthread_join(start_thread(stack_stays_untouched, NULL), NULL);
    if (MODE("reenter")) reenter_a_handler();
    if (MODE("preempt")) preempt_by_sigprof();
    if (MODE("no_signal_stack")) handle(SIGUSR2, use_two_megabytes, SA_ONSTACK), raise(SIGUSR2);
    if (MODE("fortified_jump")) use_signal_stack(high_stack, sizeof high_stack), jump_down_from_the_signal_stack();
    if (MODE("frames")) describe_frames();
    if (MODE("unwritable")) unwritable_signal_stack();
    work();
    return 0;
}
