/* library_calls ROUNDS: a report writer that leans on libc, with 88,000 library calls in each round.
 * It measures its line again for each letter, writes letter by letter, allocates many small records,
 * and does some work of its own. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

enum { LINE = 4000, RECORDS = 40000, CHECKSUM_PASSES = 300 };

KEEP static void fill_line(char *line, int round) {
    for (size_t place = 0; place < strlen(line); place++) line[place] = (char)('a' + (place + (size_t)round) % 26);
}

KEEP static void write_letters(int file, const char *line) {
    while (*line && write(file, line, 1) == 1) line++;
}

KEEP static void churn_records(void) {
    for (size_t count = 0; count < RECORDS; count++) {
        void *volatile record = malloc(16 + count % 13 * 16);
        free(record);
    }
}

KEEP static unsigned long checksum(const char *line, unsigned long sum) {
    for (int place = 0; place < LINE * CHECKSUM_PASSES; place++) sum = sum * 33 + (unsigned char)line[place % 2048];
    return sum;
}

int main(int argc, char **argv) {
    static char line[LINE + 1];
    int nowhere = open("/dev/null", O_WRONLY);
    unsigned long sum = 0;
    memset(line, ' ', LINE);
    for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
        fill_line(line, round);
        write_letters(nowhere, line);
        churn_records();
        sum = checksum(line, sum);
    }
    printf("%lu\n", sum);
    return 0;
}
