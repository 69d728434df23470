/* See left.c. */
#include "shared.h"

static __attribute__((noinline)) void called(long value) { sink = sink / value; }
static inline __attribute__((always_inline)) void inlined(long value) { sink = sink % value; }

__attribute__((noinline)) void right(long value) {
    for (int round = 0; round < 5; round++) called(value);
    inlined(value), from_header(value);
}
