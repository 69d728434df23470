// Names that need demangling, shortening and telling apart.
#include "common.h"

#include <map>

namespace geometry {

template <typename T> struct Grid {
    KEEP void resize(T, long) { NOTHING(); }
    KEEP void clear() { NOTHING(); }
    KEEP bool operator<(const Grid &) const { return true; }
};

KEEP void scale(int) { NOTHING(); }
KEEP void scale(double) { NOTHING(); }

} // namespace geometry

int main() {
    geometry::Grid<int> grid;
    grid.resize(1, 2);
    geometry::Grid<std::map<int, int>>().clear();
    geometry::Grid<std::map<int, long>>().clear();
    geometry::scale(1);
    geometry::scale(1.0);
    geometry::scale(2.0);
    return grid < grid ? 0 : 1;
}
