#include "table.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

/* The slow spot: far too few for the words that arrive. Try 16384. */
enum { BUCKETS = 64 };

struct entry {
    struct entry *next;
    unsigned long count;
    char word[];
};

static struct entry *buckets[BUCKETS];

__attribute__((noinline)) unsigned hash(const char *word) {
    unsigned sum = 0;
    while (*word)
        sum = sum * 31 + (unsigned char)*word++;
    return sum;
}

__attribute__((noinline)) struct entry *find(struct entry *chain, const char *word) {
    while (chain && strcmp(chain->word, word) != 0)
        chain = chain->next;
    return chain;
}

unsigned long table_add(const char *word) {
    struct entry **bucket = &buckets[hash(word) % BUCKETS];
    struct entry *entry = find(*bucket, word);
    if (!entry) {
        entry = calloc(1, sizeof *entry + strlen(word) + 1);
        if (!entry)
            err(1, "cannot add %s", word);
        strcpy(entry->word, word);
        entry->next = *bucket;
        *bucket = entry;
    }
    return ++entry->count;
}
