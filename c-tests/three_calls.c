/* work: 3 calls and 0.3 s. main: 0.1 s. An argument replaces the 100 ms of each step. */
#include "common.h"

KEEP void work(int ms) { SPIN(ms); }

int main(int argc, char **argv) {
    int ms = argc > 1 ? atoi(argv[1]) : 100;
    for (int i = 0; i < 3; i++) work(ms);
    SPIN(ms);
    return 0;
}
