/* A library. `entry` calls the function that -DWORK names, which uses some CPU time and calls back. */
#include "common.h"
#include <dlfcn.h>

#ifndef WORK
#define WORK plugin_work
#endif

KEEP static void plugin_leaf(void) { NOTHING(); }

KEEP static void WORK(int ms, void (*callback)(void)) {
    /* With time to spend, it also makes enough calls for their sites to be patched. */
    for (int i = 0; i < (ms ? 5000 : 0); i++) plugin_leaf(), callback();
    if (ms) SPIN(ms);
    if (!ms) callback();
}

void entry(int ms, void (*callback)(void)) { WORK(ms, callback); }

/* dlopen searches the run path of the module that calls it. */
void *open_neighbour(const char *name) { return dlopen(name, RTLD_NOW); }

KEEP static void on_unload(void) { NOTHING(); }
__attribute__((destructor)) static void unload(void) { on_unload(); }
