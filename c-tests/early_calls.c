/* Calls the hook before the runtime can have started: from an ifunc resolver, which in a static
 * program runs before thread-local storage exists, and from .preinit_array.
 * chosen: 5 calls. in_constructor: 1. */
#include "common.h"

KEEP void chosen(void) { NOTHING(); }
KEEP static void (*resolve(void))(void) { return chosen; }
void dispatched(void) __attribute__((ifunc("resolve")));

__attribute__((target_clones("avx2", "default"))) int cloned(int x) { return x + 1; }

KEEP static void in_preinit(void) { NOTHING(); }
__attribute__((section(".preinit_array"), used)) static void (*preinit)(void) = in_preinit;

KEEP void in_constructor(void) { NOTHING(); }
__attribute__((constructor)) static void construct(void) { in_constructor(); }

int main(int argc, char **argv) {
    (void)argv;
    for (int i = 0; i < 5; i++) dispatched();
    CHECK(cloned(argc) == argc + 1);
    return 0;
}
