/* Gets many call sites patched under busy threads, signals and forks.
 *
 * There are 256 groups. In each, one function calls `direct` and `by_pointer`, at the next of eight
 * alignments, so that some calls straddle an aligned word. Four threads take the groups in step, so
 * each is rewritten while all four run it. The calls also check that no register is changed.
 * It prints the calls that each site has made, and how many direct calls were rewritten. */
#include "common.h"
#include <sys/time.h>

enum { GROUPS = 256, THREADS = 4, ROUNDS = 12000, EXPECTED = 1 + 2 + 4 };

extern long (*const groups[GROUPS])(void);
/* The return address of each group's direct call. */
extern const unsigned char *const direct_calls[GROUPS];

/* Each callee returns the sum of three registers that no convention says it may rely on. */
__asm__(".macro callee name, padding\n"
        ".p2align 4\n.fill \\padding, 1, 0xcc\n.type \\name, @function\n\\name:\n"
        "push %rbp\nmov %rsp, %rbp\npush %rbx\nsub $8, %rsp\ncall *mcount@GOTPCREL(%rip)\n"
        "add %r10, %rax\nadd %r11, %rax\nleave\nret\n.size \\name, . - \\name\n"
        ".endm\n"
        ".macro fill_registers\nmov $1, %eax\nmov $2, %r10d\nmov $4, %r11d\n.endm\n"
        ".macro group\n"
        ".text\ncallee direct\\@, 0\ncallee by_pointer\\@, (alignment%8)\n"
        ".p2align 4\ngroup\\@:\n.fill alignment%8, 1, 0x90\n"
        "fill_registers\ncall direct\\@\n0: push %rax\n"
        "lea by_pointer\\@(%rip), %rdx\nfill_registers\ncall *%rdx\npop %rdx\nadd %rdx, %rax\nret\n"
        ".section .data.rel.ro.groups\n.quad group\\@\n"
        ".section .data.rel.ro.calls\n.quad 0b\n"
        ".set alignment, alignment + 1\n"
        ".endm\n"
        ".pushsection .data.rel.ro.groups, \"aw\"\n.p2align 3\ngroups:\n"
        ".section .data.rel.ro.calls, \"aw\"\n.p2align 3\ndirect_calls:\n"
        ".set alignment, 0\n.rept 256\ngroup\n.endr\n.popsection\n");

static pthread_barrier_t in_step;
static _Atomic int current, is_done;
static _Atomic long calls_in_handlers;

UNCOUNTED static void call_group(int group) { CHECK(groups[group]() == 2 * EXPECTED); }

UNCOUNTED static void *run_groups(void *unused) {
    for (int group = 0; group < GROUPS; group++) {
        pthread_barrier_wait(&in_step);
        current = group;
        for (int round = 0; round < ROUNDS; round++) call_group(group);
    }
    is_done = 1;
    return unused;
}

UNCOUNTED static void on_alarm(int signal) {
    (void)signal;
    call_group(current);
    calls_in_handlers++;
}

UNCOUNTED int main(void) {
    unsigned char as_compiled[GROUPS][4];
    for (int group = 0; group < GROUPS; group++) memcpy(as_compiled[group], direct_calls[group] - 4, 4);
    pthread_t threads[THREADS];
    pthread_barrier_init(&in_step, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(run_groups, NULL);

    /* The alarms go to the busy threads. */
    sigset_t alarms;
    sigemptyset(&alarms), sigaddset(&alarms, SIGALRM), pthread_sigmask(SIG_BLOCK, &alarms, NULL);
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, NULL);
    while (!is_done) {
        pid_t child = fork();
        if (child == 0) {
            /* A site that was half rewritten would hang or crash here. SIGKILL leaves no profile. */
            for (int group = 0; group < GROUPS; group++) call_group(group);
            raise(SIGKILL);
        }
        CHECK(wait_status(child) == SIGKILL);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

    int rewritten = 0;
    for (int group = 0; group < GROUPS; group++)
        rewritten += memcmp(as_compiled[group], direct_calls[group] - 4, 4) != 0;
    SAY("calls %ld\nrewritten %d", (long)GROUPS * THREADS * ROUNDS + calls_in_handlers, rewritten);
    return 0;
}
