// With a virtual base, a constructor and a destructor each have variants that call one another.
#define KEEP __attribute__((noinline))

volatile long sink;

struct Base {
    long value = 1;
};

struct Shape : virtual Base {
    KEEP Shape();
    KEEP ~Shape();
};

#define STEP sink = sink * 3 + value
Shape::Shape() { STEP, STEP, STEP, STEP; }
Shape::~Shape() { STEP, STEP, STEP, STEP; }

int main() {
    for (int round = 0; round < 6; round++) Shape shape;
}
