/* Functions whose arguments are in unusual places when they call the hook. Each gets 5000 calls. */
#include "common.h"

KEEP double in_all_registers(long a, long b, long c, long d, long e, long f, double g, double h,
                             double i, double j, double k, double l, double m, double n) {
    return (double)(a + b + c + d + e + f) + g + h + i + j + k + l + m + n;
}

KEEP __attribute__((ms_abi)) double windows_style(long a, double b, long c, double d) {
    return (double)(a + c) + b + d;
}

KEEP void use(void *first, void *second) { __asm__ volatile("" ::"r"(first), "r"(second) : "memory"); }

/* gcc realigns the stack here, and keeps the way to `g` in r10. */
KEEP long realigned(long a, long b, long c, long d, long e, long f, long g) {
    _Alignas(64) char aligned[64];
    char variable[a];
    use(aligned, variable);
    return a + b + c + d + e + f + g;
}

/* The static chain is in r10, which gcc pushes around a call to __fentry__. */
KEEP int enclosing(int x) {
    KEEP int nested(int y) { return x + y; }
    return nested(2);
}

int main(void) {
    for (volatile int round = 0; round < 5000; round++) {
        errno = 77;
        CHECK(in_all_registers(1, 2, 3, 4, 5, 6, 1, 2, 3, 4, 5, 6, 7, 8) == 57);
        CHECK(windows_style(1, 2, 3, 4) == 10);
        CHECK(realigned(1, 2, 3, 4, 5, 6, 7) == 28);
        CHECK(enclosing(40) == 42);
        CHECK(errno == 77);
    }
    return 0;
}
