//! The one way into the runtime's state.
//!
//! Inside the guard the program's signals are blocked, the stack is ours and roomy, and the thread
//! is marked busy, so nothing can re-enter. `errno` is the same afterwards.

use core::ffi::c_void;
use core::sync::atomic::{AtomicU32, Ordering::*, compiler_fence};

use super::{local, signal_stack};
use crate::arch;
use crate::os::{Errno, signal::SignalSet};

/// One bit for each work stack of `asm/guard.S`.
#[unsafe(export_name = "rgmon_work_stacks_taken")]
static WORK_STACKS_TAKEN: AtomicU32 = AtomicU32::new(0);

/// Proof of being inside the guard.
pub struct Guard<'a> {
    /// The signal mask that the thread goes back to.
    pub mask: &'a mut SignalSet,
}

/// `None` if the thread is already inside, which takes a system that refuses to block signals.
pub fn enter<R>(work: impl FnOnce(&mut Guard) -> R) -> Option<R> {
    unsafe extern "C" fn call(work: *mut c_void, mask: &mut SignalSet) {
        // SAFETY: `enter` passes a pointer to this type, and outlives the call.
        let work = unsafe { &mut *work.cast::<&mut dyn FnMut(&mut Guard)>() };
        inside(mask, work);
    }

    if local::get().busy.load(Relaxed) {
        return None;
    }
    let (mut work, mut result) = (Some(work), None);
    let mut once: &mut dyn FnMut(&mut Guard) =
        &mut |guard| result = work.take().map(|work| work(guard));
    // SAFETY: `call` is given the type that it expects.
    unsafe { arch::rgmon_run_guarded(call, (&raw mut once).cast()) };
    result
}

/// For a handler that the kernel entered with the program's signals blocked. On our own signal
/// stack that needs no system call.
#[inline(always)]
pub fn enter_from_handler(context_mask: &mut SignalSet, work: &mut dyn FnMut(&mut Guard)) {
    let busy = &local::get().busy;
    if busy.load(Relaxed) || !signal_stack::has_room_here() {
        enter(|_| work(&mut Guard { mask: context_mask }));
        return;
    }
    busy.store(true, Relaxed);
    // The fences keep the work between the stores, as a nested SIGPROF sees them.
    compiler_fence(SeqCst);
    inside(context_mask, work);
    compiler_fence(SeqCst);
    busy.store(false, Relaxed);
}

/// For code that the assembly has already brought inside.
pub fn inside(mask: &mut SignalSet, work: &mut dyn FnMut(&mut Guard)) {
    let errno = Errno::current();
    let owes_sample = &local::get().owes_sample;
    owes_sample.store(false, Relaxed);
    work(&mut Guard { mask });
    if owes_sample.load(Relaxed) {
        crate::sampling::sample_here();
    }
    errno.make_current();
}

/// Frees the work stacks of threads that a fork left behind. Call outside the guard.
pub fn free_stacks_in_child() {
    WORK_STACKS_TAKEN.store(0, Relaxed);
}
