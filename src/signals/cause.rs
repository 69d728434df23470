//! Tells the runtime's own signals from those meant for the program.

use core::ffi::c_int;

use rgmon_common::request::Request;

/// glibc's signal for `setuid`. No program can block it or wait for it.
pub const SPARE_SIGNAL: c_int = 33;

/// Values that the runtime's timers send. No pointer looks like them.
pub const THREAD_TICK: u64 = u64::from_be_bytes(*b"rgmon/t1");
pub const DUMP_DUE: u64 = u64::from_be_bytes(*b"rgmon/t2");
pub const PROGRAM_TICK: u64 = u64::from_be_bytes(*b"rgmon/t3");

/// Which timer asked for a sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tick {
    Process,
    Thread,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Tick(Tick),
    DumpDue,
    Request {
        request: Request,
        uid: u32,
    },
    /// The stand-in for the program's own `ITIMER_PROF`.
    ProgramTick,
    Other,
}

pub fn of(info: &libc::siginfo_t) -> Cause {
    // SAFETY: a siginfo_t is plain data; these fields mean something under the codes below.
    let (value, uid) = unsafe { (info.si_value().sival_ptr as u64, info.si_uid()) };
    match (info.si_code, value) {
        _ if ![libc::SIGPROF, SPARE_SIGNAL].contains(&info.si_signo) => Cause::Other,
        (libc::SI_KERNEL, _) => Cause::Tick(Tick::Process),
        (libc::SI_TIMER, THREAD_TICK) => Cause::Tick(Tick::Thread),
        (libc::SI_TIMER, DUMP_DUE) => Cause::DumpDue,
        (libc::SI_TIMER, PROGRAM_TICK) => Cause::ProgramTick,
        (libc::SI_QUEUE, _) => Request::from_word(value)
            .map_or(Cause::Other, |request| Cause::Request { request, uid }),
        _ => Cause::Other,
    }
}

impl Cause {
    pub fn is_for_program(self) -> bool {
        matches!(self, Self::ProgramTick | Self::Other)
    }
}
