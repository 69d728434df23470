//! Shares the signals with the program, which sees them as if the runtime were not there.

pub mod actions;
pub mod cause;
mod handler;
pub mod masks;
pub mod program_timer;
pub mod spare;

use crate::os::signal::SignalSet;

/// Those that an instruction raises. The kernel ends the process at once if one is blocked.
const FAULTS: SignalSet = SignalSet::from(&[
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGTRAP,
    libc::SIGSYS,
]);

pub use handler::serve_if_ours;
