/* Processes that write several files each, or that wait unequally. */
#include "common.h"

#include <sys/stat.h>

#include "rgmon.h"

KEEP void work(void) { SPIN(10); }

KEEP void nap(int ms) { usleep(ms * 1000); }

/* The next files go to a new folder, as PostgreSQL's do. */
HELPER void move_to(const char *folder) { CHECK(mkdir(folder, 0700) == 0 && chdir(folder) == 0); }

int main(int argc, char **argv) {
    work();
    if (MODE("dump") || MODE("reset")) {
        CHECK(rgmon_dump() == 0);
        if (MODE("reset")) CHECK(rgmon_reset() == 0);
        work();
        work();
        move_to("later");
    }
    if (MODE("exec")) {
        execl(argv[0], argv[0], "last", (char *)NULL);
        return 98;
    }
    if (MODE("workers")) {
        for (int worker = 1; worker <= 3; worker++) {
            pid_t child = fork();
            if (child == 0) {
                SAY("worker%d %d", worker, getpid());
                for (int call = 0; call < worker; call++) work();
                nap(worker == 2 ? 600 : 100);
                return 0;
            }
        }
        while (wait(NULL) > 0) {}
    }
    if (MODE("serve")) {
        SAY("ready");
        for (int byte; (byte = getchar()) != EOF;) {
            work();
            SAY("done");
        }
    }
    return 0;
}
