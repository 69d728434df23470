/* work: 3 calls. Then the program ends in the way named. last_words: 1 call, if a handler runs. */
#include "common.h"
#include <assert.h>
#include <err.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static int *volatile nowhere = (int *)8;
static volatile int zero;

KEEP void work(void) { SPIN(5); }
KEEP void last_words(void) { NOTHING(); }
KEEP void returns(int signal) { (void)signal, last_words(); }
KEEP void raises_again(int signal) { last_words(), raise(signal); }
KEEP void restores_default(int number) { last_words(), signal(number, SIG_DFL), raise(number); }
KEEP void exits(int signal) { last_words(), _exit(signal); }

KEEP void *overflow(void *unused) {
    volatile char frame[256];
    frame[0] = 0;
    if (!zero) overflow(unused);
    return frame[0] ? unused : NULL;
}

KEEP void *crash(void *unused) {
    *nowhere = 1;
    return unused;
}

KEEP void *exit_7(void *unused) { return exit(7), unused; }
KEEP void *exit_together(void *barrier) { return pthread_barrier_wait(barrier), exit_7(NULL); }
KEEP void *outlive_main(void *unused) { return usleep(20000), last_words(), unused; }

HELPER void handle(int signal, void (*handler)(int), int flags) {
    CHECK(sigaction(signal, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL) == 0);
}

HELPER void block_all(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
}

KEEP void *block_all_and_crash(void *unused) { return block_all(), crash(unused); }

UNCOUNTED static void format_and_abort(int signal) {
    volatile char text[2048];
    for (size_t index = 0; index < sizeof text; index++) text[index] = (char)signal;
    abort();
}

/* The classic size, directly above a page that faults. */
HELPER void use_small_signal_stack(void) {
    char *pages = mmap(NULL, 1 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mprotect(pages + (1 << 15), 8192, PROT_READ | PROT_WRITE) == 0);
    CHECK(sigaltstack(&(stack_t){.ss_sp = pages + (1 << 15), .ss_size = 8192}, NULL) == 0);
}

HELPER void lower_limit(int resource, rlim_t limit) { CHECK(setrlimit(resource, &(struct rlimit){limit, limit}) == 0); }

int main(int argc, char **argv) {
    struct rlimit core;
    getrlimit(RLIMIT_CORE, &core);
    core.rlim_cur = getenv("DUMP_CORE") ? core.rlim_max : 0;
    setrlimit(RLIMIT_CORE, &core);
    for (int i = 0; i < 3; i++) work();

    if (MODE("return")) return 7;
    if (MODE("exit")) exit(7);
    if (MODE("_exit")) _exit(7);
    if (MODE("_Exit")) _Exit(7);
    if (MODE("quick_exit")) quick_exit(7);
    if (MODE("err")) errx(7, "giving up");
    if (MODE("exit_in_thread")) pthread_join(start_thread(exit_7, NULL), NULL);
    if (MODE("exit_on_all_threads")) {
        static pthread_barrier_t barrier;
        pthread_barrier_init(&barrier, NULL, 13);
        for (int i = 0; i < 12; i++) start_thread(exit_together, &barrier);
        exit_together(&barrier);
    }
    if (MODE("abort")) abort();
    if (MODE("assert")) assert(zero);
    if (MODE("raise")) raise(atoi(argv[2]));
    if (MODE("kill")) kill(getpid(), atoi(argv[2]));
    if (MODE("crash")) crash(NULL);
    if (MODE("crash_in_thread")) pthread_join(start_thread(crash, NULL), NULL);
    if (MODE("crash_on_all_threads")) {
        for (int i = 0; i < 8; i++) start_thread(crash, NULL);
        for (;;) pause();
    }
    if (MODE("null_call")) ((void (*)(void))nowhere)();
    if (MODE("overflow")) overflow(NULL);
    if (MODE("overflow_in_thread")) pthread_join(start_thread(overflow, NULL), NULL);
    if (MODE("divide")) return argc / zero;
    if (MODE("trap")) __builtin_trap();
    if (MODE("breakpoint")) __asm__ volatile("int3");
    if (MODE("bus")) return *(char *)mmap(NULL, 1, PROT_READ, MAP_SHARED, memfd_create("", 0), 0);
    if (MODE("broken_pipe")) {
        int ends[2];
        CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && write(ends[1], "", 1) < 0);
    }
    if (MODE("crash_blocked")) block_all(), crash(NULL);
    if (MODE("crash_ignored")) handle(SIGSEGV, SIG_IGN, 0), crash(NULL);
    if (MODE("crash_blocked_beside_handler")) {
        handle(SIGSEGV, restores_default, 0);
        pthread_join(start_thread(block_all_and_crash, NULL), NULL);
    }
    if (MODE("overflow_beside_handler")) handle(SIGSEGV, restores_default, 0), overflow(NULL);
    if (MODE("abort_on_small_stack"))
        use_small_signal_stack(), handle(SIGSEGV, format_and_abort, SA_ONSTACK), crash(NULL);
    if (MODE("no_descriptor")) {
        lower_limit(RLIMIT_NOFILE, 20);
        while (open("/dev/null", O_RDONLY) >= 0) continue;
        exit(7);
    }
    if (MODE("no_memory")) {
        lower_limit(RLIMIT_AS, 64 << 20);
        for (void *volatile block = argv; block;) block = malloc(100);
        exit(7);
    }
    if (MODE("raw_exit")) syscall(SYS_exit_group, 7);
    if (MODE("abort_blocked")) block_all(), abort();
    if (MODE("abort_ignored")) handle(SIGABRT, SIG_IGN, 0), abort();

    if (MODE("atexit")) atexit(last_words), exit(7);
    if (MODE("at_quick_exit")) at_quick_exit(last_words), quick_exit(7);
    if (MODE("last_thread")) start_thread(outlive_main, NULL), pthread_exit(NULL);
    if (MODE("abort_handled")) handle(SIGABRT, returns, 0), abort();
    if (MODE("reset_and_raise")) handle(SIGTERM, raises_again, SA_RESETHAND), raise(SIGTERM);
    if (MODE("reset_and_crash")) handle(SIGSEGV, returns, SA_RESETHAND), crash(NULL);
    if (MODE("default_and_raise")) handle(SIGINT, restores_default, 0), raise(SIGINT);
    if (MODE("exit_in_handler")) handle(SIGTERM, exits, 0), raise(SIGTERM);
    if (MODE("crash_in_handler")) {
        struct sigaction action = {.sa_handler = restores_default};
        sigfillset(&action.sa_mask);
        sigaction(SIGSEGV, &action, NULL);
        crash(NULL);
    }
    SAY("still running");
    return 0;
}
