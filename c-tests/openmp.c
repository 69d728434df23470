/* cell: 400 calls and 0.4 s, shared between OpenMP's threads. */
#include "common.h"

KEEP void cell(void) { SPIN(1); }

int main(void) {
#ifdef _OPENMP
#pragma omp parallel for num_threads(4)
#endif
    for (int i = 0; i < 400; i++) cell();
    return 0;
}
