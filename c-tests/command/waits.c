/* Waits in known ways. Each function that waits prints its name and how long it really waited, in
 * seconds: wall time, less CPU time, less time on the run queue. A call that fails or returns
 * early ends the program with status 99. */
#include "../common.h"

#include <alloca.h>
#include <arpa/inet.h>
#include <dlfcn.h>
#include <glob.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { STEP_MS = 300 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static int ends[2];
static char block[1 << 20];

HELPER double clock_seconds(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Grows only while this thread is blocked. It is read again if the thread was preempted meanwhile. */
HELPER double blocked_seconds(void) {
    static __thread int schedstat;
    if (!schedstat) schedstat = open("/proc/thread-self/schedstat", O_RDONLY);
    for (double off_cpu = 0, previous = -1;;) {
        char text[100] = "";
        CHECK(pread(schedstat, text, sizeof text - 1, 0) > 0);
        double queued = atof(strchr(text, ' ')) / 1e9;
        if (queued == previous) return off_cpu - queued;
        off_cpu = -clock_seconds(CLOCK_THREAD_CPUTIME_ID);
        off_cpu += clock_seconds(CLOCK_MONOTONIC);
        previous = queued;
    }
}

#define TIMED(total, call)                       \
    do {                                         \
        double before_ = blocked_seconds();      \
        call;                                    \
        total += blocked_seconds() - before_;    \
    } while (0)

#define REPORTED(call)                           \
    do {                                         \
        double waited_ = 0;                      \
        TIMED(waited_, call);                    \
        printf("%s %f\n", __func__, waited_);    \
    } while (0)

HELPER void sleep_us(long us) {
    double start = clock_seconds(CLOCK_MONOTONIC);
    CHECK(nanosleep(&(struct timespec){us / 1000000, us % 1000000 * 1000}, NULL) == 0);
    CHECK(clock_seconds(CLOCK_MONOTONIC) - start >= (double)us / 1e6);
}

HELPER pthread_t start(void *(*routine)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, routine, NULL) == 0);
    return thread;
}

