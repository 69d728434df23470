/* Sleeps below generated code that has neither unwind information nor a frame pointer. */
#include "../common.h"
#include <sys/mman.h>

int main(void) {
    /* sub $8, %rsp; call *%rsi; add $8, %rsp; ret */
    const unsigned char code[] = {0x48, 0x83, 0xec, 8, 0xff, 0xd6, 0x48, 0x83, 0xc4, 8, 0xc3};
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    CHECK(mprotect(page, 4096, PROT_READ | PROT_EXEC) == 0);
    int (*trampoline)(useconds_t, int (*)(useconds_t)) = page;
    CHECK(trampoline(300000, usleep) == 0);
    return 0;
}
