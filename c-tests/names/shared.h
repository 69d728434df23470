/* One source function, of which each file that includes this gets a copy. */
extern volatile long sink;

static __attribute__((noinline)) void from_header(long value) { sink = sink + value; }
