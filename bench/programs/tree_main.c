/* Drives the generated tree of functions, in which each function has one caller.
 * Usage: tree ROUNDS. It then answers each read of its input, as Redis answers PING. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

unsigned long visited;
void node0(void);

int main(int argc, char **argv) {
    for (long rounds = argc > 1 ? atol(argv[1]) : 1; rounds > 0; rounds--)
        node0();
    fprintf(stderr, "%lu\n", visited);

    char request[64];
    while (read(STDIN_FILENO, request, sizeof request) > 0)
        if (write(STDOUT_FILENO, "+PONG\r\n", 7) != 7)
            return 1;
    return 0;
}
