/* For RGMON_COUNT=functions. In each mode but the last, `leaf` gets CALLS calls, and then as many on
 * each of two threads at once.
 * thread        the second thread is an ordinary one
 * timer         libc starts it
 * late_timer    the same, after an ordinary thread has come and gone
 * sandbox       it starts after a seccomp filter has forbidden changes to code
 * wrap          one thread: stands in for 5 * 2^30 calls by adding to the counter, and makes 5 */
#include "common.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { CALLS = 3000000 };

static sem_t started, finished;

KEEP void leaf(void) { NOTHING(); }
KEEP UNCOUNTED static void call_leaf(void) { for (int i = 0; i < CALLS; i++) leaf(); }

UNCOUNTED static void *in_thread(void *unused) {
    sem_post(&started), call_leaf(), sem_post(&finished);
    return unused;
}

UNCOUNTED static void *do_nothing(void *unused) { return unused; }
UNCOUNTED static void on_timer(union sigval unused) { in_thread(unused.sival_ptr); }
UNCOUNTED static void await(sem_t *event) { while (sem_wait(event) != 0) CHECK(errno == EINTR); }

UNCOUNTED static void start_by_timer(void) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000}, NULL);
}

UNCOUNTED static void kill_on_executable_mprotect(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, __builtin_offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

/* Finds the `incl counter(%rip)` in `leaf`. */
UNCOUNTED static uint32_t *counter_of_leaf(void) {
    char *volatile code = (char *)leaf;
    char *increment = memmem(code, 16, "\xff\x05", 2);
    CHECK(increment);
    int32_t distance;
    memcpy(&distance, increment + 2, sizeof distance);
    return (uint32_t *)(increment + 6 + distance);
}

UNCOUNTED int main(int argc, char **argv) {
    if (MODE("wrap")) {
        for (int round = 0; round < 5; round++) {
            __atomic_fetch_add(counter_of_leaf(), 1 << 30, __ATOMIC_RELAXED);
            leaf();
            SPIN(60);
        }
        return 0;
    }
    call_leaf();
    sem_init(&started, 0, 0), sem_init(&finished, 0, 0);
    if (MODE("late_timer")) pthread_join(start_thread(do_nothing, NULL), NULL);
    if (MODE("sandbox")) kill_on_executable_mprotect();
    if (MODE("timer") || MODE("late_timer")) start_by_timer();
    else start_thread(in_thread, NULL);
    await(&started), call_leaf(), await(&finished);
    return 0;
}
