//! The timers that ask for samples.
//!
//! `ITIMER_PROF` sees even the shortest thread, but favours some threads over others. A thread's own
//! timer is fair, but slow to start. Under `auto`, the first catches each thread once, and the second
//! takes over from there.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use crate::os::timer::{self, Alarm, Schedule};
use crate::os::{clock, process};
use crate::settings::{self, Clock};
use crate::signals::cause;
use crate::threads::{self, Thread};

/// Makes a new thread's timer fire at the first kernel tick that it lives to see.
const AT_ONCE: u64 = 10_000;

static RUNNING: AtomicBool = AtomicBool::new(false);
static LEFT_SIGPROF: AtomicBool = AtomicBool::new(false);
static KERNEL_TICK: AtomicU64 = AtomicU64::new(0);

fn wanted_period() -> u64 {
    clock::SECOND / u64::from(settings::get().hz)
}

/// The CPU time between samples.
pub fn period() -> u64 {
    wanted_period().max(KERNEL_TICK.load(Relaxed))
}

fn kind() -> Clock {
    if uses_sigprof() { settings::get().clock } else { Clock::Thread }
}

pub fn uses_sigprof() -> bool {
    !LEFT_SIGPROF.load(SeqCst)
}

/// The signal of the runtime's own timers.
pub fn signal() -> c_int {
    if uses_sigprof() { libc::SIGPROF } else { cause::SPARE_SIGNAL }
}

pub fn start() {
    KERNEL_TICK.store(clock::kernel_tick(), Relaxed);
    RUNNING.store(true, SeqCst);
    // An inherited timer is replaced either way.
    if let Err(error) =
        timer::set_profiling_timer(if kind() == Clock::Thread { 0 } else { wanted_period() })
    {
        warn_once!("cannot start the sampling timer: {error}");
    }
    if kind() == Clock::Thread {
        threads::running().for_each(|(thread, _)| start_own_timer(thread, wanted_period()));
    }
}

pub fn stop() {
    RUNNING.store(false, SeqCst);
    let _ = timer::set_profiling_timer(0);
    threads::all().for_each(|thread| thread.sampler.timer.stop());
}

/// Moves to thread timers on the spare signal, whose handler must be in place.
pub fn leave_sigprof() {
    if !LEFT_SIGPROF.swap(true, SeqCst) && RUNNING.load(SeqCst) {
        start();
    }
}

pub fn thread_began(thread: &Thread) {
    if kind() == Clock::Thread {
        start_own_timer(thread, AT_ONCE);
    }
}

/// Says if a tick of `ITIMER_PROF` should sample this thread.
pub fn accept_process_tick(thread: &Thread) -> bool {
    let has_own_timer = thread.sampler.timer.exists();
    if !has_own_timer && kind() == Clock::Auto && !process::is_single_threaded() {
        start_own_timer(thread, wanted_period());
    }
    !has_own_timer
}

fn start_own_timer(thread: &Thread, first: u64) {
    let Some(tid) = thread.running_id().filter(|_| RUNNING.load(SeqCst)) else { return };
    let alarm = Alarm { signal: signal(), value: cause::THREAD_TICK, thread: Some(tid) };
    let started = thread.sampler.timer.start(
        clock::of_thread(tid),
        alarm,
        Schedule { first, period: wanted_period() },
    );
    if let (Err(error), Clock::Thread) = (started, kind()) {
        warn_once!("cannot start a thread's sampling timer: {error}");
    }
}
