/* At -O2, `embedded` is inlined and `forwarder` ends in a jump. */
#include "common.h"

static inline __attribute__((always_inline)) void embedded(void) { SPIN(200); }

KEEP void host(void) { embedded(); }

KEEP void target(void) { SPIN(100); }

KEEP void forwarder(void) { target(); }

int main(void) {
    host();
    forwarder();
    NOTHING();
}
