/* As a library, with -DLIBRARY: an exported function that calls another. As a program: loads a copy
 * of the library named second, in the way named first, and leaves no file of it behind. */
#include "common.h"

#ifdef LIBRARY
KEEP void exported_leaf(void) { NOTHING(); }

void exported_entry(void) {
    for (int call = 0; call < 20; call++) exported_leaf();
}
#else
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

int main(int argc, char **argv) {
    char path[64] = "./copy.so";
    int copy = MODE("memfd") ? memfd_create("copy", 0) : open(path, O_CREAT | O_WRONLY, 0700);
    CHECK(sendfile(copy, open(argv[2], O_RDONLY), NULL, 1 << 24) > 0);
    if (MODE("memfd")) snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    else CHECK(close(copy) == 0);

    void *library = dlopen(path, RTLD_NOW);
    CHECK(library != NULL);
    if (MODE("deleted")) CHECK(unlink(path) == 0);
    ((void (*)(void))dlsym(library, "exported_entry"))();
    if (MODE("unloaded")) CHECK(dlclose(library) == 0 && unlink(path) == 0);
    if (MODE("replaced")) CHECK(close(creat("new", 0700)) == 0 && rename("new", path) == 0);
}
#endif
