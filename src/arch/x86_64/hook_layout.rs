//! Numbers that the hook's assembly and Rust share; see `layout`.

shared_with_assembly! {
    // Offsets in the hook's thread-local block, `hook::Local`. Before the library is relocated, the
    // hook reads the first in glibc's thread control block instead, where it is always zero.
    HOOK_LOCAL_TABLE = 32;
    HOOK_LOCAL_COUNTERS = 40;
    HOOK_LOCAL_SIZE = 48;

    TABLE_BIAS = 8;
    ENTRY_CALLER = 0;
    ENTRY_CALLEE = 8;
    ENTRY_COUNT = 16;
    ENTRY_EXTRA = 24;
    ENTRY_SIZE = 32;

    // Entry 0 is the header, with other meanings for the same words.
    ENTRY_KEYS = ENTRY_CALLER;
    ENTRY_SPREAD = ENTRY_COUNT;
    ENTRY_MASK = ENTRY_EXTRA;

    // A hash counts in bytes of code, and this many share an entry.
    HASH_GRAIN = 4;
    SCATTER = 0x61c8_8647;
    STRIDE_SHIFT = 30;
    // In place of a callee: the entry is taken, but holds no arc.
    TAKEN = 1;
    HOT_CALLS = 4096;

    EXECUTABLE_START = 0;
    EXECUTABLE_LENGTH = 8;
    EXECUTABLE_MODULES = 16;
}
