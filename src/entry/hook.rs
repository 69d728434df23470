//! The hook's slow path, for a call that the assembly could not count, or when patching is due.

use core::sync::atomic::Ordering::Relaxed;

use crate::arch::hook::{Call, Reason};
use crate::control::{self, start};
use crate::os::{process, signal::SignalSet};
use crate::state::{self, Phase};
use crate::{counting, guard, patching};

/// Called by `asm/hook.S`. Starts profiling if this is the first call, and then does what
/// `call.reason` asks. `mask` is the signal mask that the thread gets back afterwards.
///
/// # Safety
/// The assembly has entered the guard, and `call` is the call that this thread is making.
#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_miss(call: &Call, mask: &mut SignalSet) {
    let work = |guard: &mut guard::Guard| {
        // The loader runs ifunc resolvers before libc has set `environ`.
        let is_ready = || start::LIBC_IS_READY.load(Relaxed) || !process::environment().is_null();
        if state::phase() == Phase::Dormant && is_ready() {
            start::start(guard);
        }
        if state::is_profiling() {
            let thread = control::thread::current(guard);
            match call.reason {
                // SAFETY: as the caller promised.
                Reason::Uncounted => unsafe {
                    counting::count(guard, thread, call);
                    patching::count_in_place(guard, call.callee, false);
                },
                Reason::ReviewDue => patching::review_counts(guard),
                Reason::QueueFull => patching::switch_off_listed_sites(guard),
            }
        }
    };
    // SAFETY: as the caller promised.
    unsafe { guard::entered(mask, &mut |guard| control::inside_guard(guard, work)) };
}
