//! Tells the runtime's own signals from those meant for the program.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rgmon_common::request::Request;

use super::timer_signal;

/// Values that the runtime's timers send. No pointer looks like them.
pub const THREAD_TICK: u64 = u64::from_be_bytes(*b"rgmon/t1");
pub const DUMP_DUE: u64 = u64::from_be_bytes(*b"rgmon/t2");

/// `ITIMER_PROF` is the sampler's just now. `sampling::clocks` sets it.
pub static SAMPLER_HAS_PROCESS_TIMER: AtomicBool = AtomicBool::new(false);

/// Which timer asked for a sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tick {
    /// `ITIMER_PROF`.
    Process,
    /// The thread's own POSIX timer.
    Thread,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Tick(Tick),
    /// A dump that had to wait may now be written.
    DumpDue,
    /// From the `rgmon` command, run by this user.
    Request {
        request: Request,
        uid: u32,
    },
    /// Anything else, which is the program's or libc's.
    Program,
}

pub fn of(info: &libc::siginfo_t) -> Cause {
    // SAFETY: a siginfo_t is plain data; these fields mean something under the codes below.
    let (value, uid) = unsafe { (info.si_value().sival_ptr as u64, info.si_uid()) };
    let signal = info.si_signo;
    match (info.si_code, value) {
        (libc::SI_KERNEL, _)
            if signal == libc::SIGPROF && SAMPLER_HAS_PROCESS_TIMER.load(SeqCst) =>
        {
            Cause::Tick(Tick::Process)
        }
        (libc::SI_TIMER, THREAD_TICK) => Cause::Tick(Tick::Thread),
        (libc::SI_TIMER, DUMP_DUE) => Cause::DumpDue,
        (libc::SI_QUEUE, _) if [libc::SIGURG, timer_signal()].contains(&signal) => {
            let request = Request::from_word(value);
            request.map_or(Cause::Program, |request| Cause::Request { request, uid })
        }
        _ => Cause::Program,
    }
}
