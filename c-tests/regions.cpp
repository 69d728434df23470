// Two threads take turns, so that two regions overlap. Calls of on_main and on_worker:
// first 110 and 220, second 1100 and 2200, and 11111 and 22222 in all.
// `guarded` holds 3 calls of `scoped`, and `called` holds 2.
#include "common.h"
#include <rgmon.h>

extern "C" {
KEEP void on_main() { NOTHING(); }
KEEP void on_worker() { NOTHING(); }
KEEP void scoped() { NOTHING(); }
}

static pthread_barrier_t barrier;

// Each phase makes ten times the calls of the one before. Between phases one thread acts.
template <typename Action> static void run_phases(void (*function)(), int calls, Action between) {
    for (int phase = 0; phase < 5; phase++, calls *= 10) {
        for (int i = 0; i < calls; i++) function();
        pthread_barrier_wait(&barrier);
        between(phase);
        pthread_barrier_wait(&barrier);
    }
}

static void *worker(void *) {
    run_phases(on_worker, 2, [](int phase) {
        if (phase == 1) CHECK(rgmon_region_begin("second") == 0);
        if (phase == 2) CHECK(rgmon_region_end("first") == 0);
    });
    return nullptr;
}

int main() {
    pthread_barrier_init(&barrier, nullptr, 2);
    pthread_t thread = start_thread(worker, nullptr);
    run_phases(on_main, 1, [](int phase) {
        if (phase == 0) CHECK(rgmon_region_begin("first") == 0);
        if (phase == 3) CHECK(rgmon_region_end("second") == 0);
    });
    pthread_join(thread, nullptr);

    try {
        rgmon::Region region("guarded");
        scoped(), scoped(), scoped();
        throw 1;
    } catch (int) {
        scoped();
    }
    CHECK(rgmon::profile("called", [] { return scoped(), 42; }) == 42);
    rgmon::profile("called", scoped);
    scoped();
}
