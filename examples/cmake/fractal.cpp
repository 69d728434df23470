#include "fractal.h"

int fractal::escape_time(std::complex<double> point, int limit) {
    std::complex<double> z;
    int steps = 0;
    // The slow spot: std::abs calls libm's hypot. Try std::norm(z) <= 4.
    while (steps < limit && std::abs(z) <= 2) {
        z = z * z + point;
        steps++;
    }
    return steps;
}
