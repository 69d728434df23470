// Spends 0.4 s throwing from `thrower`, through `middle`, to `catcher`.
#include "common.h"

extern "C" {
KEEP void cleanup() { NOTHING(); }
KEEP void thrower() { throw 1; }

KEEP void middle() {
    struct Guard {
        ~Guard() { cleanup(); }
    } guard;
    thrower();
}

KEEP void catcher() {
    try {
        middle();
    } catch (int) {
    }
}
}

int main() {
    long rounds = 0;
    while (thread_cpu_ms() < 400)
        for (int i = 0; i < 5000; i++, rounds++) catcher();
    SAY("rounds %ld", rounds);
}
