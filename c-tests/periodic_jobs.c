/* Work that wakes on a period, and that only the kernel's tick can sample. Prints each step's true
 * seconds, and the share of the jobs that ended late, as on a busy machine.
 *     kernel    most of each step is a system call, every 20 ms
 *     threads   a short thread takes the steps, every 8 ms
 *     random    the same at random moments */
#include "common.h"

static char buffer[256 << 10];
static int zeros = -1;
static double spent_ms[3];

HELPER void work(void) {
    for (double start = thread_cpu_ms(); thread_cpu_ms() - start < 0.8;) {
        LOOP(zeros < 0 ? 100000 : 5000);
        if (zeros >= 0) CHECK(read(zeros, buffer, sizeof buffer) > 0);
    }
}

KEEP void input(void) { work(); }
KEEP void physics(void) { work(); }
KEEP void render(void) { work(); }

KEEP void *job(void *unused) {
    void (*const steps[])(void) = {input, physics, render};
    for (int step = 0; step < 3; step++) {
        double before = thread_cpu_ms();
        steps[step]();
        spent_ms[step] += thread_cpu_ms() - before;
    }
    return unused;
}

int main(int argc, char **argv) {
    if (MODE("kernel")) zeros = open("/dev/zero", O_RDONLY);
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    int rounds = MODE("kernel") ? 100 : 200, late = 0;
    for (int round = 0; round < rounds; round++) {
        long period = MODE("kernel") ? 20000000 : MODE("threads") ? 8000000 : 4000000 + rand() % 8000000;
        if (MODE("kernel")) job(NULL);
        else pthread_join(start_thread(job, NULL), NULL);
        late += clock_ms(CLOCK_MONOTONIC) - (next.tv_sec * 1e3 + next.tv_nsec / 1e6) > 3.6;
        next.tv_sec += (next.tv_nsec + period) / 1000000000;
        next.tv_nsec = (next.tv_nsec + period) % 1000000000;
        CHECK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL) == 0);
    }
    SAY("input %f\nphysics %f\nrender %f", spent_ms[0] / 1000, spent_ms[1] / 1000, spent_ms[2] / 1000);
    SAY("late %f", (double)late / rounds);
    return 0;
}
