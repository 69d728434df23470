/* reloads LIBRARY N stays|moves: loads the plug-in N times, at one address or at a new one each time.
 * Each time its `entry` gets one call, which is hot. Prints how much the process grew in the second
 * half, and at how many addresses the plug-in was. */
#include "common.h"
#include <dlfcn.h>
#include <stdint.h>
#include <sys/mman.h>

KEEP void callback(void) { NOTHING(); }

static long resident_pages(void) {
    long pages = 0;
    FILE *sizes = fopen("/proc/self/statm", "r");
    CHECK(sizes && fscanf(sizes, "%*d %ld", &pages) == 1 && fclose(sizes) == 0);
    return pages;
}

int main(int argc, char **argv) {
    CHECK(argc == 4);
    int loads = atoi(argv[2]), addresses = 0;
    long halfway = 0;
    void (*previous)(int, void (*)(void)) = NULL;
    for (int load = 0; load < loads; load++) {
        void *library = dlopen(argv[1], RTLD_NOW);
        CHECK(library);
        void (*entry)(int, void (*)(void)) = dlsym(library, "entry");
        addresses += entry != previous;
        (previous = entry)(1, callback);
        CHECK(dlclose(library) == 0);
        void *page = (void *)((uintptr_t)entry & -(uintptr_t)4096);
        if (strcmp(argv[3], "moves") == 0) mmap(page, 4096, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (load == loads / 2) halfway = resident_pages();
    }
    SAY("grown_kib %ld", 4 * (resident_pages() - halfway));
    SAY("addresses %d", addresses);
    return 0;
}
