/* Built in two halves with clang's LTO, which inlines `is_odd` after it has got its hook. */
#ifdef CALLEE
int is_odd(int value) { return value & 1; }
#else
int is_odd(int value);

__attribute__((noinline)) int count_odd(int limit) {
    int found = 0;
    for (int value = 0; value < limit; value++) found += is_odd(value);
    return found;
}

int main(int argc, char **argv) {
    (void)argv;
    return count_odd(70 * argc) != 35;
}
#endif
