/* wrapped_calls PLACE PLUG_IN NAME...: calls each named function in a child of its own, which is
 * forked while another thread rests inside the loader. It prints those that do not come back.
 * plain    from ordinary code
 * handler  from a signal handler, if the function is allowed there
 * vfork    likewise from a vfork child, which must leave its parent's signals as they were
 * early    as plain, but before the runtime's constructor */
#include "common.h"
#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <setjmp.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

typedef long function(long, long, long, long, long, long);
/* Some take a pointer to a structure that is all zeros, or fill one in. */
static long zeros[128], room[128];
static char stack[1 << 16] __attribute__((aligned(4096)));
static char *arguments[] = {"true", NULL};
static sigset_t pending;
static sigjmp_buf target;
static int resting[2];

static void handle(int signal) { (void)signal; }
static int leave(void *unused) { return unused != NULL; }
static void *idle(void *unused) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    for (;;) pause();
    return unused;
}

enum { ORDINARY, SAFE };
struct call {
    const char *names;
    int is_safe;
    long arguments[6];
};

/* Most calls fail at once, but only after they have passed the wrapper. */
static struct call call_of(const char *name, void *library) {
#define P(pointer) ((long)(pointer))
    static const char path[] = "/bin/true";
    static struct sigaction action = {.sa_handler = handle};
    static struct itimerval timer = {.it_value = {100, 0}};
    static stack_t signal_stack = {.ss_sp = stack, .ss_size = sizeof stack};
    static struct sigevent event = {.sigev_notify = SIGEV_THREAD};
    const struct call calls[] = {
        {"mcount _mcount __fentry__ __gmon_start__ rgmon_dump rgmon_reset _exit _Exit", SAFE, {0}},
        {"monstartup __monstartup _mcleanup write_profiling __write_profiling", ORDINARY, {0}},
        {"moncontrol daemon", ORDINARY, {1, 1}},
        {"_Fork", ORDINARY, {0}},
        {"rgmon_region_begin rgmon_region_end", ORDINARY, {P("region")}},
        {"execl execle execlp", SAFE, {P(path), P("true"), 0, P(zeros)}},
        {"execv execve execvp execvpe", SAFE, {P(path), P(arguments), P(zeros)}},
        {"execveat", SAFE, {AT_FDCWD, P(path), P(arguments), P(zeros)}},
        {"fexecve", SAFE, {resting[0], P(arguments), P(zeros)}},
        {"clone", ORDINARY, {P(leave), P(stack + sizeof stack), SIGCHLD}},
        {"syscall", SAFE, {SYS_rt_sigprocmask, SIG_BLOCK, P(&pending), 0, 8}},
        {"dlclose", ORDINARY, {P(library)}},
        {"mprotect pkey_mprotect", SAFE, {P(stack), 4096, PROT_READ | PROT_WRITE, -1}},
        {"prctl", SAFE, {PR_SET_SECCOMP, -1}},
        {"mlockall", SAFE, {0}},
        {"pthread_create", ORDINARY, {P(room), 0, P(idle)}},
        {"thrd_create", ORDINARY, {P(room), P(idle)}},
        {"pthread_cancel", ORDINARY, {0}},
        {"getitimer", SAFE, {ITIMER_PROF, P(room)}},
        {"setitimer", SAFE, {ITIMER_PROF, P(&timer)}},
        {"timer_create", ORDINARY, {CLOCK_MONOTONIC, P(&event), P(room)}},
        {"sigqueue", SAFE, {getpid(), 0}},
        {"sigaction", SAFE, {SIGHUP, P(&action)}},
        {"signal bsd_signal ssignal sysv_signal __sysv_signal sigset", SAFE, {SIGHUP, P(handle)}},
        {"sigignore siginterrupt sighold sigrelse", SAFE, {SIGHUP, 1}},
        {"sigaltstack", SAFE, {P(&signal_stack)}},
        {"__longjmp_chk", ORDINARY, {P(target), 1}},
        {"sigprocmask pthread_sigmask", SAFE, {SIG_SETMASK, P(&pending)}},
        {"sigsuspend", ORDINARY, {P(zeros)}},
        {"sigwait sigwaitinfo", ORDINARY, {P(&pending), P(room)}},
        {"sigtimedwait", SAFE, {P(&pending), P(room), P(zeros)}},
        {"signalfd", SAFE, {-1, P(&pending)}},
        {"ppoll __ppoll_chk", SAFE, {0, 0, P(zeros), P(&pending)}},
        {"pselect", SAFE, {0, 0, 0, 0, P(zeros), P(&pending)}},
        {"epoll_pwait epoll_pwait2", SAFE, {-1, P(room), 1, 0, P(&pending)}},
        {"posix_spawn posix_spawnp", ORDINARY, {P(room), P(path), 0, 0, P(arguments), P(zeros)}},
        {"system popen", ORDINARY, {P("true"), P("r")}},
        {"aio_read aio_read64 aio_write aio_write64", ORDINARY, {P(room)}},
        {"aio_fsync aio_fsync64", ORDINARY, {O_SYNC, P(room)}},
        {"lio_listio lio_listio64 getaddrinfo_a", ORDINARY, {0, P(zeros)}},
        {"mq_notify", ORDINARY, {-1}},
    };
    size_t length = strlen(name);
    for (size_t index = 0; index < sizeof calls / sizeof *calls; index++)
        for (const char *word = calls[index].names; *word; word += strspn(word, " ")) {
            if (strcspn(word, " ") == length && strncmp(word, name, length) == 0) return calls[index];
            word += strcspn(word, " ");
        }
    SAY("%s has no call in %s", name, __FILE__);
    _exit(0);
}

