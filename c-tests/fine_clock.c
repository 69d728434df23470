/* Each mode does something that the fine clock could harm, and ends with status 0 if it did not. */
#include "common.h"

#include <dirent.h>
#include <poll.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static volatile sig_atomic_t signals_seen;

static void note_signal(int signal) {
    (void)signal;
    signals_seen++;
}

KEEP void work(double ms) { SPIN(ms); }

static int events_mapped(void) {
    char line[512];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) count += strstr(line, "[perf_event]") != NULL;
    fclose(maps);
    return count;
}

static volatile int saw_descriptor;

static void *check_lowest_descriptor(void *lowest) {
    if (fcntl(*(int *)lowest, F_GETFD) != -1) saw_descriptor = 1;
    return NULL;
}

static void short_polls(void) {
    for (int i = 0; i < 1500; i++) {
        LOOP(rand() % 400000);
        CHECK(ppoll(NULL, 0, &(struct timespec){0, 400000}, NULL) == 0 && usleep(1) == 0);
    }
}

/* A thread's start shows no descriptor. A sample that changes a clock does, for a moment, but is rare. */
static void new_threads(void) {
    int lowest = dup(0), sightings = 0;
    close(lowest);
    for (int i = 0; i < 200; i++) {
        pthread_t thread = start_thread(check_lowest_descriptor, &lowest);
        for (int look = 0; look < 100; look++) check_lowest_descriptor(&lowest);
        pthread_join(thread, NULL);
        sightings += saw_descriptor;
        saw_descriptor = 0;
    }
    CHECK(sightings <= 3 && fcntl(lowest, F_GETFD) == -1);
    CHECK(events_mapped() <= 1);
}

KEEP void work_unseen(double ms) {
    set_raw_mask(~0UL);
    SPIN(ms);
    set_raw_mask(0);
}

/* With no room in the signal queue, the kernel would send SIGIO in place of a real-time signal. */
static void full_queue(void) {
    work(10);
    signal(SIGIO, note_signal);
    CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}) == 0);
    work(20);
    work_unseen(30);
    work(20);
    CHECK(signals_seen == 0);
}

static void own_sigurg(void) {
    sigset_t urgent, pending;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    /* Many times, so that a sample comes just as the mask changes. */
    for (int round = 0; round < 300; round++) {
        work(5);
        sigprocmask(SIG_BLOCK, &urgent, NULL);
        work(round == 0 ? 30 : 1);
        CHECK(sigpending(&pending) == 0 && !sigismember(&pending, SIGURG));
        sigprocmask(SIG_UNBLOCK, &urgent, NULL);
    }
    work(20);
    signal(SIGURG, note_signal);
    for (int i = 0; i < 1000; i++) {
        LOOP(50000);
        raise(SIGURG);
    }
    CHECK(signals_seen == 1000 && events_mapped() == 0);
}

static pthread_key_t key;

/* Its second round comes after the runtime has stopped the thread's clocks. */
static void unblock_at_end(void *round) {
    if (round == &key) pthread_setspecific(key, &key + 1);
    else set_raw_mask(0);
}

static void *hold_up_sample(void *unused) {
    pthread_setspecific(key, &key);
    set_raw_mask(1UL << (SIGURG - 1));
    work(5);
    return unused;
}

/* A sample that arrives after its thread's end must not start a clock again. */
static void late_sample(void) {
    work(20);
    CHECK(pthread_key_create(&key, unblock_at_end) == 0);
    pthread_join(start_thread(hold_up_sample, NULL), NULL);
    CHECK(events_mapped() <= 1);
}

static void exec_again(char *program, int left) {
    char number[16];
    snprintf(number, sizeof number, "%d", left - 1);
    LOOP(rand() % 3000000);
    char *arguments[] = {program, "execs", number, NULL};
    if (left > 0) CHECK(execv(program, arguments) == 0);
}

static void *work_briefly(void *unused) {
    work(20);
    return unused;
}

/* Kills the process at perf_event_open, as systemd's filter does. */
static void forbid_events(void) {
    struct { unsigned short code; unsigned char yes, no; unsigned value; } filter[] = {
        {0x20, 0, 0, 0}, {0x15, 0, 1, SYS_perf_event_open}, {0x06, 0, 0, 0x80000000}, {0x06, 0, 0, 0x7fff0000}};
    struct { unsigned short length; void *filter; } program = {4, filter};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, 2, &program) == 0);
}

static void sandbox(char *program) {
    forbid_events();
    pthread_join(start_thread(work_briefly, NULL), NULL);
    work(80);
    pid_t child = fork();
    if (child == 0) exec_again(program, 1);
    CHECK(wait_status(child) == 0);
}

static pthread_barrier_t all_started;

static void *work_and_stay(void *unused) {
    work(10);
    pthread_barrier_wait(&all_started);
    pthread_barrier_wait(&all_started);
    return unused;
}

static void locked_memory(void) {
    enum { THREADS = 12, LIMIT = 256 << 10 };
    CHECK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LIMIT, LIMIT}) == 0);
    pthread_barrier_init(&all_started, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) start_thread(work_and_stay, NULL);
    pthread_barrier_wait(&all_started);
    SAY("events %d", events_mapped());
    CHECK(mlock(aligned_alloc(4096, LIMIT), LIMIT) == 0);
    pthread_barrier_wait(&all_started);
}

KEEP void sleep_often(void) {
    prctl(PR_SET_TIMERSLACK, 1);
    for (double end = thread_cpu_ms() + 150; thread_cpu_ms() < end;)
        for (int i = 0; i < 100; i++) {
            LOOP(20000);
            usleep(20);
        }
}

KEEP void calm_down(void) { SPIN(600); }

KEEP long descend(long depth) {
    if (depth == 0) LOOP(100000000);
    long below = depth == 0 ? 0 : descend(depth - 1);
    NOTHING();
    return below + 1;
}

int main(int argc, char **argv) {
    srand((unsigned)getpid() + (unsigned)clock());
    if (MODE("polls")) short_polls();
    if (MODE("threads")) new_threads();
    if (MODE("full_queue")) full_queue();
    if (MODE("own_sigurg")) own_sigurg();
    if (MODE("late_sample")) late_sample();
    if (MODE("execs")) exec_again(argv[0], atoi(argv[2]));
    if (MODE("sandbox")) sandbox(argv[0]);
    if (MODE("locked_memory")) locked_memory();
    if (MODE("sleeps")) sleep_often(), calm_down();
    if (MODE("deep")) descend(20000);
    if (MODE("unseen")) work(50), work_unseen(200), work(50);
    if (MODE("work")) work(atof(argv[2]));
}
