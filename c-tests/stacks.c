/* Uses about 0.3 s of CPU time in the place named, and prints how much exactly. */
#include "common.h"
#include <sys/mman.h>

#define UNTIL_SPENT(rounds, action) \
    while (thread_cpu_ms() < 300)   \
        for (long round = 0; round < (rounds); round++) action

static char buffer[1 << 22];
static long comparisons;
static void *(*volatile fill)(void *, int, size_t) = memset;

KEEP void job(int ms) { if (ms) SPIN(ms); }
KEEP void often(void) { for (int i = 0; i < 99; i++) job(0); }
KEEP void once(void) { job(300); }
KEEP void leaf(void) { NOTHING(); }

KEEP void in_libc(void) { UNTIL_SPENT(200, fill(buffer, (int)round, sizeof buffer)); }
KEEP void in_hook(void) { UNTIL_SPENT(10000000, leaf()); }
KEEP void in_vdso(void) { UNTIL_SPENT(500000, clock_ms(CLOCK_MONOTONIC)); }
KEEP void asleep(void) { usleep(300000); }

KEEP void in_kernel(void) {
    int zeros = open("/dev/zero", O_RDONLY);
    UNTIL_SPENT(200, CHECK(read(zeros, buffer, sizeof buffer) > 0));
}

KEEP int compare(const void *a, const void *b) {
    if (comparisons++ == 1000) job(300);
    return *(const int *)a - *(const int *)b;
}

KEEP void sorter(void) {
    int numbers[1000];
    for (int i = 0; i < 1000; i++) numbers[i] = i * 617 % 1000;
    qsort(numbers, 1000, sizeof *numbers, compare);
}

KEEP void on_signal(int signal) { (void)signal, job(300); }

KEEP void signaller(int flags) {
    sigaltstack(&(stack_t){.ss_sp = buffer, .ss_size = sizeof buffer}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_signal, .sa_flags = flags}, NULL);
    raise(SIGUSR2);
}

KEEP void recurse(int depth) {
    if (depth > 0) recurse(depth - 1);
    else job(300);
    NOTHING();
}

/* Counts down its first argument, with a frame pointer as JIT engines keep one. */
KEEP void run_generated(void) {
    static const unsigned char code[] = {
        0x55, 0x48, 0x89, 0xe5, /* push %rbp; mov %rsp, %rbp */
        0x48, 0xff, 0xcf,       /* dec %rdi */
        0x75, 0xfb,             /* jnz to the dec */
        0x5d, 0xc3,             /* pop %rbp; ret */
    };
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    SAY("code %lu", (unsigned long)page);
    UNTIL_SPENT(1, ((void (*)(long))page)(50000000));
}

/* Both loop with `wild` in rbp. One has unwind rules that trust it; the other has no rules. */
void lying(long rounds, long wild), undescribed(long rounds, long wild);
#define WILD_LOOP(name, rules_start, rules_end)                                               \
    __asm__(".text\n.type " name ", @function\n" name ":\n" rules_start                       \
            "push %rbp\nmov %rsi, %rbp\n0: dec %rdi\njnz 0b\npop %rbp\nret\n" rules_end       \
            ".size " name ", . - " name "\n")
WILD_LOOP("lying", ".cfi_startproc\n.cfi_def_cfa %rbp, 16\n", ".cfi_endproc\n");
WILD_LOOP("undescribed", "", "");

KEEP void with_wild_frames(void) {
    long cycle[2] = {(long)cycle, (long)leaf + 1};
    long guard = (long)mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    long past_end = (long)mmap(NULL, 4096, PROT_READ, MAP_SHARED, memfd_create("", 0), 0);
    long wild[] = {0, 8, -8, 1L << 62, guard, past_end, (long)cycle, (long)cycle + 3, (long)cycle + (1 << 24)};
    UNTIL_SPENT(18, (round % 2 ? lying : undescribed)(20000000, wild[round / 2]));
}

KEEP void at_end(void) { NOTHING(); }
__attribute__((destructor)) static void finish(void) { at_end(); }

int main(int argc, char **argv) {
    if (MODE("uneven")) often(), once();
    if (MODE("libc")) in_libc();
    if (MODE("hook")) in_hook();
    if (MODE("vdso")) in_vdso();
    if (MODE("sleep")) asleep();
    if (MODE("kernel")) in_kernel();
    if (MODE("qsort")) sorter();
    if (MODE("signal")) signaller(0);
    if (MODE("signal_stack")) signaller(SA_ONSTACK);
    if (MODE("recurse")) recurse(atoi(argv[2]));
    if (MODE("generated")) run_generated();
    if (MODE("wild")) with_wild_frames();
    SAY("cpu %f\ncomparisons %ld", thread_cpu_ms() / 1e3, comparisons);
    return 0;
}
