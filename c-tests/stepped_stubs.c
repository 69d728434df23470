/* Makes a direct and an indirect call hot, so that each gets a stub, and then single-steps through
 * both. It prints how many instructions of the stubs it met, and the calls that each function got.
 * sample      at the Nth of those instructions, uses CPU time N calls deep in `at_step`
 * interrupt   lets an ordinary signal arrive at each of them in turn, whose handler unwinds
 * With -DROOM=N, it steps through the first N bytes of the two functions instead. */
#include "common.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <ucontext.h>

enum { TRAP_FLAG = 0x100, HOT = 100000, SAMPLED_MS = 15 };

static volatile int steps, interrupt_at, interruptions;
static long rounds;
static void *into_main;

KEEP UNCOUNTED long identity(long value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}

/* These keep values across a call, so that their prologues save registers. */
KEEP long called_directly(long a, long b, double c) { return identity(a) + 3 * b + (long)c + a; }
KEEP long called_by_pointer(long a, long b) { return identity(a) + 5 * b; }
static long (*volatile pointer)(long, long) = called_by_pointer;

KEEP UNCOUNTED void call_both(int is_stepped) {
    into_main = __builtin_return_address(0);
    long round = rounds++;
    if (is_stepped) __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
    long sum = called_directly(round, 7, 11.0) + pointer(round, 13);
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() & ~(unsigned long)TRAP_FLAG);
    CHECK(sum == 3 * round + 97);
}

KEEP UNCOUNTED void at_step(int depth) {
    if (depth > 1) at_step(depth - 1);
    else SPIN(SAMPLED_MS);
    NOTHING();
}

UNCOUNTED static int is_of_interest(char *pc) {
#ifdef ROOM
    return (size_t)(pc - (char *)called_directly) < ROOM || (size_t)(pc - (char *)pointer) < ROOM;
#else
    Dl_info module;
    return !dladdr(pc, &module);
#endif
}

UNCOUNTED static void on_step(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (!is_of_interest((char *)registers[REG_RIP])) return;
    steps++;
    if (!interrupt_at) at_step(steps);
    if (steps == interrupt_at) {
        registers[REG_EFL] &= ~TRAP_FLAG;
        /* It is blocked until this handler returns to the stub. */
        raise(SIGUSR2);
    }
}

UNCOUNTED static void on_interruption(int signal) {
    (void)signal;
    void *frames[16];
    int depth = backtrace(frames, 16);
    while (depth > 0 && frames[depth - 1] != into_main) depth--;
    CHECK(depth > 0);
    interruptions++;
}

UNCOUNTED int main(int argc, char **argv) {
    struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGUSR2);
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0 && signal(SIGUSR2, on_interruption) != SIG_ERR);
    /* The first call loads the unwinder. */
    backtrace(&into_main, 1);
    for (int round = 0; round < HOT; round++) call_both(0);

    if (MODE("sample")) call_both(1);
    while (MODE("interrupt") && interruptions == interrupt_at) {
        steps = 0, interrupt_at++;
        call_both(1);
    }
    CHECK(!MODE("interrupt") || interruptions == steps);
    SAY("steps %d\ncalls %ld", steps, rounds);
    return 0;
}