/* The other side of main's waits. It keeps main waiting for one step at each. */
KEEP static void *partner(void *unused) {
    printf("partner %ld\n", syscall(SYS_gettid));
    int file = open("data", O_RDWR);
    pthread_mutex_lock(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    flock(file, LOCK_EX);
    pthread_barrier_wait(&barrier);
    sleep_us(STEP_MS * 1000);
    pthread_mutex_unlock(&mutex);
    sleep_us(STEP_MS * 1000);
    pthread_rwlock_unlock(&rwlock);
    sleep_us(STEP_MS * 1000);
    close(file);
    sleep_us(STEP_MS * 1000);
    pthread_mutex_lock(&mutex);
    pthread_cond_signal(&condition);
    pthread_mutex_unlock(&mutex);
    sleep_us(STEP_MS * 1000);
    CHECK(write(ends[1], "line\n", 5) == 5);
    sleep_us(STEP_MS * 1000);
    pthread_barrier_wait(&barrier);
    sleep_us(STEP_MS * 1000);
    for (size_t left = sizeof block; left > 0;) left -= (size_t)read(ends[0], block, left);
    sleep_us(STEP_MS * 1000);
    return unused;
}

KEEP static void on_mutex(void) { REPORTED(CHECK(pthread_mutex_lock(&mutex) == 0)); }
KEEP static void on_rwlock(void) { REPORTED(CHECK(pthread_rwlock_rdlock(&rwlock) == 0)); }
KEEP static void on_file_lock(int file) { REPORTED(CHECK(flock(file, LOCK_EX) == 0)); }
KEEP static void on_condition(void) { REPORTED(CHECK(pthread_cond_wait(&condition, &mutex) == 0)); }
KEEP static void on_stdio(FILE *stream) { REPORTED(CHECK(fgets(block, 10, stream))); }
KEEP static void on_barrier(void) { REPORTED(pthread_barrier_wait(&barrier)); }
KEEP static void on_full_pipe(void) { REPORTED(CHECK(write(ends[1], block, sizeof block) == sizeof block)); }
KEEP static void on_join(pthread_t thread) { REPORTED(CHECK(pthread_join(thread, NULL) == 0)); }

KEEP static void on_socket(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    CHECK(connect(client, (struct sockaddr *)&address, size) == 0);
    printf("port %d\n", ntohs(address.sin_port));
    REPORTED(CHECK(poll(&(struct pollfd){client, POLLIN, 0}, 1, STEP_MS) == 0));
}

KEEP static void on_raw_call(void) {
    struct epoll_event event;
    int epoll = epoll_create1(0);
    REPORTED(CHECK(syscall(SYS_epoll_wait, epoll, &event, 1, STEP_MS) == 0));
}

KEEP static pid_t start_child(void) {
    pid_t child = fork();
    if (child) return child;
    sleep_us(STEP_MS * 1000);
    _exit(0);
}

KEEP static void on_child(pid_t child) { REPORTED(CHECK(waitpid(child, NULL, 0) == child)); }

KEEP static void each_kind(void) {
    int file = open("data", O_RDWR | O_CREAT, 0600);
    CHECK(pipe(ends) == 0 && pthread_barrier_init(&barrier, NULL, 2) == 0);
    pthread_t thread = start(partner);
    pthread_barrier_wait(&barrier);
    on_mutex();
    on_rwlock();
    on_file_lock(file);
    on_condition();
    pthread_mutex_unlock(&mutex);
    on_stdio(fdopen(ends[0], "r"));
    on_barrier();
    on_full_pipe();
    on_join(thread);
    on_socket();
    on_raw_call();
    on_child(start_child());
}

#define SLEEPER(name, us)                                      \
    static double name##_waited;                               \
    KEEP static void name(void) { TIMED(name##_waited, sleep_us(us)); }
#define PRINT(name) printf(#name " %f\n", name##_waited)

SLEEPER(tiny, 50)
SLEEPER(small, 500)
SLEEPER(medium, 5000)
SLEEPER(large, 1000000)

static double on_disk_waited;
KEEP static void on_disk(int file) {
    CHECK(write(file, block, 4096) == 4096);
    TIMED(on_disk_waited, CHECK(fsync(file) == 0));
}

/* Waits from 50 µs to a second: one length after the other, or all mixed with CPU time. */
KEEP static void each_length(int is_mixed, int rounds) {
    if (is_mixed) {
        for (int round = 0; round < rounds; round++) {
            for (int i = 0; i < 40; i++) tiny();
            LOOP(2000000);
            for (int i = 0; i < 8; i++) small();
            medium();
        }
    } else {
        while (tiny_waited < 1) tiny();
        while (small_waited < 1) small();
        while (medium_waited < 1) medium();
        large();
        PRINT(large);
    }
    PRINT(tiny), PRINT(small), PRINT(medium);
}

/* How often the threads of our parent have gone to sleep, which its watcher does after each round. */
KEEP static long watchers_rounds(void) {
    char text[200];
    long rounds = 0, sleeps;
    glob_t threads;
    sprintf(text, "/proc/%d/task/*/status", getppid());
    CHECK(glob(text, 0, NULL, &threads) == 0);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        FILE *status = fopen(threads.gl_pathv[i], "r");
        int is_watcher = status && fgets(text, sizeof text, status) && strstr(text, "watcher");
        while (is_watcher && fgets(text, sizeof text, status))
            if (sscanf(text, "voluntary_ctxt_switches: %ld", &sleeps) == 1) rounds = sleeps;
        if (status) fclose(status);
    }
    globfree(&threads);
    return rounds;
}

/* Repeats a wait until the watcher must have seen it, however little of a CPU that gets. */
#define UNTIL_SEEN(wait)                                  \
    do {                                                  \
        long enough_ = watchers_rounds() + 20;            \
        do wait;                                          \
        while (watchers_rounds() < enough_);              \
    } while (0)

/* Frames that are hard to get past without the frame pointer. */
#define NAP() UNTIL_SEEN(sleep_us(120000))
KEEP static void leave_return_addresses(int depth) {
    if (depth) leave_return_addresses(depth - 1);
    NOTHING();
}
KEEP static void with_alloca(size_t bytes) {
    leave_return_addresses(20);
    __asm__ volatile("" ::"r"(alloca(bytes)) : "memory");
    NAP();
}
KEEP static void with_alignment(void) {
    _Alignas(256) char aligned[300];
    __asm__ volatile("" ::"r"(aligned) : "memory");
    NAP();
}
KEEP static void with_large_frame(void) {
    char bytes[100000];
    __asm__ volatile("" ::"r"(bytes) : "memory");
    NAP();
}
KEEP static void with_recursion(int depth) {
    if (depth) with_recursion(depth - 1); else NAP();
    NOTHING();
}
KEEP static void in_handler(int signal) {
    (void)signal;
    NAP();
}

/* Two sleeps with no unwind rules. Only the first one's code tells how large its frame is. */
void without_rules(const struct timespec *time);
void unfathomable(const struct timespec *time);
__asm__(".text; .type without_rules, @function; without_rules:"
        "push $0; xor %esi, %esi; mov $35, %eax; syscall; pop %rax; ret;"
        ".size without_rules, . - without_rules;"
        ".type unfathomable, @function; unfathomable:"
        "mov %rsp, %rdx; push $0; xor %esi, %esi; mov $35, %eax; syscall; mov %rdx, %rsp; ret;"
        ".size unfathomable, . - unfathomable");

KEEP static void each_frame(void) {
    void (*volatile through_pointer)(size_t) = with_alloca;
    with_alloca(3000);
    through_pointer(5000);
    with_alignment();
    with_large_frame();
    with_recursion(400);
    stack_t stack = {.ss_sp = block, .ss_size = sizeof block};
    struct sigaction action = {.sa_handler = in_handler, .sa_flags = SA_ONSTACK};
    CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR2, &action, NULL) == 0);
    raise(SIGUSR2);
    UNTIL_SEEN(without_rules(&(struct timespec){0, 120000000}));
    UNTIL_SEEN(unfathomable(&(struct timespec){0, 120000000}));
    NOTHING();
}

