/* plugin_loader MS STEP...: a step is a library to load and call 5 times, for MS each, or one of:
 * close, chdir (to /), neighbour=NAME (the last library loads NAME). */
#include "common.h"
#include <dlfcn.h>

KEEP void callback(void) { NOTHING(); }

KEEP void drive(void *library, int ms) {
    CHECK(library);
    void (*entry)(int, void (*)(void)) = dlsym(library, "entry");
    SAY("address %p", (void *)entry);
    for (int i = 0; i < 5; i++) entry(ms, callback);
}

int main(int argc, char **argv) {
    void *library = NULL;
    int ms = atoi(argv[1]);
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "close") == 0) {
            CHECK(dlclose(library) == 0);
        } else if (strcmp(argv[i], "chdir") == 0) {
            CHECK(chdir("/") == 0);
        } else if (strncmp(argv[i], "neighbour=", 10) == 0) {
            void *(*open_neighbour)(const char *) = dlsym(library, "open_neighbour");
            drive(open_neighbour(argv[i] + 10), ms);
        } else {
            drive(library = dlopen(argv[i], RTLD_LAZY), ms);
        }
    }
    return 0;
}
