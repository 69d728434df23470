//! The hook's slow path, for a call that the assembly could not count by itself.

use core::sync::atomic::Ordering::Relaxed;

use crate::control::{self, start};
use crate::counting::{self, Call};
use crate::guard;
use crate::os::{process, signal::SignalSet};
use crate::state::{self, Phase};

/// # Safety
/// The assembly has entered the guard, and `call` is the call that this thread is making.
#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_miss(call: &Call, mask: &mut SignalSet) {
    let mut work = |guard: &mut guard::Guard| {
        // The loader runs ifunc resolvers before libc has set `environ`.
        let is_ready = || start::LIBC_IS_READY.load(Relaxed) || !process::environment().is_null();
        if state::phase() == Phase::Dormant && is_ready() {
            start::start(guard);
        }
        if state::is_profiling() {
            let thread = control::thread::current(guard);
            // SAFETY: as the caller promised.
            unsafe { counting::miss(guard, thread, call) };
        }
    };
    // SAFETY: as the caller promised.
    unsafe { guard::entered(mask, &mut |guard| control::inside_guard(guard, &mut work)) };
}
