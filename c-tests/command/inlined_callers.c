/* `often` and `rarely` call `job` through an inlined function, and are too quick to be sampled. */
#include "common.h"

KEEP void job(void) { NOTHING(); }

HELPER void wrapper(void) {
    job();
    NOTHING();
}

KEEP void often(void) {
    for (int round = 0; round < 500; round++) wrapper();
}

KEEP void rarely(void) { wrapper(); }

int main(void) {
    often();
    rarely();
    return 0;
}
