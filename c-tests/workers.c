/* A server with short-lived workers.
 * timed N MS...    N workers for each of the lengths 1, 3 and 30 ms, one at a time; prints each
 *                  function's true CPU seconds
 * spawned N        the same for 3 ms, but each worker is a new run of this program
 * burst N [HOW]    N workers that give work 100 calls, and then all end at once: by exit, or as HOW
 *                  says, after chdir or setuid, or by _exit, abort or exec
 * killed N         N workers of 20,000 arcs, most of which are killed while they end
 * serve            for each line of input, 50 workers of 3 ms, one at a time; one more worker stays
 *                  until the first line, and gives linger 7 calls before it and 5 after */
#include "common.h"
#include "many_arcs.h"
#include <sys/mman.h>
#include <sys/stat.h>

KEEP void work(void) { NOTHING(); }
KEEP void linger(void) { NOTHING(); }
KEEP void in_parent(void) { NOTHING(); }
KEEP void for_1_ms(long rounds) { LOOP(rounds); }
KEEP void for_3_ms(long rounds) { LOOP(rounds); }
KEEP void for_30_ms(long rounds) { LOOP(rounds); }

UNCOUNTED static long rounds_per_ms(void) {
    double start = thread_cpu_ms();
    LOOP(20000000);
    return (long)(20000000 / (thread_cpu_ms() - start));
}

/* Returns the CPU milliseconds that it really took. */
UNCOUNTED static double serve(int ms, long speed) {
    double start = thread_cpu_ms();
    (ms == 1 ? for_1_ms : ms == 3 ? for_3_ms : for_30_ms)(ms * speed);
    return thread_cpu_ms() - start;
}

UNCOUNTED static void timed(int count, int kinds, char **lengths) {
    long speed = rounds_per_ms();
    double *used = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < count * kinds; i++) {
        pid_t child = fork();
        if (child == 0) used[i % kinds] += serve(atoi(lengths[i % kinds]), speed), exit(0);
        CHECK(wait_status(child) == 0);
    }
    for (int i = 0; i < kinds; i++) SAY("for_%s_ms %f", lengths[i], used[i] / 1e3);
}

UNCOUNTED static void spawned(int count, const char *program) {
    char speed[32];
    snprintf(speed, sizeof speed, "%ld", rounds_per_ms());
    for (int i = 0; i < count; i++) {
        pid_t child = fork();
        if (child == 0) CHECK(execl(program, program, "one", speed, (char *)NULL) == 0);
        CHECK(wait_status(child) == 0);
    }
}

UNCOUNTED static void end_worker(const char *how, int number) {
    char folder[32];
    snprintf(folder, sizeof folder, "../worker%d", number);
    if (strcmp(how, "chdir") == 0) CHECK(mkdir(folder, 0777) == 0 && chdir(folder) == 0);
    if (strcmp(how, "setuid") == 0) CHECK(setuid(65000 + (uid_t)number % 3) == 0);
    if (strcmp(how, "_exit") == 0) _exit(0);
    if (strcmp(how, "abort") == 0) abort();
    if (strcmp(how, "exec") == 0) {
        execl("/no/such/program", "none", (char *)NULL);
        execl("/bin/true", "true", (char *)NULL);
    }
    exit(0);
}

UNCOUNTED static void burst(int count, const char *how) {
    int gate[2];
    char byte;
    CHECK(pipe(gate) == 0);
    for (int i = 0; i < count; i++) {
        if (fork() != 0) continue;
        close(gate[1]);
        for (int call = 0; call < 100; call++) work();
        CHECK(read(gate[0], &byte, 1) == 0);
        end_worker(how, i);
    }
    close(gate[1]);
    while (wait(NULL) > 0) in_parent();
}

/* Each worker says when it begins to end, and is killed a little later than the one before. */
UNCOUNTED static void killed(int count) {
    int survivors = 0;
    double whole_ms = 0;
    for (int i = 0; i < count; i++) {
        int news[2];
        char byte = 0;
        CHECK(pipe(news) == 0);
        pid_t child = fork();
        if (child == 0) {
            for (int target = 0; target < 20; target++) call_from_each_site(targets[target]);
            CHECK(write(news[1], &byte, 1) == 1);
            exit(0);
        }
        CHECK(read(news[0], &byte, 1) == 1);
        double start = clock_ms(CLOCK_MONOTONIC);
        if (i > 1) usleep((useconds_t)(whole_ms * 1200 * i / count)), kill(child, SIGKILL);
        survivors += wait_status(child) == 0;
        if (i == 1) whole_ms = clock_ms(CLOCK_MONOTONIC) - start;
        close(news[0]), close(news[1]);
        SAY("survivors %d", survivors);
        await_line();
    }
}

UNCOUNTED static void serve_lines(void) {
    long speed = rounds_per_ms();
    int gate[2], ready[2];
    char line[64];
    CHECK(pipe(gate) == 0 && pipe(ready) == 0);
    if (fork() == 0) {
        for (int call = 0; call < 7; call++) linger();
        CHECK(write(ready[1], line, 1) == 1 && read(gate[0], line, 1) == 1);
        for (int call = 0; call < 5; call++) linger();
        exit(0);
    }
    CHECK(read(ready[0], line, 1) == 1);
    SAY("ready");
    for (int round = 0; fgets(line, sizeof line, stdin); round++) {
        if (round == 0) CHECK(write(gate[1], line, 1) == 1 && wait(NULL) > 0);
        for (int i = 0; i < 50; i++) {
            pid_t child = fork();
            if (child == 0) serve(3, speed), end_worker(strtok(line, "\n"), i);
            wait_status(child);
        }
        SAY("served");
    }
}

UNCOUNTED int main(int argc, char **argv) {
    if (MODE("timed")) timed(atoi(argv[2]), argc - 3, argv + 3);
    if (MODE("spawned")) spawned(atoi(argv[2]), argv[0]);
    if (MODE("one")) work(), SAY("%f", serve(3, atol(argv[2])) / 1e3);
    if (MODE("burst")) burst(atoi(argv[2]), argc > 3 ? argv[3] : "exit");
    if (MODE("killed")) killed(atoi(argv[2]));
    if (MODE("serve")) serve_lines();
    return 0;
}
