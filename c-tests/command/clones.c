/* At -O2, gcc makes each kind of clone of these functions. */
#include "common.h"

struct job {
    long padding[4], ms;
};

volatile long sink;

__attribute__((noinline)) static void by_field(struct job *job) {
    long ms = job->ms;
    SPIN(ms);
}

__attribute__((noinline)) static void by_constant(int ms) { SPIN(ms); }

KEEP __attribute__((cold)) void rare(void) { NOTHING(); }

KEEP int with_cold_half(int is_rare) {
    if (is_rare) {
        rare();
        SPIN(200);
        rare();
    }
    return is_rare + 1;
}

/* Its quick exit is split from the rest. */
#define STEP sink = sink * 3 + value, sink ^= sink >> 3
void with_part(long value) {
    if (__builtin_expect(value % 4 != 0, 1)) return;
    STEP, STEP, STEP, STEP, STEP, STEP, STEP, STEP, STEP, STEP, STEP, STEP;
}

KEEP void calls_part_directly(long value) {
    with_part(value);
    NOTHING();
}

KEEP void calls_whole(long value) {
    void (*volatile whole)(long) = with_part;
    whole(value);
    NOTHING();
}

int main(int argc, char **argv) {
    struct job job = {.ms = 50 * argc};
    (void)argv;
    for (int round = 0; round < 4; round++) {
        by_field(&job);
        by_constant(50);
    }
    with_cold_half(1);
    for (long value = 0; value < 100; value++) calls_whole(value);
    for (long value = 0; value < 40; value += 4) calls_part_directly(value * argc);
}
