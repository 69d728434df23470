/* Replaces `real` with `mock` for a while, as mocking libraries do, by writing a jump over its start.
 * `mock` gets 100000 calls, and `real` as many before and again after.
 *
 * The first argument says how the code is written:
 * mprotect, syscall   its page is made writable for good, through libc or past it
 * memory              through /proc/self/mem
 * The second says when that page is made writable:
 * early, late         before any call, or once `real` is hot
 * paused              once a pause has switched `real` off */
#include "common.h"
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { CALLS = 100000, PAGE = 4096, JUMP = 0xe9, JUMP_SIZE = 5 };

/* clang would otherwise know the result in the caller. */
static volatile int one = 1;

KEEP int real(void) { return one; }

KEEP int mock(void) {
    NOTHING();
    return 2;
}

KEEP UNCOUNTED static void expect(int result) {
    for (int i = 0; i < CALLS; i++) CHECK(real() == result);
}

static unsigned char *volatile code = (unsigned char *)real;
static unsigned char as_compiled[PAGE];

UNCOUNTED static void make_writable(const char *how) {
    void *page = (void *)((uintptr_t)code & -(uintptr_t)PAGE);
    int access = PROT_READ | PROT_WRITE | PROT_EXEC;
    if (strcmp(how, "syscall") == 0) CHECK(syscall(SYS_mprotect, page, PAGE, access) == 0);
    if (strcmp(how, "mprotect") == 0) {
        CHECK(mprotect(page, PAGE, access) == 0);
        CHECK(memcmp(page, as_compiled, PAGE) == 0);
    }
}

UNCOUNTED static void write_code(const char *how, const void *bytes) {
    if (strcmp(how, "memory") != 0) {
        memcpy(code, bytes, JUMP_SIZE);
        return;
    }
    int memory = open("/proc/self/mem", O_RDWR);
    CHECK(pwrite(memory, bytes, JUMP_SIZE, (off_t)code) == JUMP_SIZE && close(memory) == 0);
}

UNCOUNTED int main(int argc, char **argv) {
    CHECK(argc == 3);
    const char *how = argv[1], *when = argv[2];
    memcpy(as_compiled, (void *)((uintptr_t)code & -(uintptr_t)PAGE), PAGE);
    if (strcmp(when, "early") == 0) make_writable(how);
    expect(1);
    if (strcmp(when, "late") == 0) make_writable(how);
    if (strcmp(when, "paused") == 0) {
        moncontrol(0);
        expect(1);
        make_writable(how);
        moncontrol(1);
    }

    unsigned char saved[JUMP_SIZE], jump[JUMP_SIZE] = {JUMP};
    int32_t distance = (int32_t)((intptr_t)mock - (intptr_t)code - JUMP_SIZE);
    memcpy(saved, code, JUMP_SIZE);
    memcpy(jump + 1, &distance, sizeof distance);
    write_code(how, jump);
    expect(2);
    write_code(how, saved);
    expect(1);
    return 0;
}
