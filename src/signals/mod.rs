//! Shares the signals with the program, which sees them as if the runtime were not there.
//!
//! The runtime needs three things: a signal for its timers, a stack to take samples on, and a chance
//! to write the profile before a signal ends the process. So the kernel has our handlers and our
//! signal stack, and these modules keep what the program has set and give it its effect.

pub mod actions;
pub mod cause;
pub mod delivery;
pub mod go;
pub mod masks;
pub mod own_stack;
pub mod program_stack;
pub mod restarts;
pub mod waits;

use crate::guard::Guard;
use crate::life_cycle::Part;
use crate::os::{self, fork::NewChild, signal::SignalSet};
use crate::threads::Thread;

/// The signals that an instruction raises. If one is blocked, the kernel ends the process at once.
pub const FAULTS: SignalSet = SignalSet::from(&[
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGTRAP,
    libc::SIGSYS,
]);

/// The signal of the runtime's POSIX timers. libc uses it to cancel threads, and so lets no program
/// block it, catch it or wait for it. Its own uses are passed on to libc's handler.
pub fn timer_signal() -> core::ffi::c_int {
    os::libc::cancellation_signal()
}

/// The signal of the fine clock. Requests from the command mostly come as this one too.
pub const FINE_SIGNAL: core::ffi::c_int = libc::SIGURG;

/// Whether ticks or requests come as this signal.
fn carries_ours(signal: core::ffi::c_int) -> bool {
    [timer_signal(), libc::SIGPROF, libc::SIGURG].contains(&signal)
}

pub struct Signals;

impl Part for Signals {
    fn start(&self, _: &Guard) {
        masks::start();
    }

    fn thread_begins(&self, guard: &mut Guard, thread: &'static Thread) {
        own_stack::install(guard, thread);
        *guard.mask = masks::for_kernel(*guard.mask);
    }

    /// The thread may have been cancelled, in which case libc has replaced our handler.
    fn thread_ends(&self, guard: &Guard, _: &'static Thread) {
        actions::adopt(guard, timer_signal());
    }

    fn forked(&self, _: &Guard, child: &NewChild) {
        actions::release_lock(child);
    }
}
