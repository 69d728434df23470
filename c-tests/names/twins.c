/* Two functions with the same code, for a linker to fold, and one with a second name. */
volatile long sink;

__attribute__((noinline)) void add(long value) { sink = sink + value; }
__attribute__((noinline)) void checksum(long value) { sink = sink + value; }
__attribute__((noinline)) void other(long value) { sink = sink * value; }
void __internal_other(long value) __attribute__((alias("other")));

int main(int argc, char **argv) {
    (void)argv;
    add(argc), other(argc);
    for (int round = 0; round < 10; round++) checksum(argc);
}
