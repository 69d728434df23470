/* `often` makes nearly all calls of `job`, and `once` causes all of its time. */
#include "common.h"

KEEP void job(int ms) {
    if (ms) SPIN(ms);
}

KEEP void often(void) {
    for (int round = 0; round < 99; round++) job(0);
}

KEEP void once(void) { job(300); }

KEEP int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KEEP int is_odd(int n);
KEEP int is_even(int n) { return n == 0 || is_odd(n - 1); }
KEEP int is_odd(int n) {
    if (n == 1) SPIN(100);
    return n != 0 && is_even(n - 1);
}

int main(void) {
    often();
    once();
    return fibonacci(10) != 55 || !is_even(10);
}
