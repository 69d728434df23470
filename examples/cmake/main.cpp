// Draws the Mandelbrot set in text.
#include <iostream>

#include <rgmon.h>

#include "fractal.h"

constexpr int columns = 78, rows = 40, limit = 30000;

void draw_rows(int first, int end) {
    for (int row = first; row < end; row++) {
        for (int column = 0; column < columns; column++) {
            std::complex<double> point(column * 2.6 / columns - 2, row * 2.4 / rows - 1.2);
            int steps = fractal::escape_time(point, limit);
            std::cout << (steps == limit ? '#' : steps > 8 ? '.' : ' ');
        }
        std::cout << '\n';
    }
}

int main() {
    draw_rows(0, rows / 2);

    rgmon::Region region("bottom");
    draw_rows(rows / 2, rows);
}
