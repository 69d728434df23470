/* random_lives SEED RIVALS: batches of short threads and workers, which sleep and compute at random,
 * beside so many threads that only spin. Each prints its id and, in seconds, its life from just
 * before it was started to just after it was joined, and the time that it slept. */
#include "../common.h"

#include <sys/mman.h>
#include <sys/syscall.h>

enum { BATCHES = 12, MOST_AT_ONCE = 6 };

struct life {
    unsigned seed;
    pid_t id;
    double began, slept;
    pthread_t thread;
};

KEEP static void nap(struct life *life) {
    int us = 2000 + rand_r(&life->seed) % 25000;
    CHECK(usleep((useconds_t)us) == 0);
    life->slept += us / 1e6;
}

KEEP static void *live(void *argument) {
    struct life *life = argument;
    life->id = (pid_t)syscall(SYS_gettid);
    for (int steps = 1 + rand_r(&life->seed) % 3; steps > 0; steps--) {
        LOOP(rand_r(&life->seed) % 2000000);
        nap(life);
    }
    return NULL;
}

KEEP static void *rival(void *unused) {
    for (;;) NOTHING();
    return unused;
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    unsigned seed = (unsigned)atoi(argv[1]);
    for (int i = atoi(argv[2]); i > 0; i--) start_thread(rival, NULL);
    int shared = MAP_SHARED | MAP_ANONYMOUS;
    struct life *lives = mmap(NULL, MOST_AT_ONCE * sizeof *lives, PROT_READ | PROT_WRITE, shared, -1, 0);
    for (int batch = 0; batch < BATCHES; batch++) {
        int count = 1 + rand_r(&seed) % MOST_AT_ONCE, are_workers = rand_r(&seed) % 2;
        pid_t workers[MOST_AT_ONCE];
        for (int i = 0; i < count; i++) {
            lives[i] = (struct life){.seed = (unsigned)rand_r(&seed), .began = clock_ms(CLOCK_MONOTONIC)};
            if (!are_workers) lives[i].thread = start_thread(live, lives + i);
            else if ((workers[i] = fork()) == 0) live(lives + i), _exit(0);
        }
        for (int i = 0; i < count; i++) {
            CHECK((are_workers ? wait_status(workers[i]) : pthread_join(lives[i].thread, NULL)) == 0);
            SAY("%d %f %f", lives[i].id, (clock_ms(CLOCK_MONOTONIC) - lives[i].began) / 1e3, lives[i].slept);
        }
    }
    return 0;
}
