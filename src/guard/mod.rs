//! The guard: the one way into the runtime's state.
//!
//! Inside the guard the program's signals are blocked, the stack is a roomy one of ours, and the
//! thread is marked busy. So nothing can re-enter the runtime on this thread. `errno` is the same
//! afterwards.

pub mod local;
mod lock;

use core::ffi::c_void;
use core::sync::atomic::{AtomicU32, Ordering::*, compiler_fence};

use crate::arch;
use crate::os::{Errno, signal::SignalSet};
pub use lock::{Held, Lock};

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
    unsafe extern "C" fn call(work: *mut c_void, mask: *mut u64) {
        // SAFETY: `enter` passes a pointer to this type, and the assembly one to the saved mask.
        unsafe { entered(&mut *mask.cast(), *work.cast::<&mut dyn FnMut(&mut Guard)>()) };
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

/// Enters without a system call.
///
/// # Safety
/// The caller is a handler that runs with the program's signals blocked, on a roomy stack of ours,
/// in a thread that is not busy.
#[inline(always)]
pub unsafe fn enter_in_place(context_mask: &mut SignalSet, work: &mut dyn FnMut(&mut Guard)) {
    let busy = &local::get().busy;
    busy.store(true, Relaxed);
    // The fences keep the work between the stores, as a nested SIGPROF sees them.
    compiler_fence(SeqCst);
    // SAFETY: as the caller promised, and the thread is now marked.
    unsafe { entered(context_mask, work) };
    compiler_fence(SeqCst);
    busy.store(false, Relaxed);
}

/// Gives `work` its proof.
///
/// # Safety
/// The thread is inside the guard, as after the assembly of the hook's slow path.
pub unsafe fn entered(mask: &mut SignalSet, work: &mut dyn FnMut(&mut Guard)) {
    let errno = Errno::current();
    work(&mut Guard { mask });
    errno.make_current();
}

/// Frees the work stacks of threads that a fork left behind. Call outside the guard.
pub fn free_stacks_in_child() {
    WORK_STACKS_TAKEN.store(0, Relaxed);
}
