/* A daemon for the commands that ask a running process.
 *
 * It takes on the habits that its arguments name, says "ready", and then obeys one order a line.
 * Between orders it is idle in read(). A request is one call of handle, which calls parse once and
 * reply twice. */
#include "common.h"

#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

enum { NOBODY = 65534, SERVING_THREADS = 2 };

static volatile sig_atomic_t signals_seen;

KEEP void parse(void) { NOTHING(); }
KEEP void reply(void) { NOTHING(); }

KEEP void handle(void) {
    parse();
    reply();
    reply();
}

KEEP void work(long requests) {
    while (requests-- > 0) handle();
}

KEEP void burn(long ms) { SPIN((double)ms); }

KEEP void crunch(void) { LOOP(2000000); }

/* Nearly all its time is in crunch, and nearly all its calls are requests. */
KEEP void *keep_busy(void *unused) {
    for (;;) {
        crunch();
        work(100);
        usleep(1000);
    }
    return unused;
}

/* Answers each number that a client sends with the next one. */
KEEP void *serve(void *listener) {
    int client = accept((int)(long)listener, NULL, NULL);
    CHECK(client >= 0);
    for (long number; read(client, &number, sizeof number) != 0;) {
        void *volatile memory = malloc(100);
        handle();
        free(memory);
        number++;
        CHECK(write(client, &number, sizeof number) == sizeof number);
    }
    return NULL;
}

static void start_serving(void) {
    struct sockaddr_un address = {AF_UNIX, "socket"};
    long listener = socket(AF_UNIX, SOCK_STREAM, 0);
    CHECK(bind((int)listener, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(listen((int)listener, SERVING_THREADS) == 0);
    for (int i = 0; i < SERVING_THREADS; i++) start_thread(serve, (void *)listener);
}

/* Makes a child let go of the output, and end with its parent. */
static void step_aside(void) {
    int null = open("/dev/null", O_WRONLY);
    CHECK(dup2(null, STDOUT_FILENO) >= 0 && dup2(null, STDERR_FILENO) >= 0);
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
}

/* Forks a chain of `depth` workers that each do the requests and then wait. Returns the last one. */
static pid_t start_workers(long requests, int depth) {
    int done[2];
    pid_t last;
    CHECK(pipe(done) == 0);
    if (fork() == 0) {
        step_aside();
        work(requests);
        last = depth > 1 ? start_workers(requests, depth - 1) : getpid();
        CHECK(write(done[1], &last, sizeof last) == sizeof last);
        for (;;) pause();
    }
    CHECK(read(done[0], &last, sizeof last) == sizeof last);
    close(done[0]);
    close(done[1]);
    return last;
}

/* A child that has no runtime unless that is preloaded, and that SIGPROF would end. */
static pid_t start_stranger(void) {
    pid_t child = fork();
    if (child == 0) {
        step_aside();
        execlp("sleep", "sleep", "600", (char *)NULL);
        _exit(99);
    }
    return child;
}

static void count_signal(int number) {
    (void)number;
    signals_seen++;
}

static void block_all(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
}

static void *obey(void *arguments) {
    char order[64];
    SAY("ready");
    while (fgets(order, sizeof order, stdin)) {
        long number, answer = 0;
        if (sscanf(order, "work %ld", &number) == 1) work(number);
        else if (sscanf(order, "burn %ld", &number) == 1) burn(number);
        else if (sscanf(order, "worker %ld", &number) == 1) answer = start_workers(number, 1);
        else if (sscanf(order, "two-deep %ld", &number) == 1) answer = start_workers(number, 2);
        else if (!strcmp(order, "stranger\n")) answer = start_stranger();
        else if (!strcmp(order, "signals\n")) answer = signals_seen;
        else if (!strcmp(order, "exec\n")) CHECK(execv("/proc/self/exe", arguments) == 0);
        else CHECK(!"a known order");
        SAY("%ld", answer);
    }
    CHECK(!ferror(stdin));
    exit(0);
}

static void become_nobody(void) {
    CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

static void hide_programs(void) {
    CHECK(unshare(CLONE_NEWNS) == 0);
    CHECK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    CHECK(mount("none", "../bin", "tmpfs", 0, NULL) == 0);
}

static void use_up_descriptors(void) {
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0);
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
#define HABIT(name) (strcmp(argv[i], name) == 0)
        if (HABIT("own-usr1")) signal(SIGUSR1, count_signal);
        else if (HABIT("own-prof")) signal(SIGPROF, count_signal);
        else if (HABIT("own-urg")) signal(SIGURG, count_signal);
        else if (HABIT("block-all")) block_all();
        else if (HABIT("own-stkflt")) signal(SIGSTKFLT, count_signal);
        else if (HABIT("block-everything")) set_raw_mask(~0UL);
        else if (HABIT("clearenv")) clearenv();
        else if (HABIT("nobody")) become_nobody();
        else if (HABIT("undumpable")) CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
        else if (HABIT("odd-name")) CHECK(prctl(PR_SET_NAME, "a) \033[2J\n\xff") == 0);
        else if (HABIT("mount-namespace")) hide_programs();
        else if (HABIT("network-namespace")) CHECK(unshare(CLONE_NEWNET) == 0);
        else if (HABIT("rootless")) CHECK(unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0);
        else if (HABIT("chroot")) CHECK(chroot("../tmp") == 0 && chdir("/") == 0);
        else if (HABIT("no-descriptors")) use_up_descriptors();
        else if (HABIT("finish")) _mcleanup();
        else if (HABIT("busy")) start_thread(keep_busy, NULL);
        else if (HABIT("serve")) start_serving();
        else if (HABIT("no-main-thread")) start_thread(obey, argv), pthread_exit(NULL);
        else CHECK(!"a known habit");
    }
    obey(argv);
}
