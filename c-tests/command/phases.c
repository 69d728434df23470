/* Work in known phases. At the start and after each phase it prints the time of day, in UTC. */
#include "common.h"

#include "rgmon.h"

enum { PHASE_MS = 300 };

static void mark(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long second = now.tv_sec % 86400;
    SAY("%02ld:%02ld:%02ld.%06ld", second / 3600, second / 60 % 60, second % 60, now.tv_nsec / 1000);
}

/* All phases have their self time here, so that only their callers tell them apart. */
KEEP void burn(void) { SPIN(PHASE_MS); }

KEEP void first(void) {
    burn();
    mark();
}

KEEP void second(void) {
    burn();
    mark();
}

KEEP void nap(void) {
    usleep(PHASE_MS * 1000);
    mark();
}

KEEP void *run_second(void *unused) {
    second();
    return unused;
}

int main(int argc, char **argv) {
    mark();
    if (MODE("threads")) {
        first();
        nap();
        pthread_join(start_thread(run_second, NULL), NULL);
    } else if (MODE("fork")) {
        first();
        pid_t child = fork();
        if (child == 0) {
            second();
            exit(0);
        }
        CHECK(wait_status(child) == 0);
    } else {
        /* The same stack each time, so that only the times tell its four phases apart. */
        for (volatile int round = 0; round < 4; round++) {
            if (round == 1) CHECK(rgmon_reset() == 0);
            moncontrol(round != 2);
            if (round == 3) CHECK(rgmon_region_begin("last") == 0);
            first();
        }
        CHECK(rgmon_region_end("last") == 0);
    }
    return 0;
}
