/* Calls `leaf` from three kinds of site: thousands that are each called seldom (flat), one that is
 * called very often (hot), and one that is called only at the end (late).
 * rested   first makes so many flat calls that the hook stops asking for reviews
 * forked   a child makes the calls, of which the hot site has only a quarter
 * It prints how many sites of each kind were rewritten, and the number of calls. */
#include "common.h"
#include <stdint.h>

enum { FLAT_SITES = 3000, ROUNDS = 300, HOT_CALLS = 200000, LATE_CALLS = 300000, CALL_BYTES = 5 };

KEEP void leaf(void) { NOTHING(); }

/* Each function is a one-byte push, followed by its calls of `leaf`. */
void flat(void), hot(void), late(void);
__asm__(".macro sites name, count\n"
        ".p2align 4\n.type \\name, @function\n\\name:\n"
        "push %rbp\n.rept \\count\ncall leaf\n.endr\npop %rbp\nret\n.size \\name, . - \\name\n"
        ".endm\n"
        ".pushsection .text\nsites flat, 3000\nsites hot, 1\nsites late, 1\n.popsection\n");

UNCOUNTED static int rewritten(void (*function)(void), int sites) {
    int count = 0;
    for (int site = 1; site <= sites; site++) {
        const char *end = (const char *)function + 1 + site * CALL_BYTES;
        int32_t distance;
        memcpy(&distance, end - sizeof distance, sizeof distance);
        count += (uintptr_t)end + distance != (uintptr_t)leaf;
    }
    return count;
}

UNCOUNTED int main(int argc, char **argv) {
    if (MODE("forked") && fork() > 0) return wait_status(-1) != 0;
    int rounds = argc > 1 ? 4 * ROUNDS : ROUNDS;
    int hot_calls = MODE("forked") ? FLAT_SITES / 3 : MODE("rested") ? 0 : HOT_CALLS;
    for (int round = 0; round < rounds; round++) {
        flat();
        for (int call = 0; call < hot_calls; call++) hot();
    }
    /* These are less than 1/128 of all calls, but not of those that go through the hook. */
    for (int call = 0; call < LATE_CALLS; call++) late();
    if (MODE("rested")) SPIN(100);
    SAY("flat %d\nhot %d\nlate %d", rewritten(flat, FLAT_SITES), rewritten(hot, 1), rewritten(late, 1));
    SAY("calls %ld", (long)rounds * (FLAT_SITES + hot_calls) + LATE_CALLS);
    return 0;
}
