/* With right.c: static functions whose names clash. */
#include "shared.h"

volatile long sink;
void right(long value);

static __attribute__((noinline)) void called(long value) { sink = sink * value; }
static inline __attribute__((always_inline)) void inlined(long value) { sink = sink << value; }

int main(int argc, char **argv) {
    (void)argv;
    called(argc), inlined(argc), from_header(argc), right(argc);
}
