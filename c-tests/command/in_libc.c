/* Spends its time in libc. */
#include "common.h"

int main(void) {
    static char bytes[1 << 20];
    void *(*volatile fill)(void *, int, size_t) = memset;
    while (thread_cpu_ms() < 200)
        for (int round = 0; round < 500; round++) fill(bytes, round, sizeof bytes);
    return 0;
}
