/* What stable Rust cannot say: constructors, variadic functions and return addresses. */

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#define NO_HOOK __attribute__((no_instrument_function))

extern char **environ;

/* Defined in Rust. Declaring them hidden keeps them out of the shared library's exports. */
#pragma GCC visibility push(hidden)
void rgmon_loaded(int argc, char **argv);
void rgmon_unloading(void);
void rgmon_clean_up(void *caller);
int rgmon_exec(const char *path, char *const *argv, char *const *envp);
int rgmon_exec_searching(const char *file, char *const *argv, char *const *envp);
#pragma GCC visibility pop

/* For `arch::own_code`. The link of each installed library defines them. */
extern const char rgmon_code_start[] __attribute__((weak, visibility("hidden")));
extern const char rgmon_code_end[] __attribute__((weak, visibility("hidden")));
const char *const rgmon_code_bounds[] = {rgmon_code_start, rgmon_code_end};

/* Priority 0 runs first among constructors and last among destructors. */
__attribute__((used, section(".init_array.00000"))) static void (*const constructor)(int, char **) = rgmon_loaded;
__attribute__((used, section(".fini_array.00000"))) static void (*const destructor)(void) = rgmon_unloading;

/* Lets the command, and a second copy of the runtime, see that a file holds one. The content is the
 * version of the requests that it takes: `VERSION` in common/src/request.rs. */
__attribute__((used, section(".note.rgmon"), aligned(4))) static const struct {
    uint32_t owner_size, content_size, type;
    char owner[8];
    uint32_t request_version;
} note = {sizeof "rgmon", sizeof note.request_version, 1, "rgmon", 2};

NO_HOOK void rgmon_mcleanup(void) {
    rgmon_clean_up(__builtin_return_address(0));
}

typedef int exec_function(const char *, char *const *, char *const *);

NO_HOOK static int exec_list(exec_function *exec, const char *path, const char *first, va_list rest, int has_envp) {
    size_t count = 0;
    va_list counted;
    va_copy(counted, rest);
    for (const char *argument = first; argument; argument = va_arg(counted, const char *))
        count++;
    va_end(counted);

    char *argv[count + 1];
    argv[0] = (char *)first;
    for (size_t index = 1; index <= count; index++)
        argv[index] = va_arg(rest, char *);
    return exec(path, argv, has_envp ? va_arg(rest, char **) : environ);
}

#define EXEC_LIST(name, exec, has_envp)                                         \
    NO_HOOK int rgmon_##name(const char *path, const char *first, ...) {        \
        va_list rest;                                                           \
        va_start(rest, first);                                                  \
        int result = exec_list(exec, path, first, rest, has_envp);              \
        va_end(rest);                                                           \
        return result;                                                          \
    }

EXEC_LIST(execl, rgmon_exec, 0)
EXEC_LIST(execle, rgmon_exec, 1)
EXEC_LIST(execlp, rgmon_exec_searching, 0)
