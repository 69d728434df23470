// Functions that gcc gives no linkage names. Each does its own work, mostly inlined.
volatile long sink;

#define INLINE inline __attribute__((always_inline))

namespace {
struct Reader {
    INLINE void run() { sink = sink + 1; }
};
struct Printer {
    INLINE void run() { sink = sink * 3; }
};
INLINE void scale(int by) { sink = sink << by; }
INLINE void scale(double by) { sink = (long)((double)sink * by); }
} // namespace

// Inlined, and also called through a pointer.
static INLINE void both_ways(int step) { sink = sink - step; }

extern "C" INLINE void public_name() { sink = sink / 7; }

int main(int argc, char **) {
    auto first = [] { sink = sink ^ 5; };
    auto second = [] { sink = sink | 9; };
    auto left = [] { sink = sink & 6; }; auto right = [] { sink = sink % 11; };
    Reader().run(), Printer().run(), first(), second(), left(), right();
    scale(argc), scale(0.5 * argc), public_name(), both_ways(argc);
    void (*volatile pointer)(int) = both_ways;
    pointer(2);
}
