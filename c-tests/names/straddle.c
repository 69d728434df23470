/* All samples fall on the last instruction of `busy`, just before `idle`, which never runs. SHIFT
 * moves that border across the bins of glibc's histogram. */
#include "common.h"

#ifndef SHIFT
#define SHIFT "0"
#endif

void busy(long rounds);

__asm__(".text\n.p2align 4\n.skip " SHIFT ", 0x90\n"
        ".type idle_before, @function\nidle_before: xor %eax, %eax\n ret\n"
        ".size idle_before, . - idle_before\n"
        ".globl busy\n.type busy, @function\n"
        "busy: dec %rdi\n jnz 0f\n ret\n0: pause\n jmp busy\n.size busy, . - busy\n"
        ".type idle, @function\nidle: .skip 6, 0x90\n ret\n.size idle, . - idle\n");

int main(void) {
    while (thread_cpu_ms() < 60) busy(200000);
}
