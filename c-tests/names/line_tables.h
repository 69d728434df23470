// Inlined functions of one name in one file. Each source file keeps other lines of Left::step.
extern volatile int sink;

#define INLINE __attribute__((always_inline))

struct Left {
    INLINE static void step(bool is_first) {
        if (is_first)
            sink = 1;
        sink = 2;
    }
};

struct Right {
    INLINE static void step() { sink = 3; }
};
