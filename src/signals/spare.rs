//! Gives SIGPROF up to a program that needs it pending, as one that reads it from a `signalfd` does.
//!
//! A pending SIGPROF must really be blocked, which would end the sampling and show the program our
//! ticks. So from then on the timers use a signal of libc's, whose own uses are passed on.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering::*};

use super::{actions, cause::SPARE_SIGNAL};
use crate::guard::Guard;
use crate::os::Result;
use crate::os::signal::{self, Action, AtomicSignalSet, SignalSet};

const SA_RESTORER: u64 = 0x0400_0000;

static LEFT_SIGPROF: AtomicBool = AtomicBool::new(false);
static LIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// The latest descriptors, each plus 1, from whose masks SIGPROF was left out.
static SIGNALFDS: [(AtomicI32, AtomicSignalSet); 8] =
    [const { (AtomicI32::new(0), AtomicSignalSet::new()) }; 8];
static NEXT_SIGNALFD: AtomicUsize = AtomicUsize::new(0);

pub fn uses_sigprof() -> bool {
    !LEFT_SIGPROF.load(SeqCst)
}

/// The signal of the runtime's own timers.
pub fn timer_signal() -> c_int {
    if uses_sigprof() { libc::SIGPROF } else { SPARE_SIGNAL }
}

/// False if another thread was first.
pub fn leave_sigprof(_: &Guard) -> bool {
    catch_spare_signal();
    !LEFT_SIGPROF.swap(true, SeqCst)
}

pub fn add_sigprof_to_signalfds(_: &Guard) {
    for (stored, mask) in &SIGNALFDS {
        if let descriptor @ 0.. = stored.swap(0, Relaxed) - 1 {
            let _ = signal::signalfd(descriptor, mask.get(), 0);
        }
    }
}

/// libc installs its handler when the first thread is created.
pub fn after_thread_creation() {
    if !uses_sigprof() {
        catch_spare_signal();
    }
}

fn catch_spare_signal() {
    let own = actions::own_action();
    if let Ok(now) = signal::action(SPARE_SIGNAL)
        && now.handler != own.handler
    {
        LIBC_HANDLER.store(now.handler, SeqCst);
        // SAFETY: the handler is the runtime's, and the restorer is libc's.
        let _ = unsafe {
            signal::set_action(SPARE_SIGNAL, Action { flags: own.flags | SA_RESTORER, ..own })
        };
    }
}

pub fn libc_handler() -> usize {
    LIBC_HANDLER.load(SeqCst)
}

/// `signalfd` as the program sees it. A read must not take a tick, so SIGPROF is left out for now.
pub fn signalfd(descriptor: c_int, mask: SignalSet, flags: c_int) -> Result<c_int> {
    let left_out = mask & super::masks::kept_open() & SignalSet::of(libc::SIGPROF);
    let descriptor = signal::signalfd(descriptor, mask & !left_out, flags)?;
    for (stored, _) in &SIGNALFDS {
        let _ = stored.compare_exchange(descriptor + 1, 0, Relaxed, Relaxed);
    }
    if left_out != SignalSet::EMPTY {
        let (stored, wanted) = &SIGNALFDS[NEXT_SIGNALFD.fetch_add(1, Relaxed) % SIGNALFDS.len()];
        wanted.set(mask);
        stored.store(descriptor + 1, Relaxed);
    }
    Ok(descriptor)
}
