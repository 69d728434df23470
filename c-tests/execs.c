/* execs FUNCTION PROGRAM [SETUP]: makes 1 call of `first`, then executes `PROGRAM show a "b c"`
 * through that function. If it fails: prints errno, and gives `second` 1 call and 0.2 s.
 * execs show ...: prints all that a new program inherits, and gives `second` 1 call and 0.05 s. */
#include "common.h"
#include <sys/time.h>

KEEP void first(void) { SPIN(20); }
KEEP void second(int ms) { SPIN(ms); }

static void show(char **arguments) {
    struct itimerval timer;
    struct sigaction action;
    sigset_t blocked, pending;
    while (*++arguments) SAY("argument %s", *arguments);
    SAY("variable %s", getenv("PASSED") ? getenv("PASSED") : "unset");
    getitimer(ITIMER_PROF, &timer);
    SAY("timer %ld", timer.it_interval.tv_usec);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    sigpending(&pending);
    for (int signal = 1; signal < 32; signal++) {
        sigaction(signal, NULL, &action);
        if (action.sa_handler == SIG_IGN) SAY("ignored %d", signal);
        if (sigismember(&blocked, signal)) SAY("blocked %d", signal);
        if (sigismember(&pending, signal)) SAY("pending %d", signal);
    }
    for (int descriptor = 3; descriptor < 2000; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) SAY("open %d", descriptor);
    second(50);
}

static void *execute(void *command_line) {
    char **argv = command_line, *path = argv[2];
    char *arguments[] = {path, "show", "a", "b c", NULL}, *variables[] = {"PASSED=explicitly", NULL};
    const int argc = 3;
    if (MODE("execl")) execl(path, path, "show", "a", "b c", NULL);
    if (MODE("execlp")) execlp(path, path, "show", "a", "b c", NULL);
    if (MODE("execle")) execle(path, path, "show", "a", "b c", NULL, variables);
    if (MODE("execv")) execv(path, arguments);
    if (MODE("execvp")) execvp(path, arguments);
    if (MODE("execve")) execve(path, arguments, variables);
    if (MODE("execvpe")) execvpe(path, arguments, variables);
    if (MODE("execveat")) execveat(AT_FDCWD, path, arguments, variables, 0);
    if (MODE("fexecve")) fexecve(open(path, O_RDONLY | O_CLOEXEC), arguments, variables);
    SAY("errno %d", errno);
    return NULL;
}

int main(int argc, char **argv) {
    if (MODE("show")) return show(argv), 0;
    const char *setup = argc > 3 ? argv[3] : "";
    sigset_t all;
    sigfillset(&all);
    if (strcmp(setup, "block") == 0) sigprocmask(SIG_BLOCK, &all, NULL);
    if (strcmp(setup, "ignore") == 0)
        signal(SIGPROF, SIG_IGN), signal(SIGUSR1, SIG_IGN), signal(SIGTERM, SIG_IGN);
    first();
    if (strcmp(setup, "dump") == 0) raise(SIGUSR1);
    if (strcmp(setup, "fork") == 0) {
        pid_t child = fork();
        if (child > 0) return wait_status(child) != 0;
        first();
    }
    if (strcmp(setup, "thread") == 0) pthread_join(start_thread(execute, argv), NULL);
    else execute(argv);
    second(200);
    return 0;
}
