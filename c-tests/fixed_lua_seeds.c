/* Makes Lua repeat its calls exactly. Link it with --wrap=luaS_hash: the one call from outside
 * lstring.c makes the hash seed. The clocks seed the choice of pivots in table.sort. */
#include "common.h"

UNCOUNTED unsigned __wrap_luaS_hash(void) { return 1; }
UNCOUNTED clock_t clock(void) { return 1; }
UNCOUNTED time_t time(time_t *unused) { return unused == NULL; }
