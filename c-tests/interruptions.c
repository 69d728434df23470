/* Prints how often poll() failed with EINTR while 0.4 s of CPU time were used: by another thread
 * (`open`), by one that blocks all signals (`masked`), or by the polling thread (`busy`). */
#include "common.h"
#include <poll.h>

static _Atomic int started, finished, may_end;

KEEP void *work(void *mask) {
    if (mask) pthread_sigmask(SIG_BLOCK, mask, NULL);
    started = 1;
    SPIN(400);
    finished = 1;
    /* libc blocks signals while a thread starts and ends, so neither is part of the count. */
    while (!may_end) usleep(1000);
    return NULL;
}

int main(int argc, char **argv) {
    long interruptions = 0;
    sigset_t all;
    sigfillset(&all);
    if (MODE("busy")) {
        while (thread_cpu_ms() < 400)
            for (int i = 0; i < 20000; i++) interruptions += poll(NULL, 0, 0) < 0;
    } else {
        pthread_t thread = start_thread(work, MODE("masked") ? &all : NULL);
        while (!started) usleep(1000);
        while (!finished) interruptions += poll(NULL, 0, 50) < 0;
        may_end = 1;
        pthread_join(thread, NULL);
    }
    SAY("interruptions %ld", interruptions);
    return 0;
}
