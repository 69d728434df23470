/* Shared by the test programs. Include it first. */
#ifndef C_TESTS_COMMON_H
#define C_TESTS_COMMON_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* A function that keeps its name, its calls and its calling convention at any -O level. */
#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

/* A function that does not call the hook. */
#define UNCOUNTED __attribute__((no_instrument_function))
#define HELPER static inline __attribute__((always_inline, no_instrument_function))

/* A body that the compiler cannot remove. */
#define NOTHING() __asm__ volatile("" ::: "memory")

#define LOOP(rounds) \
    for (long left_ = (rounds); left_ > 0; left_--) __asm__ volatile("")

/* Uses `ms` of this thread's CPU time inside the enclosing function. It reads the clock only a few
 * times, because on a busy machine each reading can give up the CPU just before a tick.
 * The steps are bounded, as the loop's speed may change severalfold on the way. */
#define SPIN(ms)                                                            \
    do {                                                                    \
        double start_ = thread_cpu_ms(), used_, looped_ = 0;                \
        long step_ = 300000;                                                \
        do {                                                                \
            LOOP(step_);                                                    \
            looped_ += (double)step_;                                       \
            used_ = thread_cpu_ms() - start_ + 1e-6;                        \
            step_ = (long)(((ms) - used_) * looped_ / used_ / 2) + 300000;  \
            if (step_ > 40000000) step_ = 40000000;                         \
        } while (used_ < (ms));                                             \
    } while (0)

/* Whether the first argument is `name`. */
#define MODE(name) (argc > 1 && strcmp(argv[1], name) == 0)

/* Ends the program with status 99 unless the condition holds. */
#define CHECK(condition)                                                                     \
    do {                                                                                     \
        if (!(condition)) {                                                                  \
            fprintf(stderr, "%s:%d: failed: %s (errno %d)\n", __FILE__, __LINE__, #condition, \
                    errno);                                                                  \
            _exit(99);                                                                       \
        }                                                                                    \
    } while (0)

#ifdef __cplusplus
extern "C" {
#endif
void moncontrol(int on);
void _mcleanup(void);
#ifdef __cplusplus
}
#endif

HELPER double clock_ms(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

HELPER double thread_cpu_ms(void) { return clock_ms(CLOCK_THREAD_CPUTIME_ID); }

HELPER pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

HELPER int wait_status(pid_t child) {
    int status;
    while (waitpid(child, &status, 0) < 0) CHECK(errno == EINTR);
    return status;
}

/* Sets the mask where no wrapper sees it. It can block libc's own signals too. */
HELPER void set_raw_mask(unsigned long mask) {
    register long size __asm__("r10") = 8;
    long call = SYS_rt_sigprocmask;
    __asm__ volatile("syscall" : "+a"(call) : "D"(SIG_SETMASK), "S"(&mask), "d"(0), "r"(size)
                     : "rcx", "r11", "memory");
}

/* Prints one line at once, for the test that is watching. One printf, so that no other thread's
 * line can land inside it. */
#define SAY(format, ...) (printf(format "\n", ##__VA_ARGS__), fflush(stdout))

/* Blocks in read() until the test sends a line or closes the input. */
HELPER void await_line(void) {
    char byte = 0;
    for (ssize_t got = 1; got != 0 && byte != '\n';) {
        got = read(STDIN_FILENO, &byte, 1);
        CHECK(got >= 0);
    }
}

#endif
