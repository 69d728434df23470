//! Waits for signals, such as `sigsuspend` and `ppoll`, which may use a mask of their own.
//!
//! Two things need help. A handler that ends such a wait must run with the wait's mask, which the
//! kernel does not put in the signal frame. And a signal of the runtime's own must not end the wait.

use core::sync::atomic::Ordering::Relaxed;

use libc::ucontext_t;

use super::{FINE_SIGNAL, timer_signal};
use crate::arch::{self, signal_frame};
use crate::guard::local;
use crate::os::signal::{self, SignalSet};
use crate::os::{Errno, Result};

/// Bits of `Wait::interrupters`: whose signals have come since the wait began.
const RUNTIME: u8 = 1;
const PROGRAM: u8 = 2;

/// libc and other preloaded libraries use at most this much stack on the way to the system call.
const DEEPEST_CALL: usize = 4096;

/// Runs `wait`, and runs it again each time that only the runtime's signals have interrupted it.
/// `mask` is the one that it sleeps under, if that is not the thread's.
pub fn uninterrupted<R>(mask: Option<SignalSet>, mut wait: impl FnMut() -> Result<R>) -> Result<R> {
    loop {
        // Found anew each time, as a handler may have moved this code to another thread.
        let state = &local::get().wait;
        state.interrupters.store(0, Relaxed);
        state.mask.set(mask.unwrap_or_default());
        state.stack_pointer.store(mask.map_or(0, |_| arch::stack_pointer()), Relaxed);
        // If a tick comes just before a call that has a mask, Valgrind restarts the call with a
        // pointer to its own copy of that, and reports the pointer.
        let result = match mask.is_some() && arch::valgrind::is_running() {
            true => {
                let ticks = SignalSet::from(&[libc::SIGPROF, timer_signal(), FINE_SIGNAL]);
                signal::while_blocked(ticks, &mut wait)
            }
            false => wait(),
        };
        let state = &local::get().wait;
        state.stack_pointer.store(0, Relaxed);
        if !matches!(result, Err(Errno(libc::EINTR))) || state.interrupters.load(Relaxed) != RUNTIME
        {
            return result;
        }
    }
}

/// The mask of the wait that this signal has just ended, if it had one. Call once for each signal.
pub fn take_mask(context: &ucontext_t) -> Option<SignalSet> {
    let state = &local::get().wait;
    let wrapper = state.stack_pointer.load(Relaxed);
    let depth = wrapper.wrapping_sub(signal_frame::interrupted_stack_pointer(context));
    (depth < DEEPEST_CALL && signal_frame::ended_a_system_call(context)).then(|| {
        state.stack_pointer.store(0, Relaxed);
        state.mask.get()
    })
}

/// Notes a signal that the program does not see.
pub fn note_unseen_signal(context: &ucontext_t) {
    if signal_frame::ended_a_system_call(context) {
        local::get().wait.interrupters.fetch_or(RUNTIME, Relaxed);
    }
}

/// Notes that a handler of the program's starts, or has returned.
pub fn note_handler() {
    local::get().wait.interrupters.fetch_or(PROGRAM, Relaxed);
}
