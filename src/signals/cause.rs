//! Tells the runtime's own signals from those meant for the program.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rgmon_common::request::Request;

use super::{FINE_SIGNAL, actions, timer_signal};
use crate::os::perf_event;

/// Values that the runtime's timers send. No pointer looks like them.
pub const THREAD_TICK: u64 = u64::from_be_bytes(*b"rgmon/t1");
pub const DUMP_DUE: u64 = u64::from_be_bytes(*b"rgmon/t2");

/// `ITIMER_PROF` is the sampler's just now. `sampling::clocks` sets it.
pub static SAMPLER_HAS_PROCESS_TIMER: AtomicBool = AtomicBool::new(false);

/// Which clock asks for a sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    ProcessTimer,
    ThreadTimer,
    FineClock,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Sample(Source),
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
            Cause::Sample(Source::ProcessTimer)
        }
        (libc::SI_TIMER, THREAD_TICK) => Cause::Sample(Source::ThreadTimer),
        (perf_event::POLL_IN, _) if signal == FINE_SIGNAL && !is_asked_for(info) => {
            Cause::Sample(Source::FineClock)
        }
        (libc::SI_TIMER, DUMP_DUE) => Cause::DumpDue,
        (libc::SI_QUEUE, _) if [libc::SIGURG, timer_signal()].contains(&signal) => {
            let request = Request::from_word(value);
            request.map_or(Cause::Program, |request| Cause::Request { request, uid })
        }
        _ => Cause::Program,
    }
}

/// Whether the program has set a descriptor of its own to send the fine clock's signal.
fn is_asked_for(info: &libc::siginfo_t) -> bool {
    actions::of_program(FINE_SIGNAL).is_function() && perf_event::is_from_open_descriptor(info)
}
