// Unwinds through the runtime's own frames: a throw from a handler that the runtime calls, and the
// cancellation of a thread that waits in a wrapper.
#include "common.h"

static int cleanups;

struct Cleanup {
    ~Cleanup() { cleanups++; }
};

static void throw_it(int signal) { throw signal; }

static void *wait_for_ever(void *) {
    Cleanup cleanup;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    int signal;
    sigwait(&set, &signal);
    return nullptr;
}

int main() {
    struct sigaction action = {};
    action.sa_handler = throw_it;
    action.sa_flags = SA_RESETHAND;
    CHECK(sigaction(SIGTERM, &action, nullptr) == 0);
    // raise is declared not to throw, so it is called through a pointer that may.
    int (*volatile may_throw)(int) = raise;
    int caught = 0;
    try {
        may_throw(SIGTERM);
    } catch (int signal) {
        caught = signal;
    }
    CHECK(caught == SIGTERM);

    pthread_t thread;
    void *result;
    CHECK(pthread_create(&thread, nullptr, wait_for_ever, nullptr) == 0);
    usleep(20000);
    CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
    CHECK(result == PTHREAD_CANCELED);
    SAY("cleanups %d", cleanups);
}
