/* workers COUNT ARCS: forks workers one at a time. Each takes so many arcs, and exits. Prints the
 * median CPU microseconds that a worker uses after it has called exit. */
#include "../../c-tests/many_arcs.h"
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double own_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    size_t count = (size_t)atol(argv[1]);
    int arcs = atoi(argv[2]);
    double *times = mmap(NULL, count * sizeof *times, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < count; i++) {
        if (fork() == 0) {
            for (int target = 0; target < arcs / SITES; target++) call_from_each_site(targets[target]);
            for (int target = 0; target < arcs % SITES; target++) targets[target]();
            times[i] = own_microseconds();
            exit(0);
        }
        struct rusage used;
        if (wait3(NULL, 0, &used) < 0) return 1;
        timeradd(&used.ru_utime, &used.ru_stime, &used.ru_utime);
        times[i] = (double)used.ru_utime.tv_sec * 1e6 + (double)used.ru_utime.tv_usec - times[i];
    }
    qsort(times, count, sizeof *times, compare);
    printf("%.0f\n", times[count / 2]);
    return 0;
}
