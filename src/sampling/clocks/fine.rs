//! The fine clock: a perf event for each thread, which fires between the kernel's ticks too.
//!
//! It fires only in user mode, so it interrupts no system call. Its signal is SIGURG, of which at
//! most one is pending, and which is ignored by default. So it cannot fill the signal queue, at
//! which the kernel would send SIGIO, and it cannot end the next program after an `exec`.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::engine::Engine;
use crate::arch::PAGE;
use crate::os::perf_event::{self, PerfEvent};
use crate::os::{Errno, Result, clock, process, timer::Schedule};
use crate::signals::FINE_SIGNAL;
use crate::store;

/// Each event's page counts as locked memory. We use at most `RLIMIT_MEMLOCK` divided by this.
const SHARE_OF_LOCKED_MEMORY: u64 = 8;
const MOST_EVENTS: u64 = 1024;
/// Starting and stopping take about 80 µs. After a burst of starts, there is one in so many
/// nanoseconds, which keeps that under 1% in a program that makes a thread for each request.
const TIME_PER_START: u64 = 10_000_000;
const BURST_OF_STARTS: u64 = 256;

static EVENTS: AtomicU64 = AtomicU64::new(0);
/// The kernel or a sandbox does not allow it.
static IS_REFUSED: AtomicBool = AtomicBool::new(false);
/// When the starts so far are paid for, on the monotonic clock.
static PAID_AT: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct FineClock {
    event: PerfEvent,
    /// The period that was asked for, and the one that the event has. Both are 0 unless it runs.
    wanted_period: AtomicU64,
    period: AtomicU64,
}

pub fn is_refused() -> bool {
    IS_REFUSED.load(Relaxed)
}

/// Opens no more events. Those that run go on.
pub fn refuse() {
    IS_REFUSED.store(true, Relaxed);
}

/// Whether an event can be spared for a thread that may turn out to be idle. Half are kept for
/// threads that are known to be busy.
pub fn has_spare_events() -> bool {
    EVENTS.load(Relaxed) < most_events().div_ceil(2)
}

fn most_events() -> u64 {
    (perf_event::locked_memory_limit() / PAGE as u64 / SHARE_OF_LOCKED_MEMORY).min(MOST_EVENTS)
}

fn pay_for_start(now: u64) -> Result {
    let paid_at = PAID_AT.load(Relaxed).max(now) + TIME_PER_START;
    if paid_at > now + BURST_OF_STARTS * TIME_PER_START {
        return Err(Errno(libc::EAGAIN));
    }
    PAID_AT.store(paid_at, Relaxed);
    Ok(())
}

impl FineClock {
    pub fn wanted_period(&self) -> u64 {
        self.wanted_period.load(Relaxed)
    }

    pub fn period(&self) -> u64 {
        self.period.load(Relaxed)
    }

    /// Stops, but keeps an event that never fires. The first event on the whole machine takes about
    /// 10 ms to open, and starting again must not stall a running program for that long.
    pub fn rest(&self, tid: u32) {
        if self.open(tid, 0, 0).is_err() {
            self.stop();
        }
    }

    fn open(&self, tid: u32, wanted_period: u64, period: u64) -> Result {
        // A seccomp filter may kill the caller, as systemd's do. One can come at any time.
        if is_refused() || process::is_filtered() {
            refuse();
            return Err(Errno(libc::EPERM));
        }
        let is_new = !self.event.exists();
        if is_new && EVENTS.load(Relaxed) >= most_events() {
            return Err(Errno(libc::EAGAIN));
        }
        self.event.open(tid, FINE_SIGNAL, period).inspect_err(|error| {
            let may_pass = [libc::EMFILE, libc::ENFILE, libc::ENOMEM, libc::EAGAIN, libc::ESRCH];
            if !may_pass.contains(&error.0) {
                refuse();
            }
        })?;
        EVENTS.fetch_add(is_new.into(), Relaxed);
        self.set_periods(wanted_period, period);
        Ok(())
    }

    fn set_periods(&self, wanted_period: u64, period: u64) {
        self.wanted_period.store(wanted_period, Relaxed);
        self.period.store(period, Relaxed);
    }
}

impl Engine for FineClock {
    fn is_running(&self) -> bool {
        self.period() != 0
    }

    fn start(&self, tid: u32, schedule: Schedule) -> Result {
        let now = clock::monotonic();
        if !self.is_running() {
            pay_for_start(now)?;
        }
        // From 1% to 5% shorter, at random, as a round period could be in step with a loop.
        let percent = schedule.period / 100;
        let period = schedule.period - percent - store::mix(now) % (4 * percent);
        self.open(tid, schedule.period, period)
    }

    fn stop(&self) {
        EVENTS.fetch_sub(self.event.exists().into(), Relaxed);
        self.event.close();
        self.set_periods(0, 0);
    }

    fn forget(&self) {
        EVENTS.store(0, Relaxed);
        PAID_AT.store(0, Relaxed);
        self.event.forget();
        self.set_periods(0, 0);
    }
}