static function *chosen;
static struct call call;

KEEP static void make_call(int unused) {
    const long *a = call.arguments;
    (void)unused;
    chosen(a[0], a[1], a[2], a[3], a[4], a[5]);
    NOTHING();
}

KEEP static void call_after_vfork(void) {
    pid_t child = vfork();
    if (child == 0) alarm(20), make_call(0), _exit(0);
    CHECK(wait_status(child) == 0);
    struct sigaction action;
    stack_t signal_stack;
    CHECK(sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    CHECK(sigaltstack(NULL, &signal_stack) == 0 && signal_stack.ss_size == 0);
}

static void in_child(const char *place, void *library, const char *name) {
    alarm(20);
    call = call_of(name, library);
    /* An executable with -pg has a __gmon_start__ of its own. */
    CHECK((chosen = (function *)dlsym(RTLD_NEXT, name)));
    if (strcmp(name, "pthread_cancel") == 0) call.arguments[0] = (long)start_thread(idle, NULL);
    signal(SIGUSR2, handle);
    sigaddset(&pending, SIGUSR2);
    sigprocmask(SIG_BLOCK, &pending, NULL);
    raise(SIGUSR2);
    if (strcmp(place, "handler") == 0) {
        if (call.is_safe) signal(SIGWINCH, make_call), raise(SIGWINCH);
    } else if (strcmp(place, "vfork") == 0) {
        if (call.is_safe) call_after_vfork();
    } else if (!sigsetjmp(target, 1)) {
        make_call(0);
    }
    _exit(0);
}

static int rest(struct dl_phdr_info *module, size_t size, void *unused) {
    CHECK(module && size && write(resting[1], "", 1) == 1);
    return idle(unused) != NULL;
}

static void *enter_loader(void *unused) {
    dl_iterate_phdr(rest, unused);
    return unused;
}

static void call_all(int argc, char **argv) {
    /* pthread_cancel would load this itself. */
    dlopen("libgcc_s.so.1", RTLD_NOW);
    /* An old glibc has getaddrinfo_a here, and it comes after the runtime has started. */
    dlopen("libanl.so.1", RTLD_NOW);
    void *library = dlopen(NULL, RTLD_NOW);
    CHECK(dlopen(argv[2], RTLD_NOW) && pipe(resting) == 0);
    start_thread(enter_loader, NULL);
    CHECK(read(resting[0], room, 1) == 1);
    pid_t children[argc];
    for (int i = 3; i < argc; i++)
        if ((children[i] = fork()) == 0) in_child(argv[1], library, argv[i]);
    for (int i = 3; i < argc; i++) {
        int status = wait_status(children[i]);
        if (status != 0) SAY("%s ended with status %#x", argv[i], status);
    }
    _exit(0);
}

UNCOUNTED static void call_early(int argc, char **argv) {
    if (MODE("early")) call_all(argc, argv);
}
__attribute__((used, section(".preinit_array"))) static void (*const early)(int, char **) = call_early;

int main(int argc, char **argv) { call_all(argc, argv); }
