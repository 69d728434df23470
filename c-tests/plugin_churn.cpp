// plugin_churn ROUNDS FIRST SECOND: each round loads one of two libraries in turn, throws through it
// and unloads it, while another thread allocates and throws. thrower: one call a round.
#include "common.h"
#include <dlfcn.h>

static int stop;

extern "C" KEEP void thrower() {
    void *volatile block = malloc(5000);
    free(block);
    throw 1;
}

static void *throw_alongside(void *) {
    while (!__atomic_load_n(&stop, __ATOMIC_RELAXED)) {
        try {
            throw 2;
        } catch (int) {
        }
    }
    return nullptr;
}

int main(int, char **argv) {
    pthread_t thread = start_thread(throw_alongside, nullptr);
    for (int round = 0; round < atoi(argv[1]); round++) {
        void *library = dlopen(argv[2 + round % 2], RTLD_NOW);
        CHECK(library);
        try {
            reinterpret_cast<void (*)(int, void (*)())>(dlsym(library, "entry"))(0, thrower);
            CHECK(!"the exception arrives");
        } catch (int) {
        }
        CHECK(dlclose(library) == 0);
    }
    __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
    pthread_join(thread, nullptr);
}
