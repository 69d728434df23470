/* Fills every register, calls the hook, and checks that none changed. It does so from 3000 call
 * sites, twice, so that it meets misses, growth and hits, each time followed by 10000 calls from one
 * more site, to meet a stub. It does the same in a new thread, and while paused.
 * probe_sse, probe_avx or probe_avx512, whichever is the widest here: 52000 calls. */
#include "common.h"

#ifdef FENTRY
#define HOOK "call *__fentry__@GOTPCREL(%rip)\n"
#else
#define HOOK "call *mcount@GOTPCREL(%rip)\n"
#endif

struct registers {
    unsigned char general[16][8], masks[8][8], vectors[32][64];
} before, after;

#define GENERAL "rax,rbx,rcx,rdx,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15"
#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define HIGH "16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define EACH(list, start, step, line) \
    ".set at, " #start "\n.irp r," list "\n" line "\n.set at, at + " #step "\n.endr\n"
#define LOAD(list, start, step, move, prefix) \
    EACH(list, start, step, move " before+at(%rip), %" prefix "\\r")
#define STORE(list, start, step, move, prefix) \
    EACH(list, start, step, move " %" prefix "\\r, after+at(%rip)")

#define SSE(move) move(LOW, 192, 64, "movdqu", "xmm")
#define AVX(move) move(LOW, 192, 64, "vmovdqu", "ymm")
#define AVX512(move) \
    move(LOW "," HIGH, 192, 64, "vmovdqu64", "zmm") move("0,1,2,3,4,5,6,7", 128, 8, "kmovq", "k")

/* `probe` suits both hooks: its return address is at the top of the stack, and above rbp too. */
#define DEFINE_PROBE(name, VECTORS)                                                           \
    __asm__(".text\n.type probe_" name ", @function\nprobe_" name ":\n"                       \
            "lea -8(%rsp), %rbp\n" LOAD(GENERAL, 0, 8, "mov", "") VECTORS(LOAD) HOOK          \
            STORE(GENERAL, 0, 8, "mov", "") VECTORS(STORE) "ret\n"                            \
            ".size probe_" name ", . - probe_" name "\n")

DEFINE_PROBE("sse", SSE);
DEFINE_PROBE("avx", AVX);
DEFINE_PROBE("avx512", AVX512);
void probe_sse(void), probe_avx(void), probe_avx512(void);

void (*probe)(void);
static size_t vector_count = 16, vector_bytes = 16;

UNCOUNTED void compare(void) {
    CHECK(errno == 77);
    CHECK(memcmp(before.general, after.general, 14 * 8) == 0);
    for (size_t i = 0; i < vector_count; i++)
        CHECK(memcmp(before.vectors[i], after.vectors[i], vector_bytes) == 0);
    if (vector_bytes == 64) CHECK(memcmp(before.masks, after.masks, sizeof after.masks) == 0);
    memset(&after, 0, sizeof after);
}

void from_each_site(void);
__asm__(".text\n.type from_each_site, @function\nfrom_each_site:\n"
        ".irp r,rbp,rbx,r12,r13,r14,r15,rax\npush %\\r\n.endr\n"
        ".rept 3000\ncall *probe(%rip)\ncall compare\n.endr\n"
        "movl $10000, (%rsp)\n0: call *probe(%rip)\ncall compare\ndecl (%rsp)\njnz 0b\n"
        ".irp r,rax,r15,r14,r13,r12,rbx,rbp\npop %\\r\n.endr\n"
        "ret\n.size from_each_site, . - from_each_site\n");

UNCOUNTED static void *miss_then_hit(void *unused) {
    errno = 77;
    from_each_site();
    from_each_site();
    return unused;
}

UNCOUNTED int main(void) {
    for (size_t i = 0; i < sizeof before; i++) ((unsigned char *)&before)[i] = (unsigned char)rand();
    probe = probe_sse;
    if (__builtin_cpu_supports("avx")) probe = probe_avx, vector_bytes = 32;
    if (__builtin_cpu_supports("avx512bw")) probe = probe_avx512, vector_bytes = 64, vector_count = 32;

    miss_then_hit(NULL);
    pthread_join(start_thread(miss_then_hit, NULL), NULL);
    moncontrol(0);
    miss_then_hit(NULL);
    return 0;
}
