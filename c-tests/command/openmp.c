/* OpenMP regions whose times are known. The argument picks one of the cases below. */
#include "../common.h"
#include <omp.h>

KEEP void work(int ms) { SPIN(ms); }

/* Thread N of four works for 20 + 40 N ms a call. */
KEEP void triangle(void) {
#pragma omp parallel for schedule(static) num_threads(4)
    for (int row = 0; row < 8; row++) work(5 + 10 * row);
    NOTHING();
}

KEEP void solve(void) {
    for (int round = 0; round < 2; round++) triangle();
    NOTHING();
}

/* Both threads work for `ms`. */
KEEP void shared(int ms) {
#pragma omp parallel num_threads(2)
    {
        work(ms);
        NOTHING();
    }
    NOTHING();
}

KEEP void light(void) { shared(60); NOTHING(); }
KEEP void heavy(void) { shared(180); NOTHING(); }

KEEP void two_regions(void) {
#pragma omp parallel num_threads(2)
    SPIN(50);
#pragma omp parallel num_threads(2)
    SPIN(100);
    NOTHING();
}

static inline __attribute__((always_inline)) void inlined(void) {
#pragma omp parallel num_threads(2)
    SPIN(100);
    NOTHING();
}

KEEP void host(void) { inlined(); NOTHING(); }

/* Its last act is to start the region, so a compiler may jump to the runtime. */
KEEP void jumps(void) {
#pragma omp parallel num_threads(2)
    work(100);
}

KEEP void inner(void) {
#pragma omp parallel num_threads(2)
    SPIN(60);
    NOTHING();
}

KEEP void outer(void) {
    omp_set_max_active_levels(2);
#pragma omp parallel num_threads(2)
    {
        inner();
#pragma omp parallel num_threads(2)
        SPIN(40);
        NOTHING();
    }
    NOTHING();
}

KEEP void spawn(void) {
    for (int task = 0; task < 12; task++) {
#pragma omp task
        SPIN(25);
    }
    NOTHING();
}

KEEP void tasks(void) {
#pragma omp parallel num_threads(3)
#pragma omp single
    spawn();
    NOTHING();
}

KEEP void deputy(void) { SPIN(100); }

/* The starting thread has no work, and the others may jump to theirs. */
KEEP void delegate(void) {
#pragma omp parallel num_threads(3)
    if (omp_get_thread_num() > 0) deputy();
    NOTHING();
}

KEEP void manage(void) { delegate(); NOTHING(); }

/* The worker sleeps in the region. It then waits for more work, while the other thread sleeps. */
KEEP void naps(void) {
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() > 0) usleep(300000);
        SPIN(30);
    }
    usleep(300000);
    NOTHING();
}

int main(int argc, char **argv) {
    if (MODE("triangle")) solve();
    if (MODE("light") || MODE("shapes")) light();
    if (MODE("heavy") || MODE("shapes")) heavy();
    if (MODE("shapes")) two_regions(), host(), jumps(), outer(), tasks();
    if (MODE("delegate")) manage();
    if (MODE("naps")) naps();
    return 0;
}
