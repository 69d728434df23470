/* Counts the distinct words among a million random ones. */
#include <stdio.h>
#include <stdlib.h>

#include "table.h"

enum { WORDS = 1000000, LETTERS = 3 };

int main(void) {
    unsigned long distinct = 0;
    for (int i = 0; i < WORDS; i++) {
        char word[LETTERS + 1] = "";
        for (int letter = 0; letter < LETTERS; letter++)
            word[letter] = 'a' + rand() % 26;
        distinct += table_add(word) == 1;
    }
    printf("%d words, %lu distinct\n", WORDS, distinct);
    return 0;
}
