/* Runs generated code. With the argument `named`, it lists that code in a map for perf. */
#include "common.h"

#include <sys/mman.h>

int main(int argc, char **argv) {
    /* 1: dec %rdi; jnz 1b; ret */
    static const unsigned char count_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, count_down, sizeof count_down);
    CHECK(mprotect(code, 4096, PROT_READ | PROT_EXEC) == 0);
    if (MODE("named")) {
        char path[64];
        snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
        FILE *map = fopen(path, "w");
        CHECK(map != NULL);
        fprintf(map, "%lx 1000 replaced\n%p 6 JS:count down.js:1\n", (unsigned long)code, code);
        CHECK(fclose(map) == 0);
    }
    SAY("pid %d", getpid());
    for (double start = thread_cpu_ms(); thread_cpu_ms() < start + 200;)
        ((void (*)(long))code)(100000000);
}
