/* waiters BUSY IDLE ROUNDS: each of BUSY threads computes a little, takes a lock and sleeps, ROUNDS
 * times. IDLE threads wait for work that never comes. It prints how long the busy ones took. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static long rounds;

__attribute__((noinline)) static void compute(long steps) {
    while (steps--) __asm__ volatile("");
}

__attribute__((noinline)) static void serve(void) {
    compute(100000);
    pthread_mutex_lock(&lock);
    compute(10000);
    pthread_mutex_unlock(&lock);
    usleep(2000);
    compute(1);
}

static void *busy(void *unused) {
    for (long round = 0; round < rounds; round++) serve();
    return unused;
}

static void *idle(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) pthread_cond_wait(&work, &lock);
    return unused;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    if (argc != 4) return 2;
    int count = atoi(argv[1]);
    pthread_t threads[count];
    rounds = atol(argv[3]);
    for (int i = atoi(argv[2]); i > 0; i--)
        if (pthread_create(&threads[0], NULL, idle, NULL)) return 1;
    double start = seconds();
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, busy, NULL)) return 1;
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    printf("%f\n", seconds() - start);
    return 0;
}
