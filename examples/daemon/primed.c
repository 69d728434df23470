/* A daemon that reads numbers from the pipe `questions`, and adds to the file `answers` how many
 * primes there are up to each. */
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rgmon.h>

enum { LARGEST = 50000000 };

static bool composite[LARGEST + 1];

__attribute__((noinline)) void strike_multiples(long prime) {
    for (long multiple = prime * prime; multiple <= LARGEST; multiple += prime)
        composite[multiple] = true;
}

__attribute__((noinline)) long count_primes(long last) {
    long count = 0;
    for (long number = 2; number <= last; number++)
        count += !composite[number];
    return count;
}

static FILE *open_file(const char *name, const char *mode) {
    FILE *file = fopen(name, mode);
    if (!file)
        err(1, "cannot open %s", name);
    setlinebuf(file);
    return file;
}

int main(void) {
    if (mkfifo("questions", 0600) != 0 && errno != EEXIST)
        err(1, "cannot make questions");
    /* Open for writing too, so that it does not end when a client leaves. */
    FILE *questions = open_file("questions", "r+");
    FILE *answers = open_file("answers", "w");
    FILE *pid_file = open_file("primed.pid", "w");
    if (daemon(1, 0) != 0)
        err(1, "cannot detach");
    fprintf(pid_file, "%d\n", getpid());
    fclose(pid_file);

    rgmon_region_begin("sieve");
    for (long number = 2; number * number <= LARGEST; number++)
        if (!composite[number])
            strike_multiples(number);
    rgmon_region_end("sieve");

    char line[64];
    while (fgets(line, sizeof line, questions)) {
        /* A region that is entered again accumulates. */
        rgmon_region_begin("query");
        long last = atol(line);
        if (last > LARGEST)
            fprintf(answers, "%ld is too large\n", last);
        else
            fprintf(answers, "%ld %ld\n", last, count_primes(last));
        rgmon_region_end("query");
    }
    return 0;
}
