/* Says "ready", then stays busy on two threads until SIGUSR2: in the hook, or with `malloc` in the
 * allocator. Prints the calls of `leaf`. With -DOWN_MALLOC the allocator is the program's own, and
 * checks that nobody enters it while it runs, or on the runtime's behalf. */
#include "common.h"

static volatile sig_atomic_t stop;
static _Atomic long calls;

UNCOUNTED static void on_stop(int signal) { stop = signal; }
KEEP void leaf(void) { NOTHING(); }

#ifdef OWN_MALLOC
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
static __thread volatile int may_allocate;

#define GUARDED(call)                                       \
    if (!may_allocate) __builtin_trap();                    \
    may_allocate = 0;                                       \
    void *block = call;                                     \
    may_allocate = 1;                                       \
    return block

KEEP void *malloc(size_t size) { GUARDED(__libc_malloc(size)); }
KEEP void *calloc(size_t count, size_t size) { GUARDED(__libc_calloc(count, size)); }
KEEP void *realloc(void *old, size_t size) { GUARDED(__libc_realloc(old, size)); }
#else
static __thread volatile int may_allocate;
#endif

KEEP void *stay_busy(void *allocating) {
    void *volatile blocks[64] = {0};
    size_t round = 0;
    may_allocate = 1;
    for (; !stop; round++) {
        leaf();
        if (!allocating) continue;
        free(blocks[round % 64]);
        blocks[round % 64] = malloc(2000 + round * 7919 % 50000);
    }
    calls += (long)round;
    return NULL;
}

int main(int argc, char **argv) {
    void *allocating = MODE("malloc") ? argv : NULL;
    may_allocate = 1;
    signal(SIGUSR2, on_stop);
    pthread_t thread = start_thread(stay_busy, allocating);
    SAY("ready");
    stay_busy(allocating);
    pthread_join(thread, NULL);
    SAY("calls %ld", calls);
    may_allocate = 0;
    return 0;
}
