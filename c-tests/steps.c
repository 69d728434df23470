/* Does what its arguments say, in order. A step is NAME or NAME=VALUE; see `take_step`. */
#include "common.h"
#include <rgmon.h>
#include <sys/gmon.h>
#include <sys/resource.h>

extern char __executable_start[], etext[];

KEEP void work(void) { NOTHING(); }
KEEP void other(void) { NOTHING(); }
KEEP void spin(int ms) { SPIN(ms); }
KEEP void spin_other(int ms) { SPIN(ms); }
KEEP void noise(void) { NOTHING(); }

KEEP void *make_noise(void *unused) {
    for (;;) noise();
    return unused;
}

static int linger_us;
__attribute__((destructor)) static void linger(void) {
    if (linger_us) usleep((useconds_t)linger_us);
}

/* Success is silent. */
HELPER void report(const char *step, int result) {
    if (result != 0) SAY("%s %d %s", step, result, strerrorname_np(errno));
}

HELPER void limit(int resource, long value) {
    CHECK(setrlimit(resource, &(struct rlimit){(rlim_t)value, (rlim_t)value}) == 0);
}

/* As a daemon does: every descriptor is closed, and the low ones now mean a file of its own. */
HELPER void reuse_descriptors(const char *path) {
    closefrom(0);
    for (int i = 0; i < 16; i++) CHECK(open(path, O_WRONLY | O_CREAT | O_APPEND, 0644) == i);
}

HELPER void print_memory(void) {
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    for (long value; fgets(line, sizeof line, status);) {
        if (sscanf(line, "VmRSS: %ld", &value) == 1) SAY("resident_kib %ld", value);
        if (sscanf(line, "Threads: %ld", &value) == 1) SAY("threads %ld", value);
    }
    fclose(status);
}

UNCOUNTED static void take_step(const char *step) {
    const char *value = strchr(step, '=') ? strchr(step, '=') + 1 : "";
    size_t length = strcspn(step, "=");
    int number = *value ? atoi(value) : 1;
    unsigned long low = (unsigned long)__executable_start, high = (unsigned long)etext;
#define STEP(name) else if (length == strlen(name) && strncmp(step, name, length) == 0)
    if (length == 0) return;
    STEP("work") while (number-- > 0) work();
    STEP("other") while (number-- > 0) other();
    STEP("spin") spin(number);
    STEP("spin_other") spin_other(number);
    STEP("noise") start_thread(make_noise, NULL);
    STEP("sleep") usleep((useconds_t)number * 1000);
    STEP("linger") linger_us = number * 1000;
    STEP("wait") SAY("waiting"), await_line();
    STEP("raise") raise(number);
    STEP("exit") exit(number);
    STEP("fork") { if (fork() > 0) wait(NULL), exit(0); }
    STEP("fork_and_die") { if (fork() > 0) wait(NULL), raise(SIGKILL); }
    STEP("exec") CHECK(execl(value, value, (char *)NULL) == 0);
    STEP("memory") print_memory();

    STEP("monstartup") monstartup(low, high);
    STEP("__monstartup") __monstartup(low, high);
    STEP("cleanup") _mcleanup();
    STEP("pause") moncontrol(0);
    STEP("resume") moncontrol(1);
    STEP("dump") report("dump", rgmon_dump());
    STEP("reset") report("reset", rgmon_reset());
    STEP("begin") report("begin", rgmon_region_begin(value));
    STEP("end") report("end", rgmon_region_end(value));
    STEP("begin_null") report("begin", rgmon_region_begin(NULL));

    STEP("chdir") CHECK(chdir(value) == 0);
    STEP("chroot") CHECK(chroot(value) == 0 && chdir("/") == 0);
    STEP("rmdir") CHECK(rmdir(value) == 0);
    STEP("setuid") CHECK(setgid((gid_t)number) == 0 && setuid((uid_t)number) == 0);
    STEP("clearenv") { for (char **it = environ; *it; it++) memset(*it, 0, strlen(*it)); clearenv(); }
    STEP("close_all") closefrom(0);
    STEP("reuse_all") reuse_descriptors(value);
    STEP("limit_files") limit(RLIMIT_NOFILE, number);
    STEP("limit_file_size") limit(RLIMIT_FSIZE, number);
    STEP("limit_memory") limit(RLIMIT_AS, number);
    STEP("limit_signals") limit(RLIMIT_SIGPENDING, number);
    else CHECK(!"a known step");
}

UNCOUNTED int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) take_step(argv[i]);
    return 0;
}
