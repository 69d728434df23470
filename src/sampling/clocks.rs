//! The timers that ask for samples.
//!
//! `ITIMER_PROF` sees even the shortest thread, but favours some threads over others. A thread's own
//! timer is fair, but slow to start. Under `auto`, the first catches each thread once, and the second
//! takes over from there.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use super::thread::{SAMPLERS, ThreadSampler};
use crate::guard::Guard;
use crate::os::timer::{self, Alarm, Schedule};
use crate::os::{self, clock};
use crate::settings::{self, Clock};
use crate::signals::{cause, spare};
use crate::threads::{self, Thread};

/// Makes a new thread's timer fire at the first kernel tick that it lives to see.
const AT_ONCE: u64 = 10_000;

static RUNNING: AtomicBool = AtomicBool::new(false);
static KERNEL_TICK: AtomicU64 = AtomicU64::new(0);

fn wanted_period() -> u64 {
    clock::SECOND / u64::from(settings::get().hz)
}

/// The CPU time between samples.
pub fn period() -> u64 {
    wanted_period().max(KERNEL_TICK.load(Relaxed))
}

fn kind() -> Clock {
    if spare::uses_sigprof() { settings::get().clock } else { Clock::Thread }
}

pub fn start(_: &Guard) {
    KERNEL_TICK.store(clock::kernel_tick(), Relaxed);
    RUNNING.store(true, SeqCst);
    // An inherited timer is replaced either way.
    if let Err(error) =
        timer::set_profiling_timer(if kind() == Clock::Thread { 0 } else { wanted_period() })
    {
        warn_once!("cannot start the sampling timer: {error}");
    }
    if kind() == Clock::Thread {
        for (thread, _) in threads::running() {
            if let Some(sampler) = SAMPLERS.get(thread) {
                start_own_timer(thread, sampler, wanted_period());
            }
        }
    }
}

pub fn stop(_: &Guard) {
    RUNNING.store(false, SeqCst);
    let _ = timer::set_profiling_timer(0);
    SAMPLERS.all().for_each(|sampler| sampler.timer.stop());
}

/// Replaces the timers after their signal has changed.
pub fn restart(guard: &Guard) {
    if RUNNING.load(SeqCst) {
        start(guard);
    }
}

pub(super) fn thread_begins(_: &Guard, thread: &Thread, sampler: &ThreadSampler) {
    if kind() == Clock::Thread {
        start_own_timer(thread, sampler, AT_ONCE);
    }
}

/// Says if a tick of `ITIMER_PROF` should sample this thread.
pub(super) fn accept_process_tick(_: &Guard, thread: &Thread, sampler: &ThreadSampler) -> bool {
    let has_own_timer = sampler.timer.exists();
    if !has_own_timer && kind() == Clock::Auto && !os::libc::is_single_threaded() {
        start_own_timer(thread, sampler, wanted_period());
    }
    !has_own_timer
}

fn start_own_timer(thread: &Thread, sampler: &ThreadSampler, first: u64) {
    let Some(tid) = thread.running_id().filter(|_| RUNNING.load(SeqCst)) else { return };
    let alarm =
        Alarm { signal: spare::timer_signal(), value: cause::THREAD_TICK, thread: Some(tid) };
    let started = sampler.timer.start(
        clock::of_thread(tid),
        alarm,
        Schedule { first, period: wanted_period() },
    );
    if let (Err(error), Clock::Thread) = (started, kind()) {
        warn_once!("cannot start a thread's sampling timer: {error}");
    }
}
