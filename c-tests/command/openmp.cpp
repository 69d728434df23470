// OpenMP regions in C++. Each takes 60 ms in each of two threads.
#include "../common.h"

#ifdef INLINED
#define HOLDER __attribute__((always_inline))
#else
#define HOLDER KEEP
#endif

namespace grid {
template <typename T> struct Field {
    HOLDER void smooth(T) {
#pragma omp parallel num_threads(2)
        SPIN(60);
        NOTHING();
    }
};
} // namespace grid

namespace {
HOLDER inline void hidden() {
#pragma omp parallel num_threads(2)
    SPIN(60);
    NOTHING();
}
} // namespace

struct Mesh {
    HOLDER Mesh() {
#pragma omp parallel num_threads(2)
        SPIN(60);
        NOTHING();
    }
};

KEEP void with_lambda() {
    auto step = []() HOLDER {
#pragma omp parallel num_threads(2)
        SPIN(60);
        NOTHING();
    };
    step();
    NOTHING();
}

int main() {
    grid::Field<int>().smooth(1);
    grid::Field<double>().smooth(1);
    hidden();
    Mesh mesh;
    with_lambda();
    return 0;
}
