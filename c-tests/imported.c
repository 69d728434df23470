/* A library for importer.c. It calls getpid 3 times in its constructor, and getppid once for each
 * call of imported_work. */
#include "common.h"
#include <dlfcn.h>

__attribute__((constructor)) static void start(void) {
    for (int round = 0; round < 3; round++) getpid();
}

KEEP double imported_work(double a, double b, double c, double d, double e, double f, double g, double h) {
    getppid();
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}

/* It both calls this function and takes its address. */
KEEP void *address_of_getuid(void) {
    getuid();
    return (void *)getuid;
}

KEEP void *open_neighbour(void) { return dlopen("$ORIGIN/libneighbour.so", RTLD_LAZY); }
