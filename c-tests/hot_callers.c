/* hot_callers N: `shared` gets 10000 calls from each of N call sites, up to 40, on each of four
 * threads: the main one, two POSIX threads and a C11 one. All that happens twice. */
#include "common.h"
#include <threads.h>

KEEP void shared(void) { NOTHING(); }

static int sites;

#define SITE if (left-- > 0) { shared(); } else continue;
#define FIVE(text) text text text text text

KEEP int call_from_sites(void *unused) {
    for (int round = 0; round < 10000; round++) {
        volatile int left = sites;
        FIVE(SITE SITE SITE SITE SITE SITE SITE SITE)
    }
    return unused != NULL;
}

static void *in_thread(void *unused) { return call_from_sites(NULL), unused; }

int main(int argc, char **argv) {
    sites = argc > 1 ? atoi(argv[1]) : 1;
    for (int round = 0; round < 2; round++) {
        pthread_t first = start_thread(in_thread, NULL), second = start_thread(in_thread, NULL);
        thrd_t third;
        CHECK(thrd_create(&third, call_from_sites, NULL) == thrd_success);
        call_from_sites(NULL);
        pthread_join(first, NULL), pthread_join(second, NULL), thrd_join(third, NULL);
    }
    return 0;
}
