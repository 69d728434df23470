/* For links without -pthread or -ldl, which an old glibc needs for threads and dlsym. Gives work 3
 * calls and 0.15 s, under outer and main.
 * -DTHREAD       does that in a thread, and names no other function of the threads library
 * -DWRITE=NAME   then calls NAME, and is killed
 * -DLATE         leaves it all to the function `begin` of the library that argv[1] names */
#include "common.h"
#include <dlfcn.h>

static volatile int is_done;

KEEP void work(void) { SPIN(50); }

KEEP void *outer(void *unused) {
    for (int i = 0; i < 3; i++) work();
    is_done = 1;
    return unused;
}

KEEP void begin(void) {
#ifdef THREAD
    start_thread(outer, NULL);
    while (!is_done) usleep(10000);
#else
    outer(NULL);
#endif
}

int main(int argc, char **argv) {
    (void)argc, (void)argv;
#ifdef LATE
    ((void (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "begin"))();
#else
    begin();
#endif
#ifdef WRITE
    void WRITE(void);
    WRITE();
    raise(SIGKILL);
#endif
    return 0;
}
