/* Work that wakes on a period, and that only the kernel's tick can sample.
 *     kernel    reads in the kernel for most of its time, every 20 ms
 *     threads   starts a short thread every 8 ms
 *     random    starts those at random moments */
#include "common.h"

static char buffer[1 << 20];

KEEP void *job(void *unused) {
    SPIN(2.5);
    return unused;
}

KEEP void read_for(int file, double ms) {
    for (double start = thread_cpu_ms(); thread_cpu_ms() - start < ms;) {
        CHECK(read(file, buffer, sizeof buffer) > 0);
    }
}

int main(int argc, char **argv) {
    int zeros = open("/dev/zero", O_RDONLY);
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    for (int round = 0; round < (MODE("kernel") ? 75 : 200); round++) {
        long period = MODE("kernel") ? 20000000 : MODE("threads") ? 8000000 : 4000000 + rand() % 8000000;
        if (MODE("kernel")) {
            SPIN(2);
            read_for(zeros, 8);
        } else {
            pthread_join(start_thread(job, NULL), NULL);
        }
        next.tv_sec += (next.tv_nsec + period) / 1000000000;
        next.tv_nsec = (next.tv_nsec + period) % 1000000000;
        CHECK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL) == 0);
    }
    return 0;
}
