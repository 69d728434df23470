/* For glibc before 2.28, which has no C11 threads. The compiler looks here last. */

typedef pthread_t thrd_t;
enum { thrd_success };

#define thrd_create(...) lacking("thrd_create", __VA_ARGS__)
#define thrd_join(...) lacking("thrd_join", __VA_ARGS__)
