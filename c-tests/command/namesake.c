/* Compiled twice under two file names, once with -DSECOND, for two static functions of one name. */
#include "common.h"

KEEP static void helper(void) { NOTHING(); }

#ifdef SECOND
KEEP void second(void) {
    for (int round = 0; round < 5; round++) helper();
}
#else
void second(void);

int main(void) {
    helper();
    second();
}
#endif
