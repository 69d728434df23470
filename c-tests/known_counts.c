/* outer: 5000 calls. inner: 10000. by_pointer: 7. variadic: 1. descend: 1, and 10 from itself.
 * busy: 1 call, and as many ms as the argument says. */
#include "common.h"
#include <stdarg.h>

KEEP void inner(void) { NOTHING(); }

KEEP void outer(void) {
    inner();
    inner();
}

KEEP static void by_pointer(void) { NOTHING(); }

KEEP void descend(int depth) {
    if (depth > 0) descend(depth - 1);
    NOTHING();
}

KEEP double variadic(int count, ...) {
    va_list arguments;
    double sum = 0;
    va_start(arguments, count);
    while (count-- > 0) sum += va_arg(arguments, double);
    va_end(arguments);
    return sum;
}

KEEP void busy(int ms) { SPIN(ms); }

int main(int argc, char **argv) {
    void (*volatile pointer)(void) = by_pointer;
    for (int i = 0; i < 5000; i++) outer();
    for (int i = 0; i < 7; i++) pointer();
    descend(10);
    CHECK(variadic(3, 1.0, 2.0, 4.0) == 7.0);
    busy(argc > 1 ? atoi(argv[1]) : 0);
    return 0;
}
