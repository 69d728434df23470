/* before: 2 calls and 0.1 s, in the first process. Then it makes a process in the way named.
 * in_child: 5 calls and 0.2 s. after: 1 call and 0.1 s, in the first process if that goes on. */
#include "common.h"
#include <spawn.h>
#include <sys/time.h>

KEEP void before(void) { SPIN(50); }
KEEP void in_child(void) { SPIN(40); }
KEEP void after(void) { SPIN(100); }
KEEP void noise(void) { NOTHING(); }

static _Atomic int stop;
static _Atomic long noise_calls;

KEEP void *make_noise(void *unused) {
    while (!stop) noise(), noise_calls++;
    return unused;
}

KEEP void *be_child(void *unused) {
    for (int i = 0; i < 5; i++) in_child();
    SAY("child %d", getpid());
    exit(0);
    return unused;
}

HELPER void await(pid_t child) { CHECK(child > 0 && wait_status(child) == 0); }

KEEP void *fork_and_wait(void *unused) {
    pid_t child = fork();
    if (child == 0) be_child(NULL);
    await(child);
    return unused;
}

KEEP void on_signal(int signal) { (void)signal, fork_and_wait(NULL); }

/* Runs `true` in each way that shares or copies no profile. */
static void spawn_others(void) {
    char *arguments[] = {"true", NULL};
    pid_t child = vfork();
    if (child == 0) execv("/bin/true", arguments), _exit(1);
    await(child);
    child = vfork();
    if (child == 0) execv("/absent", arguments), _exit(0);
    await(child);
    CHECK(posix_spawnp(&child, "true", NULL, NULL, arguments, environ) == 0);
    await(child);
    CHECK(system("true") == 0);
    CHECK(pclose(popen("true", "r")) == 0);
}

int main(int argc, char **argv) {
    pid_t child;
    before();
    before();
    if (MODE("fork")) fork_and_wait(NULL);
    if (MODE("in_handler")) signal(SIGUSR2, on_signal), raise(SIGUSR2);
    if (MODE("in_thread")) pthread_join(start_thread(fork_and_wait, NULL), NULL);
    if (MODE("beside_thread")) {
        pthread_t thread = start_thread(make_noise, NULL);
        while (noise_calls == 0) usleep(100);
        fork_and_wait(NULL);
        stop = 1;
        pthread_join(thread, NULL);
        SAY("noise %ld", noise_calls);
    }
    if (MODE("child_thread")) {
        if ((child = fork()) == 0) pthread_join(start_thread(be_child, NULL), NULL);
        await(child);
    }
    if (MODE("_Fork")) {
        if ((child = _Fork()) == 0) be_child(NULL);
        await(child);
    }
    if (MODE("own_timer")) {
        /* PostgreSQL does this, since glibc leaves a child without a timer. */
        struct itimerval timer;
        CHECK(getitimer(ITIMER_PROF, &timer) == 0);
        if ((child = fork()) == 0) setitimer(ITIMER_PROF, &timer, NULL), be_child(NULL);
        await(child);
    }
    if (MODE("idle_child")) {
        if ((child = fork()) == 0) _exit(0);
        await(child);
    }
    if (MODE("spawn")) spawn_others();
    if (MODE("daemon")) {
        CHECK(daemon(0, 1) == 0);
        be_child(NULL);
    }
    if (MODE("double")) {
        if (fork() > 0) _exit(0);
        setsid();
        if (fork() > 0) _exit(0);
        CHECK(chdir("/") == 0);
        be_child(NULL);
    }
    if (MODE("child_last")) {
        int parent_alive[2];
        char byte;
        CHECK(pipe(parent_alive) == 0);
        if (fork() == 0) {
            close(parent_alive[1]);
            CHECK(read(parent_alive[0], &byte, 1) == 0);
            be_child(NULL);
        }
    }
    after();
    return 0;
}
