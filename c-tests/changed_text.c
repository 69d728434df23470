/* changed_text HOW WHEN: changes its own code by a call other than mprotect. `hot` gets 100000 calls
 * in this process while profiling runs, beside those of WHEN.
 *
 * HOW is one of:
 * pkey, syscall, raw   makes it execute-only: by pkey_mprotect, by syscall(), or past libc
 * mremap, memfd, shm   moves it to shared memory. A child runs it first, and then this process.
 * private              moves it to a private copy, as for huge pages, which must stay as it is
 * breakpoint           sets one inside the prologue of a hot function, past libc
 * WHEN is `cold`, `hot` (after 100000 calls) or `paused` (after as many during a pause). */
#include "common.h"
#include <stdint.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

enum { CALLS = 100000, PAGE = 4096, READ_AND_RUN = PROT_READ | PROT_EXEC };

KEEP void hot(void) { NOTHING(); }
KEEP UNCOUNTED static void call_hot(int calls) { while (calls-- > 0) hot(); }

UNCOUNTED static long raw_mprotect(void *start, size_t size, long access) {
    long result = SYS_mprotect;
    __asm__ volatile("syscall" : "+a"(result) : "D"(start), "S"(size), "d"(access) : "rcx", "r11", "memory");
    return result;
}

UNCOUNTED static void replace(const char *how, char *text, size_t size) {
    if (strcmp(how, "memfd") == 0) {
        int file = (int)syscall(SYS_memfd_create, "text", 0);
        CHECK(write(file, text, size) == (ssize_t)size);
        CHECK(mmap(text, size, READ_AND_RUN, MAP_SHARED | MAP_FIXED, file, 0) == text);
    } else if (strcmp(how, "shm") == 0) {
        int id = shmget(IPC_PRIVATE, size, 0700);
        char *copy = shmat(id, NULL, 0);
        CHECK(copy != MAP_FAILED && shmctl(id, IPC_RMID, NULL) == 0);
        memcpy(copy, text, size);
        CHECK(shmat(id, text, SHM_REMAP | 0100000 /* SHM_EXEC */) == text);
        CHECK(raw_mprotect(text, size, READ_AND_RUN) == 0);
    } else {
        int sharing = strcmp(how, "private") == 0 ? MAP_PRIVATE : MAP_SHARED;
        char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
        CHECK(mprotect(memcpy(copy, text, size), size, READ_AND_RUN) == 0);
        CHECK(mremap(copy, size, size, MREMAP_FIXED | MREMAP_MAYMOVE, text) == text);
    }
}

static volatile int hits;

/* Does the work of the `push %rbx` that is under the breakpoint. */
UNCOUNTED static void on_breakpoint(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    (void)number, (void)info;
    registers[REG_RSP] -= 8;
    *(greg_t *)registers[REG_RSP] = registers[REG_RBX];
    hits++;
}

KEEP void saves_rbx(void) { __asm__ volatile("" ::: "rbx"); }
KEEP UNCOUNTED static void call_it(int calls) { while (calls-- > 0) saves_rbx(); }

UNCOUNTED static void set_breakpoint(void) {
    struct sigaction action = {.sa_sigaction = on_breakpoint, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
    call_it(CALLS);
    char *push = memchr((char *)saves_rbx + 4, 0x53, 8);
    void *page = (void *)((uintptr_t)push & -(uintptr_t)PAGE);
    CHECK(push && raw_mprotect(page, PAGE, READ_AND_RUN | PROT_WRITE) == 0);
    *(volatile char *)push = '\xcc';
    SPIN(100);
    call_it(1000);
    SAY("hits %d", hits);
}

UNCOUNTED int main(int argc, char **argv) {
    extern char _init[], etext[];
    char *volatile text = (char *)((uintptr_t)_init & -(uintptr_t)PAGE);
    size_t size = (size_t)(etext - text + PAGE - 1) & -(size_t)PAGE;
    if (MODE("breakpoint")) return set_breakpoint(), 0;
    int is_paused = strcmp(argv[2], "paused") == 0;
    if (is_paused) moncontrol(0);
    if (strcmp(argv[2], "cold") != 0) call_hot(CALLS);

    char *before = memcpy(malloc(size), text, size);
    if (MODE("pkey")) {
        CHECK(pkey_mprotect(text, size, PROT_EXEC, -1) == 0);
    } else if (MODE("syscall")) {
        CHECK(syscall(SYS_mprotect, text, size, PROT_EXEC) == 0);
    } else if (MODE("raw")) {
        CHECK(raw_mprotect(text, size, PROT_EXEC) == 0);
    } else {
        replace(argv[1], text, size);
    }
    if (is_paused) moncontrol(1);
    if (MODE("mremap") || MODE("memfd") || MODE("shm")) {
        int status;
        if (fork() == 0) call_hot(CALLS), raise(SIGKILL);
        CHECK(wait(&status) > 0 && WTERMSIG(status) == SIGKILL);
    }
    call_hot(CALLS);
    if (MODE("private") && strcmp(argv[2], "cold") == 0) CHECK(memcmp(before, text, size) == 0);
    return 0;
}
