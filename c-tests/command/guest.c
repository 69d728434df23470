/* Ways to start, end and go on that `rgmon run` has to pass on or notice. */
#include "common.h"

#include <grp.h>

#include "rgmon.h"

KEEP void work(void) { SPIN(30); }

static void leave(int signal) { _exit(signal); }

static void *work_in_thread(void *unused) {
    CHECK(pthread_setname_np(pthread_self(), "helper") == 0);
    SPIN(150);
    return unused;
}

int main(int argc, char **argv) {
    work();
    if (MODE("abort")) abort();
    if (MODE("kill")) raise(SIGKILL);
    if (MODE("sleep")) usleep(400000);
    if (MODE("thread")) CHECK(pthread_join(start_thread(work_in_thread, NULL), NULL) == 0);
    if (MODE("wait")) {
        signal(SIGTERM, leave);
        SAY("ready");
        await_line();
    }
    if (MODE("fork")) {
        pid_t child = fork();
        work();
        if (child) CHECK(wait_status(child) == 0);
    }
    if (MODE("daemon") && fork() == 0) {
        SAY("daemon %d", getpid());
        await_line();
    }
    if (MODE("region")) {
        rgmon_region_begin("late");
        work();
        work();
        rgmon_region_end("late");
    }
    if (MODE("nobody")) {
        CHECK(setgroups(0, NULL) == 0 && setgid(65534) == 0 && setuid(65534) == 0);
        execl(argv[0], argv[0], (char *)NULL);
        return 98;
    }
    return 0;
}
