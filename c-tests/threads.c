/* Threads of many kinds. Prints the process's CPU time and memory at the end. */
#include "common.h"
#include <limits.h>
#include <threads.h>

KEEP void leaf(void) { NOTHING(); }
KEEP void left(long ms) { SPIN(ms); }
KEEP void right(long ms) { SPIN(ms); }

static long amount;
static pthread_key_t key;
static pthread_barrier_t barrier;

KEEP void *call_leaf(void *calls) {
    for (long i = (long)calls; i > 0; i--) leaf();
    return NULL;
}

KEEP void *meet_then_call(void *calls) {
    leaf();
    pthread_barrier_wait(&barrier);
    return call_leaf(calls);
}

/* Sets its value again, so that it runs in every round of destructors, the last one included. */
KEEP void destroy(void *value) {
    leaf();
    pthread_setspecific(key, value);
}

KEEP void *leave_destructor(void *unused) {
    leaf();
    pthread_setspecific(key, &key);
    return unused;
}

KEEP void *spin_named(void *name) {
    pthread_setname_np(pthread_self(), name);
    int is_left = strcmp(name, "left") == 0;
    SAY("%s %d", is_left ? "left" : "right", gettid());
    (is_left ? left : right)(amount);
    return NULL;
}

KEEP void *block_then_spin(void *name) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    return spin_named(name);
}

KEEP int spin_c11(void *name) { return spin_named(name) != NULL; }
KEEP void *brief(void *unused) { SPIN(1); return unused; }
KEEP UNCOUNTED void *without_hook(void *unused) { SPIN(amount); return unused; }
KEEP void *quit(void *result) { leaf(), pthread_exit(result); }
KEEP void count_cleanup(void *unused) { (void)unused, leaf(); }

KEEP void *await_cancel(void *unused) {
    pthread_cleanup_push(count_cleanup, NULL);
    for (;;) pause();
    pthread_cleanup_pop(0);
    return unused;
}

static void *join(pthread_t thread) {
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

static void together(long count, void *(*body)(void *), long argument) {
    pthread_t threads[count];
    pthread_barrier_init(&barrier, NULL, (unsigned)count);
    for (long i = 0; i < count; i++) threads[i] = start_thread(body, (void *)argument);
    for (long i = 0; i < count; i++) join(threads[i]);
}

static void spin_pair(void *(*body)(void *), const pthread_attr_t *attributes) {
    pthread_t first, second;
    CHECK(pthread_create(&first, attributes, body, "left") == 0);
    CHECK(pthread_create(&second, attributes, body, "right") == 0);
    join(first), join(second);
}

static void print_usage(void) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    for (long kib; fgets(line, sizeof line, status);)
        if (sscanf(line, "VmRSS: %ld", &kib) == 1) SAY("resident_kib %ld", kib);
    long mappings = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; (byte = getc(maps)) != EOF;) mappings += byte == '\n';
    SAY("mappings %ld\ncpu %f", mappings, clock_ms(CLOCK_PROCESS_CPUTIME_ID) / 1e3);
}

int main(int argc, char **argv) {
    amount = argc > 2 ? atol(argv[2]) : 0;
    pthread_key_create(&key, destroy);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    sigset_t all;
    sigfillset(&all);

    if (MODE("four")) together(4, call_leaf, amount / 4);
    if (MODE("crowd")) together(amount, meet_then_call, 999);
    if (MODE("churn"))
        for (long i = 0; i < amount; i += 4) together(4, leave_destructor, 0);
    if (MODE("brief"))
        for (long i = 0; i < amount; i++) together(1, brief, 0);
    if (MODE("without_hook")) together(1, without_hook, 0);
    if (MODE("early_ends")) {
        CHECK(join(start_thread(quit, &key)) == &key);
        pthread_t thread = start_thread(await_cancel, NULL);
        pthread_cancel(thread);
        CHECK(join(thread) == PTHREAD_CANCELED);
    }

    if (MODE("pair")) spin_pair(spin_named, NULL);
    if (MODE("block_inside")) spin_pair(block_then_spin, NULL);
    if (MODE("inherit_block")) pthread_sigmask(SIG_BLOCK, &all, NULL), spin_pair(spin_named, NULL);
    if (MODE("attribute_block"))
        pthread_attr_setsigmask_np(&attributes, &all), spin_pair(spin_named, &attributes);
    if (MODE("small_stacks")) {
        CHECK(pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN) == 0);
        spin_pair(spin_named, &attributes);
    }
    if (MODE("c11")) {
        thrd_t first, second;
        CHECK(thrd_create(&first, spin_c11, "left") == thrd_success);
        CHECK(thrd_create(&second, spin_c11, "right") == thrd_success);
        thrd_join(first, NULL), thrd_join(second, NULL);
    }
    print_usage();
    return 0;
}
