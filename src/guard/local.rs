//! The runtime's thread-local block, defined in `asm/guard.S`. A new thread's is all zeros.
//!
//! Only its own thread touches it. The fields are atomic for that thread's signal handlers.

use core::mem::offset_of;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU8, AtomicUsize};

use crate::arch::{self, layout};
use crate::os::signal::AtomicSignalSet;

#[repr(C)]
pub struct Local {
    /// The thread is inside the guard.
    pub busy: AtomicBool,
    /// `clone` has made another thread that uses this same block, so `busy` says nothing.
    pub is_shared: AtomicBool,
    /// The thread's record in `threads`, or null.
    pub thread: AtomicPtr<()>,
    /// The stack pointer at which `guard::try_reading` can recover from a fault, or 0.
    pub recovery: AtomicUsize,
    /// The lowest address of our signal stack for this thread, or 0.
    pub own_signal_stack: AtomicUsize,
    pub program_stack: ProgramStack,
    pub wait: Wait,
}

/// The signal stack that the program has set; see `signals::program_stack`.
pub struct ProgramStack {
    pub start: AtomicUsize,
    pub size: AtomicUsize,
    pub flags: AtomicI32,
    /// The program has called `sigaltstack` in this thread.
    pub was_set: AtomicBool,
}

/// The wait that the thread is in; see `signals::waits`.
pub struct Wait {
    /// The mask that the wait uses in place of the thread's.
    pub mask: AtomicSignalSet,
    /// The waiting wrapper's stack pointer while `mask` is in force, or 0.
    pub stack_pointer: AtomicUsize,
    /// Whose signals have come during the wait: a bit for the runtime's, and one for the program's.
    pub interrupters: AtomicU8,
}

const _: () = {
    assert!(offset_of!(Local, busy) == layout::LOCAL_BUSY);
    assert!(offset_of!(Local, own_signal_stack) == layout::LOCAL_OWN_SIGNAL_STACK);
    assert!(size_of::<Local>() == layout::LOCAL_SIZE);
};

#[inline(always)]
pub fn get<'a>() -> &'a Local {
    // SAFETY: the block has this layout, zeros are valid, and it lasts as long as the thread.
    unsafe { &*arch::guard_local().cast() }
}
