/* Prints an address in the PLT stub of `labs`, as a non-PIE program sees it. */
#include "common.h"

int main(void) {
    long (*volatile stub)(long) = labs;
    SAY("stub %lu", (unsigned long)stub);
    return (int)stub(0);
}
