/* Calls into libc and libimported.so (imported.c) a known number of times. Build it with
 * -fno-builtin. Each mode checks that the calls still behave as they should.
 * calls     4 threads make 25,000 calls of strlen from `measure`; main makes 7 of imported_work,
 *           5 of snprintf and 2 of getuid
 * control   strlen: 10 calls that count, and others while paused or before a reset; 5 in the
 *           region `part`; 3 more in a child
 * jumps     setjmp, vfork, cancellation and a handler that unwinds, all through counted calls
 * plug_ins  opens, calls and closes the library in argv[2] 50 times, and then its neighbour */
#include "common.h"
#include <dlfcn.h>
#include <rgmon.h>
#include <setjmp.h>
#include <sys/time.h>
#include <unwind.h>

typedef double work_function(double, double, double, double, double, double, double, double);
work_function imported_work;
void *address_of_getuid(void);

KEEP void *measure(void *calls) {
    const char *volatile text = "four";
    for (long left = (long)calls; left > 0; left--) CHECK(strlen(text) == 4);
    return NULL;
}

static void calls(void) {
    pthread_t threads[4];
    char text[32];
    for (int index = 0; index < 4; index++) threads[index] = start_thread(measure, (void *)25000);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
    errno = 77;
    for (int round = 0; round < 7; round++) CHECK(imported_work(1, 2, 3, 4, 5, 6, 7, 8) == 204);
    CHECK(errno == 77);
    for (int round = 0; round < 5; round++) CHECK(snprintf(text, sizeof text, "%.1f %d", 1.5, round) == 5);
    getuid(), getuid();
    void *volatile own = (void *)getuid;
    CHECK(own == address_of_getuid() && own == dlsym(RTLD_DEFAULT, "getuid"));
}

static void control(void) {
    void (*set_running)(int) = (void (*)(int))dlsym(RTLD_DEFAULT, "moncontrol");
    measure((void *)1000);
    rgmon_reset();
    set_running(0), measure((void *)100000), set_running(1);
    measure((void *)5);
    rgmon_region_begin("part"), measure((void *)5), rgmon_region_end("part");
    pid_t child = fork();
    if (child == 0) measure((void *)3), exit(0);
    CHECK(wait_status(child) == 0);
}

static void *sleep_for_ever(void *unused) {
    for (;;) sleep(100);
    return unused;
}

static volatile int interruptions;

UNCOUNTED static _Unwind_Reason_Code count_frame(struct _Unwind_Context *frame, void *count) {
    return (void)frame, ++*(int *)count, _URC_NO_REASON;
}

/* Its own frame, the signal's, the interrupted one, and the callers down to the start of main. */
UNCOUNTED static void unwind_fully(int signal) {
    int frames = 0;
    _Unwind_Backtrace(count_frame, &frames);
    CHECK(signal == SIGALRM && frames >= 7);
    interruptions++;
}

KEEP static void jumps(void) {
    jmp_buf target;
    void *result;
    if (setjmp(target) == 0) longjmp(target, 1);
    pid_t child = vfork();
    if (child == 0) _exit(3);
    CHECK(wait_status(child) == 3 << 8);
    pthread_t thread = start_thread(sleep_for_ever, NULL);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
#ifdef __GLIBC__
    signal(SIGALRM, unwind_fully), raise(SIGALRM);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    while (interruptions < 1000) measure((void *)1000);
    signal(SIGALRM, SIG_IGN);
#else
    (void)unwind_fully;
#endif
}

static void plug_ins(const char *path) {
    for (int round = 0; round < 50; round++) {
        void *library = dlopen(path, round % 2 ? RTLD_NOW : RTLD_LAZY);
        CHECK(library && ((work_function *)dlsym(library, "imported_work"))(1, 0, 0, 0, 0, 0, 0, 0) == 1);
        if (round == 49) CHECK(((void *(*)(void))dlsym(library, "open_neighbour"))());
        dlclose(library);
    }
}

int main(int argc, char **argv) {
    if (MODE("calls")) calls();
    if (MODE("control")) control();
    if (MODE("jumps")) jumps();
    if (MODE("plug_ins")) plug_ins(argv[2]);
    return 0;
}
