/* Spends 0.4 s in a few long system calls, each of which holds up a clock's signal, and 0.4 s in many
 * short ones. Then it runs for 0.2 s with every signal blocked. Prints the true seconds of the calls. */
#include "common.h"

#include <sys/mman.h>

static char buffer[1 << 18];

KEEP void long_call(void) {
    size_t length = 128 << 20;
    void *fresh = mmap(NULL, length, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(fresh != MAP_FAILED && munmap(fresh, length) == 0);
}

KEEP void short_calls(int zeros) {
    for (int i = 0; i < 100; i++) CHECK(read(zeros, buffer, sizeof buffer) > 0);
}

KEEP void unblock(void) { set_raw_mask(0); }

int main(void) {
    int zeros = open("/dev/zero", O_RDONLY);
    double in_long = 0, in_short = 0;
    while (in_long < 400) {
        double start = thread_cpu_ms();
        long_call();
        double middle = thread_cpu_ms(), length = middle - start;
        while (thread_cpu_ms() < middle + length) short_calls(zeros);
        in_long += length;
        in_short += thread_cpu_ms() - middle;
    }
    set_raw_mask(~0UL);
    SPIN(200);
    unblock();
    SAY("long_call %f\nshort_calls %f", in_long / 1e3, in_short / 1e3);
}
