// Square::area: 30 calls. twice<int>: 20. fail: 5. on_unwind: 5. before_main, after_main: 1 each.
#include "common.h"

extern "C" {
KEEP void before_main() { NOTHING(); }
KEEP void after_main() { NOTHING(); }
KEEP void on_unwind() { NOTHING(); }
}

struct Global {
    Global() { before_main(); }
    ~Global() { after_main(); }
} global;

struct Guard {
    ~Guard() { on_unwind(); }
};

struct Shape {
    virtual int area() const = 0;
};

struct Square : Shape {
    KEEP int area() const override {
        NOTHING();
        return 4;
    }
};

template <typename Number> KEEP Number twice(Number number) {
    NOTHING();
    return number * 2;
}

KEEP void fail(int code) {
    Guard guard;
    throw code;
}

int main() {
    Square square;
    Shape *volatile shape = &square;
    int sum = 0;
    for (int i = 0; i < 30; i++) sum += shape->area();
    for (int i = 0; i < 20; i++) sum += twice(i);
    for (int i = 0; i < 5; i++) {
        try {
            fail(i);
        } catch (int code) {
            sum += code;
        }
    }
    CHECK(sum == 120 + 380 + 10);
}
