/* For RGMON_PATCH. Every mode ends by printing whether any of the program's code changed, and how many
 * mappings are both writable and executable.
 * calls       first_leaf: 10000 calls
 * toggle N    pauses and resumes N times under four busy threads; then first_leaf gets 400000 calls
 * pauses N    first_leaf: 6 runs of N calls, every other one while paused
 *             `hot_then_pauses` makes 10000 more beforehand
 * refused     first_leaf: 10000 calls, where no code may be made writable */
#include "common.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rgmon.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

KEEP void first_leaf(void) { NOTHING(); }
KEEP void second_leaf(void) { NOTHING(); }

static _Atomic int stop;
static pthread_barrier_t barrier;

KEEP UNCOUNTED static void call_leaf(int calls) { while (calls-- > 0) first_leaf(); }

KEEP void *stay_busy(void *unused) {
    pthread_barrier_wait(&barrier);
    while (!stop) first_leaf(), second_leaf();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    call_leaf(100000);
    return unused;
}

static void alternate(int calls) {
    for (int run = 0; run < 6; run++) {
        call_leaf(calls);
        moncontrol(run % 2);
    }
}

static void toggle(int rounds) {
    pthread_t threads[4];
    pthread_barrier_init(&barrier, NULL, 5);
    for (int i = 0; i < 4; i++) threads[i] = start_thread(stay_busy, NULL);
    pthread_barrier_wait(&barrier);
    while (rounds-- > 0) {
        moncontrol(0);
        LOOP(20000);
        moncontrol(1);
        LOOP(20000);
    }
    stop = 1;
    pthread_barrier_wait(&barrier);
    CHECK(rgmon_reset() == 0);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

/* Refuses what a hardened service may not do: mprotect or mmap for execution, and pwrite. */
static void refuse_code_changes(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pwrite64, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, __builtin_offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static int writable_code_mappings(void) {
    int count = 0;
    char line[4096], rights[5];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps))
        count += sscanf(line, "%*s %4s", rights) == 1 && rights[1] == 'w' && rights[2] == 'x';
    return count;
}

int main(int argc, char **argv) {
    extern const char _init[], etext[];
    const char *volatile code = _init;
    size_t code_size = (size_t)(etext - code);
    void *original = memcpy(malloc(code_size), code, code_size);
    if (MODE("calls")) call_leaf(10000);
    if (MODE("toggle")) toggle(atoi(argv[2]));
    if (MODE("refused")) refuse_code_changes(), call_leaf(10000);
    if (MODE("hot_then_pauses")) call_leaf(10000);
    if (MODE("pauses") || MODE("hot_then_pauses")) alternate(atoi(argv[2]));
    SAY("changed %d", memcmp(original, code, code_size) != 0);
    SAY("writable_code %d", writable_code_mappings());
    return 0;
}
