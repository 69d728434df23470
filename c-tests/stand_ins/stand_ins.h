/* Included first when the test programs are built for another libc. It supplies the functions that
 * they use and that libc lacks. Where the function itself is under test, the program ends with the
 * status that marks the case as left out. */
#ifndef __ASSEMBLER__
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STAND_IN static inline __attribute__((always_inline, no_instrument_function))

/* Takes the call's arguments too, so that none of them goes unused. */
static __attribute__((unused, no_instrument_function)) int lacking(const char *name, ...) {
    fprintf(stderr, "%s\n", name);
    return (int)syscall(SYS_exit_group, 77);
}

#ifdef __GLIBC__
#define LACKS_BEFORE(minor) (__GLIBC_MINOR__ < (minor))
#define GLIBC_BEFORE(minor) (__GLIBC_MINOR__ < (minor))
#else
#define LACKS_BEFORE(minor) 1
#define GLIBC_BEFORE(minor) 0
#endif

#ifndef AT_MINSIGSTKSZ
#define AT_MINSIGSTKSZ 51
#endif

#ifndef SYS_execveat
#define SYS_execveat 322
#endif

#if GLIBC_BEFORE(27)
#define memfd_create(name, flags) ((int)syscall(SYS_memfd_create, name, flags))
#endif

#if LACKS_BEFORE(27)
#include <sys/mman.h>
#define pkey_mprotect(...) lacking("pkey_mprotect", __VA_ARGS__)
#endif

#if GLIBC_BEFORE(30)
#define gettid() ((pid_t)syscall(SYS_gettid))
#endif

#if GLIBC_BEFORE(34)
#define _Fork() lacking("_Fork")
#endif

#ifndef __GLIBC__
#include <ucontext.h>
/* The words of a sigset_t. */
#define __val __bits
#define getcontext(...) lacking("getcontext", __VA_ARGS__)
#define setcontext(...) lacking("getcontext", __VA_ARGS__)
#define makecontext(...) lacking("getcontext", __VA_ARGS__)
#define swapcontext(...) lacking("getcontext", __VA_ARGS__)
#endif

#if LACKS_BEFORE(32)
#define pthread_attr_setsigmask_np(...) lacking("pthread_attr_setsigmask_np", __VA_ARGS__)

STAND_IN const char *strerrorname_np(int error) {
    if (error == EFBIG) return "EFBIG";
    return error == EINVAL ? "EINVAL" : error == ENOENT ? "ENOENT" : error == EACCES ? "EACCES" : "?";
}
#endif

#if LACKS_BEFORE(34)
#define execveat(...) lacking("execveat", __VA_ARGS__)

STAND_IN void closefrom(int first) {
    for (int descriptor = first; descriptor < 1024; descriptor++) close(descriptor);
}
#endif
#endif
