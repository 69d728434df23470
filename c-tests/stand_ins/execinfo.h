/* For musl, which has no such header. The compiler looks here last. */

#define backtrace(...) lacking("backtrace", __VA_ARGS__)
