// Built twice, once with -DSECOND, and with line tables only.
#include "line_tables.h"

#ifdef SECOND
volatile int sink;

__attribute__((noinline)) void second() {
    Right::step();
    Left::step(false);
}
#else
void second();

int main() {
    Left::step(true);
    auto outer = []() INLINE {
        sink = 4;
        auto inner = []() INLINE { sink = 5; };
        inner();
        sink = 6;
    };
    outer();
    second();
    outer();
}
#endif
