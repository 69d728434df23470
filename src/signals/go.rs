//! Detects Go's runtime, which handles signals without libc. The rest of `signals` must allow for
//! it.
//!
//! Go reads and sets each thread's signal stack by raw system calls, takes ours for its own if it
//! finds that there, and dies if one of its handlers starts anywhere else. It also exits by a raw
//! system call.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::guard::Guard;
use crate::modules;

static IS_PRESENT: AtomicBool = AtomicBool::new(false);

/// True once Go code has installed a signal handler, which its runtime does as it starts.
pub fn is_present() -> bool {
    IS_PRESENT.load(Relaxed)
}

/// Looks at a handler that asks for the signal stack, as all of Go's do.
pub(super) fn notice_handler(guard: &Guard, handler: usize) {
    // SAFETY: the program has just installed this code as a handler, so it keeps it loaded.
    if !is_present() && unsafe { modules::find(guard, handler) }.is_some_and(|it| it.module.is_go) {
        IS_PRESENT.store(true, Relaxed);
    }
}
