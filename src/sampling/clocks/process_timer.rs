//! `ITIMER_PROF`. It fires at the kernel's tick, and sends SIGPROF to whichever thread was running.
//! The process has only one, which runs while any thread has a share in it.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::*};

use super::engine::Engine;
use crate::os::signal::{self, SignalSet};
use crate::os::timer::{self, Schedule};
use crate::os::{Result, clock};
use crate::signals::cause::{self, Cause, SAMPLER_HAS_PROCESS_TIMER};

static SHARES: AtomicU32 = AtomicU32::new(0);
static WAS_USED: AtomicBool = AtomicBool::new(false);

/// Whether the thread has a share.
#[derive(Default)]
pub struct ProcessTimer(AtomicBool);

impl Engine for ProcessTimer {
    fn is_running(&self) -> bool {
        self.0.load(Relaxed)
    }

    fn start(&self, _: u32, schedule: Schedule) -> Result {
        if self.0.swap(true, Relaxed) || SHARES.fetch_add(1, Relaxed) != 0 {
            return Ok(());
        }
        WAS_USED.store(true, SeqCst);
        SAMPLER_HAS_PROCESS_TIMER.store(true, SeqCst);
        timer::set_profiling_timer(schedule.period)
    }

    fn stop(&self) {
        let was_last = self.0.swap(false, Relaxed) && SHARES.fetch_sub(1, Relaxed) == 1;
        if was_last && timer::set_profiling_timer(0).is_ok() {
            drop_pending_tick();
            SAMPLER_HAS_PROCESS_TIMER.store(false, SeqCst);
        }
    }

    fn forget(&self) {
        self.0.store(false, Relaxed);
        SHARES.store(0, Relaxed);
        SAMPLER_HAS_PROCESS_TIMER.store(false, SeqCst);
    }
}

pub fn was_used() -> bool {
    WAS_USED.load(SeqCst)
}

/// Whether ticks keep the program from running. Call after each, with the address that it
/// interrupted.
///
/// To deliver SIGPROF, the kernel searches all the signals that are queued for the process. With
/// tens of thousands, that takes longer than a period, so the next tick is already due.
pub fn starves_program(pc: usize) -> bool {
    static LAST_INTERRUPTED: AtomicUsize = AtomicUsize::new(0);
    LAST_INTERRUPTED.swap(pc, Relaxed) == pc && signal::pending().has(libc::SIGPROF)
}

/// Starts the period afresh, so that the program gets that long to itself.
pub fn restart(period: u64) {
    if SAMPLER_HAS_PROCESS_TIMER.load(SeqCst) && timer::set_profiling_timer(0).is_ok() {
        drop_pending_tick();
        let _ = timer::set_profiling_timer(period);
    }
}

/// Takes a pending SIGPROF, and puts it back unless it is ours.
fn drop_pending_tick() {
    if let Ok(info) = signal::wait(SignalSet::of(libc::SIGPROF), Some(&clock::to_timespec(0)))
        && cause::of(&info) == Cause::Program
    {
        let _ = signal::send_again(&info);
    }
}
