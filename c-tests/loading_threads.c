/* Each argument is a plug-in, which a thread of its own loads, calls and unloads 300 times.
 * With -DPLUG_IN it is that plug-in, which calls getppid. */
#include "common.h"
#include <dlfcn.h>

#ifdef PLUG_IN
void *volatile address;

int run(void) {
#ifdef TAKES_ADDRESS
    address = (void *)getppid;
#endif
    return getppid();
}
#else
static void *reload(void *path) {
    for (int round = 0; round < 300; round++) {
        void *plugin = dlopen(path, RTLD_LAZY);
        CHECK(plugin);
        for (int i = 0; i < 10; i++) CHECK(dlsym(plugin, "run"));
        ((int (*)(void))dlsym(plugin, "run"))();
        dlclose(plugin);
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[argc];
    for (int i = 1; i < argc; i++) threads[i] = start_thread(reload, argv[i]);
    for (int i = 1; i < argc; i++) pthread_join(threads[i], NULL);
    return 0;
}
#endif