/* Only the kind of file tells this wait from one for a pipe. On a quick disk, most looks find the
 * thread running, so it goes on until it has been blocked for a second. */
KEEP static void on_uncached(int file) {
    double waited = 0;
    for (int i = 0; i < 100000 && waited < 1; i++)
        TIMED(waited, CHECK(write(file, block, 4096) == 4096));
}

/* With -DPLUGIN=name, this file is a library whose `plugin` waits in a function of that name. */
#ifdef PLUGIN
KEEP static void PLUGIN(void) { REPORTED(sleep_us(STEP_MS * 1000)); }
void plugin(void) {
    PLUGIN();
    NOTHING();
}
#endif

KEEP static void call_plugin(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    ((void (*)(void))dlsym(library, "plugin"))();
    dlclose(library);
}

KEEP static void *in_new_thread(void *unused) {
    REPORTED(sleep_us(STEP_MS * 1000));
    return unused;
}

KEEP static void after_exec(void) { REPORTED(sleep_us(STEP_MS * 1000)); }

KEEP static void *idle_worker(void *unused) {
    pthread_mutex_lock(&mutex);
    for (;;) pthread_cond_wait(&condition, &mutex);
    return unused;
}

KEEP static void slow_step(long us) {
    sleep_us(us);
    NOTHING();
}

KEEP static void *serve_request(void *unused) {
    sleep_us(10000);
    return unused;
}

KEEP static void *spin(void *unused) {
    SPIN(100);
    return unused;
}

/* The thread that calls exec takes over the first thread's id, and keeps its own clocks. */
KEEP static void *spin_then_exec(void *arguments) {
    char **argv = arguments;
    for (int ms = atoi(argv[3]); ms > 0; ms -= 100) spin(NULL);
    sleep_us(20000);
    execl(argv[0], argv[0], "in_turns", NULL);
    return NULL;
}

KEEP static void spin_and_sleep(void) {
    double waited = 0;
    for (int i = 0; i < 4; i++) {
        spin(NULL);
        TIMED(waited, sleep_us(100000));
    }
    printf("%s %f\n", __func__, waited);
}

/* Timed waits that a stop interrupts, after which the kernel restarts them under another name. */
static const struct timespec an_hour = {3600, 0};
KEEP static void *in_poll(void *unused) {
    poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 3600000);
    return unused;
}
KEEP static void *in_large_poll(void *unused) {
    static struct pollfd none[9];
    for (int i = 0; i < 9; i++) none[i].fd = -1;
    poll(none, 9, 3600000);
    return unused;
}
KEEP static void *in_sleep(void *unused) {
    nanosleep(&an_hour, NULL);
    return unused;
}
KEEP static void *in_old_sleep(void *unused) {
    syscall(SYS_nanosleep, &an_hour, 0L, 0L, 0L);
    return unused;
}
KEEP static void *in_timed_lock(void *unused) {
    pthread_mutex_timedlock(&mutex, &(struct timespec){time(NULL) + 3600, 0});
    return unused;
}

