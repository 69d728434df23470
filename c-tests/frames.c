/* Work with known times that wakes on a period, as a game's or a control loop's does.
 *     frames PERIOD_US WORK_US FRAMES [THREADS] [block]
 * Prints each step's true seconds. With `block`, the threads block all signals. */
#include "common.h"

#define MOST_THREADS 8

static long period_ns, rounds, frames;
static double spent_ms[MOST_THREADS][3];

KEEP void input(void) { LOOP(rounds); }
KEEP void physics(void) { LOOP(2 * rounds); }
KEEP void render(void) { LOOP(3 * rounds); }

KEEP void *run_frames(void *argument) {
    void (*const steps[])(void) = {input, physics, render};
    double *spent = argument;
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    for (long frame = 0; frame < frames; frame++) {
        double before = thread_cpu_ms();
        for (int step = 0; step < 3; step++) {
            steps[step]();
            double after = thread_cpu_ms();
            spent[step] += after - before;
            before = after;
        }
        next.tv_sec += (next.tv_nsec + period_ns) / 1000000000;
        next.tv_nsec = (next.tv_nsec + period_ns) % 1000000000;
        CHECK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL) == 0);
    }
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc > 3);
    int threads = argc > 4 ? atoi(argv[4]) : 0;
    CHECK(threads <= MOST_THREADS);
    period_ns = atol(argv[1]) * 1000;
    frames = atol(argv[3]);
    double start = thread_cpu_ms();
    LOOP(1000000);
    rounds = (long)(atof(argv[2]) / 1000 / (thread_cpu_ms() - start) * 1000000 / 6);
    if (argc > 5) {
        sigset_t all;
        sigfillset(&all);
        CHECK(pthread_sigmask(SIG_SETMASK, &all, NULL) == 0);
    }
    pthread_t started[MOST_THREADS];
    for (int i = 0; i < threads; i++) started[i] = start_thread(run_frames, spent_ms[i]);
    for (int i = 0; i < threads; i++) pthread_join(started[i], NULL);
    if (threads == 0) run_frames(spent_ms[0]);
    const char *names[] = {"input", "physics", "render"};
    for (int step = 0; step < 3; step++) {
        double sum = 0;
        for (int i = 0; i < MOST_THREADS; i++) sum += spent_ms[i][step];
        SAY("%s %f", names[step], sum / 1000);
    }
}
