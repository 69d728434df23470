//! Numbers that the assembly and Rust share. `build.rs` passes them to the assembler, and each
//! Rust type asserts that it matches.

macro_rules! shared_with_assembly {
    ($($name:ident = $value:expr;)*) => {
        $(pub const $name: usize = $value;)*
        #[allow(dead_code, reason = "only build.rs reads the list")]
        pub const ALL: &[(&str, usize)] = &[$((stringify!($name), $name)),*];
    };
}

shared_with_assembly! {
    LOCAL_SIGNAL_STACK_START = 16;
    LOCAL_SIGNAL_STACK_SIZE = 24;
    // Before the library is relocated, the hook reads this offset of glibc's thread control
    // block instead, which is always zero there.
    LOCAL_TABLE = 32;
    LOCAL_COUNTERS = 40;
    LOCAL_BUSY = 56;
    LOCAL_SIZE = 64;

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

    WORK_STACKS = 24;
    WORK_STACK_SIZE = 64 << 10;
}
