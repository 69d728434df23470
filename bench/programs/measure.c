/* measure FILE COMMAND...: runs a command, and writes to FILE its wait status, its CPU and wall
 * seconds, and its peak memory in bytes. A missing command exits with 127, as in a shell.
 *
 * A process's peak memory includes what it inherits from its parent. This parent is tiny, so even a
 * small command's peak is its own. It is linked statically, so LD_PRELOAD reaches only the command. */
#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double seconds(struct timeval time) { return time.tv_sec + time.tv_usec / 1e6; }

int main(int count, char **words) {
    if (count < 3) return 2;
    double start = now();
    pid_t child = fork();
    if (child == 0) {
        execvp(words[2], words + 2);
        if (errno == ENOENT) _exit(127);
        perror("cannot start");
        _exit(126);
    }
    int status;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) < 0) return 1;
    double wall = now() - start;

    FILE *file = fopen(words[1], "w");
    if (!file) return 1;
    fprintf(file, "[%d, %f, %f, %ld]\n", status, seconds(usage.ru_utime) + seconds(usage.ru_stime), wall,
            usage.ru_maxrss * 1024);
    return fclose(file) != 0;
}
