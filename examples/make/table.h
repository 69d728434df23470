#ifndef TABLE_H
#define TABLE_H

/* Counts one more use of the word, and returns its count so far. */
unsigned long table_add(const char *word);

#endif
