/* Spends time in a loop, in system calls and in page faults. Prints the true seconds of each.
 *     kernel_time ROUNDS */
#include "common.h"

#include <sys/mman.h>

#define FRESH_BYTES (8 << 20)

static char buffer[1 << 20];

KEEP void compute(void) { LOOP(8000000); }

KEEP void copy_zeros(int zeros) {
    for (int i = 0; i < 150; i++) CHECK(read(zeros, buffer, sizeof buffer) > 0);
}

KEEP void touch(volatile char *fresh) {
    for (long at = 0; at < FRESH_BYTES; at += 4096) fresh[at] = 1;
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    int zeros = open("/dev/zero", O_RDONLY);
    double spent[3] = {0};
    for (int round = atoi(argv[1]); round > 0; round--) {
        char *fresh =
            mmap(NULL, FRESH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise(fresh, FRESH_BYTES, MADV_NOHUGEPAGE);
        double start = thread_cpu_ms();
        compute();
        double computed = thread_cpu_ms();
        copy_zeros(zeros);
        double copied = thread_cpu_ms();
        touch(fresh);
        spent[0] += computed - start;
        spent[1] += copied - computed;
        spent[2] += thread_cpu_ms() - copied;
        munmap(fresh, FRESH_BYTES);
    }
    SAY("compute %f\ncopy_zeros %f\ntouch %f", spent[0] / 1e3, spent[1] / 1e3, spent[2] / 1e3);
}
