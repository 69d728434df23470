//! Numbers that the guard's assembly and Rust share. `build.rs` passes them to the assembler, and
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
    LOCAL_SIGNAL_STACK_START = 16;
    LOCAL_SIGNAL_STACK_SIZE = 24;
    LOCAL_BUSY = 48;
    LOCAL_SIZE = 56;

    // The stacks that the guard switches to.
    WORK_STACKS = 24;
    WORK_STACK_SIZE = 64 << 10;
}
