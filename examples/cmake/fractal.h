#pragma once

#include <complex>

namespace fractal {

// How many steps the point takes to escape, or `limit` if it stays.
int escape_time(std::complex<double> point, int limit);

}
