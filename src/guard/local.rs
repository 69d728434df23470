//! The runtime's thread-local block, defined in `asm/guard.S`. A new thread's is all zeros.
//!
//! Only its own thread touches it. The fields are atomic for that thread's signal handlers.

use core::mem::offset_of;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use crate::arch::{self, layout};
use crate::os::signal::AtomicSignalSet;

#[repr(C)]
pub struct Local {
    /// See `signals::masks`.
    pub hidden: [AtomicSignalSet; 2],
    /// The signal stack that the kernel has, be it ours or the program's.
    pub signal_stack_start: AtomicUsize,
    pub signal_stack_size: AtomicUsize,
    /// The thread's record in `threads`, or null.
    pub thread: AtomicPtr<()>,
    /// The lowest address of our signal stack for this thread, or 0.
    pub own_signal_stack: AtomicUsize,
    /// The thread is inside the guard.
    pub busy: AtomicBool,
    /// A tick came while the thread was busy.
    pub owes_sample: AtomicBool,
}

const _: () = {
    assert!(offset_of!(Local, signal_stack_start) == layout::LOCAL_SIGNAL_STACK_START);
    assert!(offset_of!(Local, signal_stack_size) == layout::LOCAL_SIGNAL_STACK_SIZE);
    assert!(offset_of!(Local, busy) == layout::LOCAL_BUSY);
    assert!(size_of::<Local>() == layout::LOCAL_SIZE);
};

#[inline(always)]
pub fn get<'a>() -> &'a Local {
    // SAFETY: the block has this layout, zeros are valid, and it lasts as long as the thread.
    unsafe { &*arch::guard_local().cast() }
}
