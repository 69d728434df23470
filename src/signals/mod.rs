//! Shares the signals with the program, which sees them as if the runtime were not there.

pub mod actions;
pub mod cause;
pub mod masks;
pub mod program_timer;
pub mod spare;
pub mod stack;

use crate::guard::Guard;
use crate::life_cycle::Part;
use crate::os::{fork::NewChild, signal::SignalSet};
use crate::threads::Thread;

/// Those that an instruction raises. The kernel ends the process at once if one is blocked.
pub const FAULTS: SignalSet = SignalSet::from(&[
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGTRAP,
    libc::SIGSYS,
]);

pub struct Signals;

impl Part for Signals {
    fn thread_begins(&self, guard: &mut Guard, thread: &'static Thread) {
        stack::install(thread);
        masks::hide_blocked(guard.mask);
    }

    fn forked(&self, _: &Guard, _: &NewChild) {
        program_timer::forget();
    }
}