KEEP static void each_restart(void) {
    CHECK(pipe(ends) == 0 && pthread_mutex_lock(&mutex) == 0);
    start(in_poll), start(in_large_poll), start(in_sleep), start(in_old_sleep), start(in_timed_lock);
    sleep_us(50000);
    CHECK(system("kill -STOP $PPID; sleep 0.01; kill -CONT $PPID") == 0);
    /* The threads are quiet by now, and take turns. */
    for (int i = 0; i < 3; i++) NAP();
}

/* Makes the runtime wait at the end, under RGMON_MERGE, for a lock that a child holds. */
KEEP static void hold_up_runtime(void) {
    int file = open(".rgmon-rgmon.pb.lock", O_RDWR | O_CREAT, 0600);
    CHECK(flock(file, LOCK_EX) == 0);
    if (fork() == 0) sleep_us(800000), raise(SIGKILL);
    close(file);
}

KEEP void *long_nap(void *unused) { return usleep(800000), unused; }

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (MODE("kinds")) each_kind();
    if (MODE("lengths")) each_length(0, 0);
    if (MODE("mixed")) each_length(1, atoi(argv[2]));
    if (MODE("frames")) each_frame();
    if (MODE("restarts")) each_restart();
    if (MODE("hold_up")) hold_up_runtime();
    if (MODE("disk")) {
        int file = open("data", O_RDWR | O_CREAT, 0600);
        for (int i = 0; i < 20000 && on_disk_waited < 1; i++) on_disk(file);
        PRINT(on_disk);
    }
    if (MODE("changes")) {
        pthread_join(start(in_new_thread), NULL);
        call_plugin(argv[2]);
        call_plugin(argv[3]);
        if (fork() == 0) execl(argv[0], argv[0], "execed", NULL);
        wait(NULL);
    }
    if (MODE("execed")) after_exec();
    /* exec_in_thread FIRST OTHER: the milliseconds for which each thread spins before the exec. */
    if (MODE("exec_in_thread")) {
        for (int ms = atoi(argv[2]); ms > 0; ms -= 100) spin(NULL);
        pthread_join(start_thread(spin_then_exec, argv), NULL);
    }
    if (MODE("in_turns")) spin_and_sleep();
    /* pool WORKERS STEPS MICROSECONDS: idle workers, beside a main thread that sleeps. */
    if (MODE("pool")) {
        for (int i = atoi(argv[2]); i > 0; i--) start(idle_worker);
        puts("ready");
        for (int i = atoi(argv[3]); i > 0; i--) slow_step(atol(argv[4]));
    }
    /* Threads that end while they are being looked at. */
    for (int round = 0; MODE("churn") && round < 100; round++) {
        pthread_t threads[4];
        for (int i = 0; i < 4; i++) threads[i] = start(serve_request);
        for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    }
    /* Threads that share one CPU, and never wait. */
    if (MODE("many")) {
        static pthread_t threads[600];
        for (int i = 0; i < 600; i++) threads[i] = start_thread(long_nap, NULL);
        for (int i = 0; i < 600; i++) pthread_join(threads[i], NULL);
        usleep(500000);
    }
    if (MODE("crowded")) {
        cpu_set_t one = {0};
        CPU_SET(sched_getcpu(), &one);
        CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
        for (int i = 0; i < 4; i++) start(spin);
        spin(NULL);
    }
    if (MODE("spin")) for (int ms = argc > 2 ? atoi(argv[2]) : 100; ms > 0; ms -= 100) spin(NULL);
    if (MODE("spin_beside_helper")) {
        start(idle_worker);
        puts("ready");
        for (;;) spin(NULL);
    }
    if (MODE("uncached")) on_uncached(open("data", O_RDWR | O_CREAT | O_SYNC, 0600));
    if (MODE("undumpable")) {
        CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
        spin(NULL);
        slow_step(STEP_MS * 1000);
    }
    return 0;
}
