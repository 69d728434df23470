/* Calls functions that do next to nothing, so that the hook is most of the time.
 * Usage: tiny THREADS ROUNDS. The threads share the rounds, and each round calls mix once. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define TINY __attribute__((noinline, aligned(32)))

enum { MAX_THREADS = 64 };

static unsigned long rounds_each;

TINY unsigned long add(unsigned long value, unsigned long more) { return value + more; }
TINY unsigned long fold(unsigned long value) { return value ^ value >> 7; }
TINY unsigned long mix(unsigned long value, unsigned long round) {
    return fold(add(value, round)) + 1;
}

static void *work(void *result) {
    unsigned long value = 1;
    for (unsigned long round = 0; round < rounds_each; round++)
        value = mix(value, round);
    *(unsigned long *)result = value;
    return NULL;
}

int main(int argc, char **argv) {
    int count = argc == 3 ? atoi(argv[1]) : 0;
    if (count < 1 || count > MAX_THREADS) {
        fputs("usage: tiny THREADS ROUNDS\n", stderr);
        return 2;
    }
    rounds_each = strtoul(argv[2], NULL, 10) / count;

    pthread_t threads[MAX_THREADS];
    unsigned long results[MAX_THREADS];
    for (int i = 1; i < count; i++)
        if (pthread_create(&threads[i], NULL, work, &results[i]) != 0)
            return 1;
    work(&results[0]);
    for (int i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%lu\n", results[count - 1]);
    return 0;
}
