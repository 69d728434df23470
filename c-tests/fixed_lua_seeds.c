/* Makes Lua repeat its calls exactly, wherever and whenever it runs. Link it with --wrap=luaS_hash
 * and --wrap=luaS_new. */
#include "common.h"

void *luaS_newlstr(void *state, const char *text, size_t length);

/* The one call from outside lstring.c makes the hash seed. */
UNCOUNTED unsigned __wrap_luaS_hash(void) { return 1; }

/* Goes round a cache that is keyed by the text's address. */
UNCOUNTED void *__wrap_luaS_new(void *state, const char *text) {
    return luaS_newlstr(state, text, strlen(text));
}

/* These seed the choice of pivots in table.sort. */
UNCOUNTED clock_t clock(void) { return 1; }
UNCOUNTED time_t time(time_t *unused) { return unused == NULL; }
