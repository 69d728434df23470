/* stress SECONDS: busy threads, thread churn, forks, instrumented signal handlers, regions and dumps
 * at once. It tallies its own calls, and prints them at the end. Each child makes 1000 calls of
 * `in_child`; when one has ended its id is printed, so that the test can check its files. */
#include "common.h"
#include "many_arcs.h"
#include <rgmon.h>

static _Atomic int stop;
static _Atomic long steady_calls, brief_calls, handler_calls, target_calls;

KEEP void steady(void) { NOTHING(); }
KEEP void brief(void) { NOTHING(); }
KEEP void in_handler(void) { NOTHING(); }
KEEP void in_child(void) { NOTHING(); }

KEEP void on_signal(int signal) { (void)signal, in_handler(), handler_calls++; }

KEEP void *run_steadily(void *unused) {
    for (long round = 0; !stop; round++) {
        for (int i = 0; i < 10000; i++) steady();
        steady_calls += 10000;
        call_from_each_site(targets[round % 4]);
        target_calls += SITES;
        void *volatile block = malloc((size_t)round % 100000);
        free(block);
    }
    return unused;
}

KEEP void *run_briefly(void *round) {
    for (int i = 0; i < 100; i++) brief();
    brief_calls += 100;
    if ((long)round % 16 == 0) call_from_each_site(targets[4]), target_calls += SITES;
    return NULL;
}

KEEP void *churn(void *unused) {
    for (long round = 0; !stop; round++) {
        pthread_t first = start_thread(run_briefly, (void *)round);
        pthread_t second = start_thread(run_briefly, (void *)(round + 1));
        pthread_kill(first, SIGUSR2);
        pthread_join(first, NULL), pthread_join(second, NULL);
    }
    return unused;
}

KEEP void *fork_children(void *unused) {
    for (long round = 0; !stop; round++) {
        pid_t child = fork();
        if (child == 0) {
            for (int i = 0; i < 1000; i++) in_child();
            if (round % 3 == 0) raise(SIGUSR1);
            if (round % 4 == 0) execl("/bin/true", "true", NULL);
            _exit(0);
        }
        CHECK(child > 0 && wait_status(child) == 0);
        SAY("child %d", child);
        /* Threads use up PIDs within seconds, so the child's files must go before the next fork. */
        char checked;
        CHECK(read(STDIN_FILENO, &checked, 1) == 1);
        usleep(20000);
    }
    return unused;
}

KEEP void *use_the_api(void *unused) {
    while (!stop) {
        CHECK(rgmon_region_begin("part") == 0);
        usleep(30000);
        CHECK(rgmon_dump() == 0);
        CHECK(rgmon_region_end("part") == 0);
        usleep(30000);
    }
    return unused;
}

int main(int argc, char **argv) {
    void *(*bodies[])(void *) = {run_steadily, run_steadily, churn, fork_children, use_the_api};
    enum { COUNT = sizeof bodies / sizeof *bodies };
    pthread_t threads[COUNT];
    double end = clock_ms(CLOCK_MONOTONIC) + 1e3 * (argc > 1 ? atof(argv[1]) : 1);
    signal(SIGUSR2, on_signal);
    SAY("ready");
    for (int i = 0; i < COUNT; i++) threads[i] = start_thread(bodies[i], NULL);
    for (int round = 0; clock_ms(CLOCK_MONOTONIC) < end; round++) {
        pthread_kill(threads[round % COUNT], round % 7 ? SIGUSR2 : SIGUSR1);
        usleep(100);
    }
    stop = 1;
    for (int i = 0; i < COUNT; i++) pthread_join(threads[i], NULL);
    SAY("done\nsteady %ld\nbrief %ld", steady_calls, brief_calls);
    SAY("in_handler %ld\ntargets %ld", handler_calls, target_calls);
    return 0;
}
