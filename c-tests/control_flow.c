/* Steps through a child's calls of the hook, its wrappers and a signal, and checks what a processor
 * with CET would: each return goes to the address that its call pushed, and each indirect call or
 * jump lands on an endbr64. Only libc and the vDSO may lack those. */
#include "common.h"
#include <dlfcn.h>
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/user.h>

/* The child raises this to start and to stop the stepping. */
#define TOGGLE SIGWINCH

KEEP void direct(void) { NOTHING(); }
KEEP void indirect(void) { NOTHING(); }
KEEP void on_signal(int signal) { (void)signal, direct(); }
static void (*volatile pointer)(void) = indirect;

KEEP void make_calls(int count) {
    for (int i = 0; i < count; i++) direct(), pointer();
}

KEEP void be_traced(void) {
    CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0);
    /* Get the first sample over with: it reads libc's symbols, which takes minutes to step through. */
    SPIN(50);
    raise(TOGGLE);
    make_calls(3);
    raise(TOGGLE);
    /* Enough for the sites to be patched. */
    make_calls(1000000);
    raise(TOGGLE);
    make_calls(3);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    CHECK(sigaction(SIGUSR2, &action, NULL) == 0);
    raise(SIGUSR2);
    moncontrol(0), moncontrol(1);
    raise(TOGGLE);
    exit(0);
}

static pid_t child;
static uintptr_t shadow_stack[1000];
static int depth, returns, branches, steps_in_stubs;

UNCOUNTED static uintptr_t peek(uintptr_t address) {
    return (uintptr_t)ptrace(PTRACE_PEEKDATA, child, (void *)address, NULL);
}

UNCOUNTED static void expect(int holds, const char *what, uintptr_t from, uintptr_t to) {
    Dl_info module = {0};
    if (holds) return;
    dladdr((void *)from, &module);
    fprintf(stderr, "%s, from %s+%#lx to %#lx\n", what, module.dli_fname ? module.dli_fname : "a stub",
            from - (uintptr_t)module.dli_fbase, to);
    exit(1);
}

/* Checks the instruction at `from`, which has just run. The child's modules are where ours are. */
UNCOUNTED static void check_step(uintptr_t from, const struct user_regs_struct *now) {
    uintptr_t code = peek(from);
    int is_untracked = 0;
    for (; (code & 0xf0) == 0x40 || (code & 0xff) == 0x3e || (code & 0xfe) == 0xf2 ||
           (code & 0xfc) == 0x64;
         code >>= 8)
        is_untracked |= (code & 0xff) == 0x3e;
    int opcode = code & 0xff, variant = code >> 11 & 7;
    Dl_info target;
    int is_in_stub = !dladdr((void *)now->rip, &target);
    steps_in_stubs += is_in_stub;

    if (opcode == 0xe8 || (opcode == 0xff && variant == 2)) shadow_stack[depth++] = peek(now->rsp);
    if (opcode == 0xc3 && depth > 0)
        returns++, expect(shadow_stack[--depth] == now->rip, "a stray return", from, now->rip);
    if (opcode == 0xff && (variant == 2 || variant == 4) && !is_untracked &&
        (is_in_stub || strstr(target.dli_fname, "rgmon.so") || strstr(target.dli_fname, "/control_flow")))
        branches++, expect((uint32_t)peek(now->rip) == 0xfa1e0ff3, "no endbr64", from, now->rip);
}

UNCOUNTED int main(void) {
    if ((child = fork()) == 0) be_traced();
    int status, is_stepping = 0, delivered = 0, samples = 0;
    uintptr_t previous = 0;
    while (WIFSTOPPED(status = wait_status(child))) {
        struct user_regs_struct now;
        int signal = WSTOPSIG(status);
        CHECK(ptrace(PTRACE_GETREGS, child, NULL, &now) == 0);
        if (signal == TOGGLE) is_stepping = !is_stepping, depth = 0;
        /* The kernel enters a handler as a call would. */
        if (signal == SIGTRAP && delivered) shadow_stack[depth++] = peek(now.rsp);
        if (signal == SIGTRAP && !delivered) check_step(previous, &now);
        delivered = signal == TOGGLE || signal == SIGTRAP ? 0 : signal;
        /* Deliver only one sample while stepping: by the end of each, the next would be due. */
        if (is_stepping && delivered && delivered != SIGUSR2 && samples++ > 0) delivered = 0;
        previous = now.rip;
        CHECK(ptrace(is_stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, child, NULL, (void *)(long)delivered) == 0);
    }
    SAY("returns %d\nbranches %d\nsteps_in_stubs %d", returns, branches, steps_in_stubs);
    return status != 0;
}
