//! Numbers that the assembly and Rust share. `build.rs` passes them to the assembler, and
//! each Rust type asserts that it matches.

macro_rules! shared_with_assembly {
    ($($name:ident = $value:expr;)*) => {
        $(pub const $name: usize = $value;)*
        #[allow(dead_code, reason = "only build.rs reads the list")]
        pub const ALL: &[(&str, usize)] = &[$((stringify!($name), $name)),*];
    };
}

shared_with_assembly! {
    // Offsets in the guard's thread-local block, `guard::local::Local`.
    LOCAL_BUSY = 0;
    LOCAL_OWN_SIGNAL_STACK = 24;
    LOCAL_SIZE = 80;

    // Offsets in `signal_frame::HandlerEntry`.
    HANDLER_ENTRY_FRAME = 0;
    HANDLER_ENTRY_INFO = 8;
    HANDLER_ENTRY_CONTEXT = 16;
    HANDLER_ENTRY_HANDLER = 24;
    HANDLER_ENTRY_MASK = 32;
    HANDLER_ENTRY_SIGNAL = 40;
    HANDLER_ENTRY_SIZE = 48;

    // The offset of `signal_frame::note` in a context, and one of its bits.
    CONTEXT_NOTE = 232;
    NOTE_SHOWS_PROGRAM_STACK = 2;

    // The stacks that the guard switches to.
    WORK_STACKS = 24;
    WORK_STACK_SIZE = 64 << 10;
    // A work stack's room, and as much again as Go's handlers need.
    SIGNAL_STACK_SIZE = WORK_STACK_SIZE + (32 << 10);
}
