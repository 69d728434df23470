/* The periodic work of the tests, whose true times the benchmark compares with sampled ones. */
#include "../../c-tests/frames.c"
