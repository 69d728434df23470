/* A program with little address space to spare. It gives work 1 call, and prints its size.
 * lock KIB   first locks its memory, under that limit
 * fill KIB   the same, takes all but 256 KiB, is sampled in many stacks, and takes the rest
 * threads    first has four threads at once */
#include "common.h"
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

KEEP void work(void) { SPIN(10); }

/* Each level is a new node in the store of stacks. */
KEEP void descend(unsigned path, int depth) {
    if (depth == 0) {
        LOOP(300000);
    } else if (path >> depth % 32 & 1) {
        descend(path, depth - 1);
        NOTHING();
    } else {
        descend(path, depth - 1);
        LOOP(2);
    }
}

KEEP void *meet(void *barrier) {
    pthread_barrier_wait(barrier);
    return NULL;
}

HELPER long status_kib(const char *format) {
    char line[256];
    long value = 0;
    FILE *status = fopen("/proc/self/status", "r");
    CHECK(status);
    while (fgets(line, sizeof line, status)) sscanf(line, format, &value);
    fclose(status);
    return value;
}

/* The private, anonymous memory for which the kernel may use huge pages. */
HELPER long huge_kib(void) {
    char line[512], access[8];
    long total = 0, size = 0, inode = 0, start, end;
    FILE *maps = fopen("/proc/self/smaps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%lx-%lx %7s %*s %*s %ld", &start, &end, access, &inode) == 4)
            size = inode == 0 && strcmp(access, "rw-p") == 0 ? (end - start) / 1024 : 0;
        if (strncmp(line, "VmFlags:", 8) == 0 && !strstr(line, " nh")) total += size;
    }
    fclose(maps);
    return total;
}

HELPER int lock(long limit_kib) {
    struct rlimit limit = {(rlim_t)limit_kib * 1024, (rlim_t)limit_kib * 1024};
    if (setrlimit(RLIMIT_MEMLOCK, &limit) != 0) fputs("a limit on locked memory this high\n", stderr), exit(77);
    /* Root is not held to the limit. */
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0}};
    CHECK(syscall(SYS_capset, &header, none) == 0);
    return mlockall(MCL_CURRENT | MCL_FUTURE);
}

int main(int argc, char **argv) {
    if (MODE("lock")) SAY("locked %d", lock(atol(argv[2])) == 0);
    if (MODE("fill")) {
        CHECK(lock(atol(argv[2])) == 0);
        /* No sample may take memory between the reading and the mapping. */
        set_raw_mask(~0UL);
        size_t left = (size_t)(atol(argv[2]) - status_kib("VmLck: %ld")) * 1024;
        char *most = mmap(NULL, left - (256 << 10), PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0);
        set_raw_mask(0);
        CHECK(most != MAP_FAILED);
        for (unsigned path = 0; thread_cpu_ms() < 300; path++) descend(path * 2654435761u, 200);
        CHECK(mmap(NULL, 248 << 10, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0) != MAP_FAILED);
    }
    if (MODE("threads")) {
        pthread_barrier_t barrier;
        pthread_attr_t small;
        pthread_t threads[3];
        pthread_barrier_init(&barrier, NULL, 4);
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 128 << 10);
        for (int i = 0; i < 3; i++) CHECK(pthread_create(threads + i, &small, meet, &barrier) == 0);
        meet(&barrier);
        for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    }
    work();
    SAY("peak_kib %ld\nhuge_kib %ld", status_kib("VmPeak: %ld"), huge_kib());
    return 0;
}
