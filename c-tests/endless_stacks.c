/* Two threads spin at the ends of deep call chains that never repeat. For each line of input it
 * prints its resident memory and CPU time. */
#include "common.h"

KEEP void go_right(int depth, unsigned long path);

#define DEFINE_STEP(name)                                                        \
    KEEP void name(int depth, unsigned long path) {                              \
        path = path * 6364136223846793005UL + 1442695040888963407UL;             \
        if (depth == 0) LOOP(500000);                                            \
        else (path >> 63 ? go_left : go_right)(depth - 1, path);                 \
        NOTHING();                                                               \
    }
DEFINE_STEP(go_left)
DEFINE_STEP(go_right)

KEEP void *wander(void *seed) {
    for (unsigned long path = (unsigned long)seed;; path += 2) go_left(245, path);
    return NULL;
}

int main(void) {
    start_thread(wander, (void *)0);
    start_thread(wander, (void *)1);
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        long pages;
        FILE *memory = fopen("/proc/self/statm", "r");
        CHECK(fscanf(memory, "%*d %ld", &pages) == 1);
        fclose(memory);
        SAY("%ld %f", pages * 4, clock_ms(CLOCK_PROCESS_CPUTIME_ID) / 1e3);
    }
    return 0;
}
