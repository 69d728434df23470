//! The guard: the one way into the runtime's state.
//!
//! Inside the guard the program's signals are blocked, the stack is a roomy one of ours, and the
//! thread is marked busy. So nothing can re-enter the runtime on this thread. `errno` is the same
//! afterwards.

pub mod local;
mod lock;

use core::ffi::c_void;
use core::sync::atomic::{AtomicU32, Ordering::*, compiler_fence};

use crate::arch::{self, signal_frame};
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

/// Whether the calling thread is inside the guard, as seen by a signal handler.
#[inline(always)]
pub fn is_entered() -> bool {
    local::get().busy.load(Relaxed) && !local::get().is_shared.load(Relaxed)
}

/// Runs `work` inside the guard. Returns `None` without running it if the thread is already inside,
/// which can happen only where a sandbox refuses to block signals.
pub fn enter<R>(work: impl FnOnce(&mut Guard) -> R) -> Option<R> {
    unsafe extern "C" fn call(work: *mut c_void, mask: *mut u64) {
        // SAFETY: `enter` passes a pointer to this type, and the assembly one to the saved mask.
        unsafe { entered(&mut *mask.cast(), *work.cast::<&mut dyn FnMut(&mut Guard)>()) };
    }

    if is_entered() {
        return None;
    }
    let (mut work, mut result) = (Some(work), None);
    let mut once: &mut dyn FnMut(&mut Guard) =
        &mut |guard| result = work.take().map(|work| work(guard));
    // SAFETY: `call` is given the type that it expects.
    unsafe { arch::rgmon_run_guarded(call, (&raw mut once).cast()) };
    result
}

/// Runs `work` inside the guard, on the present stack and with the present mask. That saves a
/// signal handler the system calls of [`enter`].
///
/// # Safety
/// The caller is a handler that runs with the program's signals blocked, on a roomy stack of ours,
/// in a thread that is not busy.
#[inline(always)]
pub unsafe fn enter_in_place(context_mask: &mut SignalSet, work: &mut dyn FnMut(&mut Guard)) {
    let busy = &local::get().busy;
    busy.store(true, Relaxed);
    // The fences keep the work between the stores, as a nested handler sees them.
    compiler_fence(SeqCst);
    // SAFETY: as the caller promised, and the thread is now marked.
    unsafe { entered(context_mask, work) };
    compiler_fence(SeqCst);
    busy.store(false, Relaxed);
}

/// Calls `work` with a [`Guard`], and restores `errno` afterwards.
///
/// # Safety
/// The thread is inside the guard, as after the assembly of the hook's slow path.
pub unsafe fn entered(mask: &mut SignalSet, work: &mut dyn FnMut(&mut Guard)) {
    let errno = Errno::current();
    work(&mut Guard { mask });
    errno.make_current();
}

/// Runs `read`, and abandons it if it faults, as it may on memory that another thread unmaps just
/// then. This works only in the handler of a tick, where SIGSEGV and SIGBUS are not blocked.
///
/// # Safety
/// `read` takes no lock, and leaves nothing half changed at any point.
pub unsafe fn try_reading(_: &Guard, mut read: &mut dyn FnMut()) {
    unsafe extern "C" fn call(read: *mut c_void) {
        // SAFETY: `try_reading` passes a pointer to this type, and outlives the call.
        unsafe { (*read.cast::<&mut dyn FnMut()>())() };
    }
    // SAFETY: `call` is given the type that it expects, and may be abandoned.
    unsafe {
        signal_frame::rgmon_try(call, (&raw mut read).cast(), local::get().recovery.as_ptr())
    };
}

/// For the handler of a fault. True if the fault was in [`try_reading`], which now ends.
pub fn recover_from_fault(context: &mut libc::ucontext_t) -> bool {
    let recovery = local::get().recovery.load(Relaxed);
    let depth = recovery.wrapping_sub(signal_frame::interrupted_stack_pointer(context));
    let is_inside = depth < arch::layout::WORK_STACK_SIZE;
    if is_inside {
        signal_frame::abandon_try(context, recovery);
    }
    is_inside
}

/// Frees the work stacks of threads that a fork left behind. Call outside the guard.
pub fn free_stacks_in_child() {
    WORK_STACKS_TAKEN.store(0, Relaxed);
}
