//! The thread-local block of `asm/hook.S`. A new thread's is all zeros.
//!
//! Only its own thread touches it. The fields are atomic for that thread's signal handlers.

use core::mem::offset_of;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::Thread;
use crate::arch::{self, layout};

use crate::signals::masks::Hidden;

#[repr(C)]
pub struct Local {
    pub hidden: Hidden,
    /// The signal stack that the kernel has, be it ours or the program's.
    pub signal_stack_start: AtomicUsize,
    pub signal_stack_size: AtomicUsize,
    /// Where the hook finds the arc table.
    pub table: AtomicUsize,
    /// This thread's counts of the arcs that have a shortcut.
    pub counters: AtomicPtr<u8>,
    pub thread: AtomicPtr<Thread>,
    pub busy: AtomicBool,
    /// A tick came while the thread was busy.
    pub owes_sample: AtomicBool,
}

const _: () = {
    assert!(offset_of!(Local, signal_stack_start) == layout::LOCAL_SIGNAL_STACK_START);
    assert!(offset_of!(Local, signal_stack_size) == layout::LOCAL_SIGNAL_STACK_SIZE);
    assert!(offset_of!(Local, table) == layout::LOCAL_TABLE);
    assert!(offset_of!(Local, counters) == layout::LOCAL_COUNTERS);
    assert!(offset_of!(Local, busy) == layout::LOCAL_BUSY);
    assert!(size_of::<Local>() == layout::LOCAL_SIZE);
};

#[inline(always)]
pub fn get<'a>() -> &'a Local {
    // SAFETY: the block has this layout, zeros are valid, and it lasts as long as the thread.
    unsafe { &*arch::thread_pointer().wrapping_offset(arch::thread_storage_offset()).cast() }
}
