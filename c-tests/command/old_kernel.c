/* A library that makes a process see an old kernel: one with no statx, whose schedstat is all zeros.
 * The first is inherited by its children. */
#include "../common.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (!strstr(path, "/schedstat")) return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    int zeros = memfd_create("schedstat", MFD_CLOEXEC);
    CHECK(write(zeros, "0 0 0\n", 6) == 6);
    return zeros;
}

__attribute__((constructor)) static void refuse_statx(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_statx, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
    unsetenv("LD_PRELOAD");
}
