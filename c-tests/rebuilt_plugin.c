/* Spins below a plug-in, and then below another build of it, which takes its name and its address.
 * With -DFRAME=bytes, this file is the plug-in. */
#include "common.h"
#include <dlfcn.h>

#ifdef FRAME
KEEP void plugin(void (*work)(void)) {
    volatile char room[FRAME];
    room[0] = 0;
    work();
    (void)room[0];
}
#else
KEEP void first_work(void) { SPIN(100); }
KEEP void second_work(void) { SPIN(100); }

KEEP void load(const char *path, void (*work)(void)) {
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    void (*plugin)(void (*)(void)) = dlsym(library, "plugin");
    plugin(work);
    CHECK(dlclose(library) == 0);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    load(argv[1], first_work);
    CHECK(rename(argv[2], argv[1]) == 0);
    load(argv[1], second_work);
    return 0;
}
#endif
