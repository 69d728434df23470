/* Prints "ready", and then the number of each signal that it gets, on a line of its own. It ends
 * when its input does. With "leave", it first moves to a process group of its own. */
#include "../common.h"

static void print_number(int signal, siginfo_t *info, void *context) {
    (void)context;
    int value = info->si_code == SI_QUEUE ? info->si_value.sival_int : 0;
    dprintf(STDOUT_FILENO, value ? "%d with %d\n" : "%d\n", signal, value);
}

int main(int argc, char **argv) {
    if (MODE("leave")) CHECK(setpgid(0, 0) == 0);
    struct sigaction action = {.sa_sigaction = print_number, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigfillset(&action.sa_mask);
    int signals[] = {SIGTERM, SIGINT, SIGUSR2, SIGPWR, SIGRTMIN + 1};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) sigaction(signals[i], &action, NULL);
    dprintf(STDOUT_FILENO, "ready\n");
    while (getchar() != EOF) {}
    return 0;
}
