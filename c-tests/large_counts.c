/* arcs N        N thousand distinct arcs, each taken twice
 * starved N     the same, and then no more memory can be mapped
 * calls N       leaf: N calls from one site
 * one_bin MS    stuck: MS ms of CPU time at one address, on two threads
 * interrupted   fills the table while a signal handler does the same; prints the calls made */
#include "common.h"
#include "many_arcs.h"
#include <sys/resource.h>
#include <sys/time.h>

KEEP void leaf(void) { NOTHING(); }

KEEP void *stuck(void *unused) {
    __asm__ volatile("0: jmp 0b");
    return unused;
}

static volatile long interruptions;

KEEP void on_alarm(int signal) {
    (void)signal;
    call_from_each_site(targets[interruptions++ * 7 % 200]);
    /* Armed anew each time, so that a slow handler cannot starve the program. */
    ualarm(50, 0);
}

static void fill_while_interrupted(void) {
    signal(SIGALRM, on_alarm);
    ualarm(50, 0);
    long rounds = 0;
    while (rounds < 200 || interruptions < 200) call_from_each_site(targets[rounds++ % 200]);
    signal(SIGALRM, SIG_IGN);
    SAY("calls %ld\ninterruptions %ld", (rounds + interruptions) * SITES, interruptions);
}

int main(int argc, char **argv) {
    long amount = argc > 2 ? atol(argv[2]) : 0;
    if (MODE("arcs") || MODE("starved"))
        for (long i = 0; i < 2 * amount; i++) call_from_each_site(targets[i % amount]);
    if (MODE("starved")) CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}) == 0);
    if (MODE("calls"))
        for (long i = 0; i < amount; i++) leaf();
    if (MODE("one_bin")) {
        start_thread(stuck, NULL);
        start_thread(stuck, NULL);
        while (clock_ms(CLOCK_PROCESS_CPUTIME_ID) < (double)amount) usleep(50000);
        SAY("cpu %f", clock_ms(CLOCK_PROCESS_CPUTIME_ID) / 1e3);
    }
    if (MODE("interrupted")) fill_while_interrupted();
    return 0;
}
