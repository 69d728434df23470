/* Interrupts the hook while it adds a new arc: in child N, after N instructions, for target_N.
 * The handler takes the same arc. With `grow` it also outgrows the table. With `fork` it only
 * forks, and both processes finish the interrupted call. */
#include "common.h"
#include "many_arcs.h"
#include <ucontext.h>

enum { TRAP_FLAG = 0x100, CHILDREN = 100, OTHER_ARCS = 100 };

static volatile int steps_left, child_number, grows, forks;

KEEP UNCOUNTED void call_target(int number) {
    targets[number]();
    NOTHING();
}

UNCOUNTED static void on_step(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    /* The slow path blocks signals, and a trap that is blocked kills. */
    int is_system_call = memcmp((void *)registers[REG_RIP], "\x0f\x05", 2) == 0;
    if (--steps_left > 0 && !is_system_call) return;
    steps_left = 0;
    registers[REG_EFL] &= ~TRAP_FLAG;
    if (forks) {
        pid_t child = fork();
        CHECK(child == 0 || wait_status(child) == 0);
        return;
    }
    call_target(child_number);
    for (int other = 0; grows && other < OTHER_ARCS; other++) call_target(CHILDREN + other);
}

UNCOUNTED static void step_through_a_call(void) {
    /* Opens the table, which a fork leaves closed. */
    call_target(TARGETS - 1);
    steps_left = child_number + 1;
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | TRAP_FLAG);
    call_target(child_number);
    /* The children together must have covered the whole hook. */
    CHECK(child_number < CHILDREN - 1 || steps_left > 0);
    while (steps_left > 0) continue;
    /* A process with no call of its own would write no file. */
    call_target(TARGETS - 1);
    exit(0);
}

int main(int argc, char **argv) {
    struct sigaction action = {.sa_sigaction = on_step, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
    grows = MODE("grow"), forks = MODE("fork");
    for (child_number = 0; child_number < CHILDREN; child_number++) {
        pid_t child = fork();
        if (child == 0) step_through_a_call();
        CHECK(wait_status(child) == 0);
    }
    SAY("children %d", CHILDREN);
    return 0;
}
