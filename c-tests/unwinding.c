/* Uses about 0.2 s of CPU time in code that is hard to unwind, of the kind named. */
#include "common.h"
#include <sys/mman.h>
#include <ucontext.h>

#define UNTIL_SPENT(action) while (thread_cpu_ms() < 200) action

#define FUNCTION(name, body) \
    void name(long rounds);  \
    __asm__(".text\n.type " #name ", @function\n" #name ":\n" body "\n.size " #name ", . - " #name)
#define COUNT_DOWN "0: dec %rdi\n jnz 0b\n"

FUNCTION(bare, COUNT_DOWN "ret");
/* The frame pointer holds data. The loop's exit is at its top, and it has branches inside. */
FUNCTION(saving, "push %rbp\n push %rbx\n sub $40, %rsp\n mov %rdi, %rbp\n"
                 "0: dec %rbp\n jz 2f\n test $1, %ebp\n jz 1f\n pxor %xmm4, %xmm4\n1: jmp 0b\n"
                 "2: add $40, %rsp\n pop %rbx\n pop %rbp\n ret");
/* As ciphers are written: the stack is aligned, and its old pointer is kept on it. */
FUNCTION(aligning, "mov %rsp, %rax\n sub $100, %rsp\n and $-64, %rsp\n mov %rax, 8(%rsp)\n"
                   "0: .rept 1500\n pxor %xmm1, %xmm2\n .endr\n sub $500, %rdi\n jg 0b\n"
                   "mov 8(%rsp), %rsi\n lea (%rsi), %rsp\n ret");
FUNCTION(nesting, "call bare\n ret");
/* Its unwind information does not know of the push. */
FUNCTION(misdescribed, ".cfi_startproc\n push %rdi\n" COUNT_DOWN "pop %rdi\n ret\n .cfi_endproc");
/* It leaves by a jump through a register, so nothing shows the way to its caller. */
FUNCTION(untraceable, "pop %rsi\n" COUNT_DOWN "jmp *%rsi");

KEEP void in_assembly(void (*function)(long)) { UNTIL_SPENT(function(50000000)); }
KEEP void work(long rounds) { LOOP(rounds); }

static void *generate(const unsigned char *code, size_t size) {
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, size);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    return page;
}

/* As Python's perf trampoline is: it has neither unwind information nor a frame pointer. */
KEEP void through_trampoline(void) {
    /* sub $8, %rsp; call *%rsi; add $8, %rsp; ret */
    const unsigned char code[] = {0x48, 0x83, 0xec, 8, 0xff, 0xd6, 0x48, 0x83, 0xc4, 8, 0xc3};
    void (*trampoline)(long, void (*)(long)) = generate(code, sizeof code);
    UNTIL_SPENT(trampoline(50000000, work));
}

KEEP void in_lost_code(void) {
    /* pop %rsi; mov %rbp, %rdx; mov $1, %ebp; 0: dec %rdi; jnz 0b; mov %rdx, %rbp; jmp *%rsi */
    const unsigned char code[] = {0x5e, 0x48, 0x89, 0xea, 0xbd, 1,    0,    0,    0,   0x48,
                                  0xff, 0xcf, 0x75, 0xfb, 0x48, 0x89, 0xd5, 0xff, 0xe6};
    void (*lost)(long) = generate(code, sizeof code);
    UNTIL_SPENT(lost(50000000));
}

KEEP UNCOUNTED void tiny(void) { NOTHING(); }
static void (*volatile pointer)(void) = tiny;

KEEP void indirectly(void) { UNTIL_SPENT(for (int call = 0; call < 5000000; call++) pointer()); }

KEEP void coroutine(void) { UNTIL_SPENT(work(50000000)); }

KEEP void switcher(void) {
    static char stack[1 << 16];
    ucontext_t home, other;
    CHECK(getcontext(&other) == 0);
    other.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack}, other.uc_link = &home;
    makecontext(&other, coroutine, 0);
    CHECK(swapcontext(&home, &other) == 0);
}

KEEP void descend(long depth, int ms) {
    if (depth > 0) descend(depth - 1, ms);
    else SPIN(ms);
    NOTHING();
}

KEEP void first_root(long depth, int ms) { descend(depth, ms); NOTHING(); }
KEEP void second_root(long depth, int ms) { descend(depth, ms); NOTHING(); }

KEEP void *deep_thread(void *depth) {
    first_root((long)depth, 400), second_root((long)depth, 200);
    return NULL;
}

KEEP void deep(long depth) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, (size_t)depth * 96 + (1 << 20)) == 0);
    CHECK(pthread_create(&thread, &attributes, deep_thread, (void *)depth) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

int main(int argc, char **argv) {
    if (MODE("bare")) in_assembly(bare);
    if (MODE("saving")) in_assembly(saving);
    if (MODE("aligning")) in_assembly(aligning);
    if (MODE("nesting")) in_assembly(nesting);
    if (MODE("misdescribed")) in_assembly(misdescribed);
    if (MODE("untraceable")) in_assembly(untraceable);
    if (MODE("trampoline")) through_trampoline();
    if (MODE("lost")) in_lost_code();
    if (MODE("indirect")) indirectly();
    if (MODE("coroutine")) switcher();
    if (MODE("deep")) deep(atol(argv[2]));
    return 0;
}
