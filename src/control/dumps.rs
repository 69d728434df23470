//! Dumps that a signal or `RGMON_INTERVAL` asks for. They are spaced out, so that a storm of signals
//! cannot starve the program, and the last one asked for is still written.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use super::{SESSION, Session};
use crate::guard::Guard;
use crate::life_cycle::Part;
use crate::os::timer::{Alarm, Schedule, Timer};
use crate::os::{clock, fork::NewChild};
use crate::signals::{cause, spare};
use crate::{settings, state};

/// Dumps may take one part in this many of the wall time.
const SHARE: u64 = 5;
/// How much time can be saved up while nobody asks.
const SAVINGS: u64 = clock::SECOND / 2;
const SHORTEST_WAIT: u64 = 2_000_000;

/// On the monotonic clock, as are the others.
static NOT_BEFORE: AtomicU64 = AtomicU64::new(0);
static NEXT_INTERVAL: AtomicU64 = AtomicU64::new(u64::MAX);
static WANTED: AtomicBool = AtomicBool::new(false);
/// Whoever sets this may start the timer.
static WAITING: AtomicBool = AtomicBool::new(false);
static TIMER: Timer = Timer::new();

/// Runs `dump` and charges its time on `meter`, unless it is too soon or another thread is at work.
pub(super) fn within_budget(
    guard: &Guard,
    meter: libc::clockid_t,
    dump: impl FnOnce(&mut Session),
) -> bool {
    let start = clock::monotonic();
    let Some(mut session) =
        (start >= NOT_BEFORE.load(Relaxed)).then(|| SESSION.try_take(guard)).flatten()
    else {
        return false;
    };
    let before = clock::read(meter).unwrap_or(u64::MAX);
    dump(&mut session);
    let cost = clock::read(meter).unwrap_or(0).saturating_sub(before);
    NOT_BEFORE
        .store(NOT_BEFORE.load(Relaxed).max(start.saturating_sub(SAVINGS)) + SHARE * cost, Relaxed);
    true
}

fn try_to_write(guard: &Guard) -> bool {
    within_budget(guard, libc::CLOCK_MONOTONIC, |session| {
        // Cleared before the snapshot, so a later request gets a later one.
        if WANTED.swap(false, SeqCst) && state::is_profiling() {
            let _ = session.dump(guard);
        }
    })
}

pub fn ask(guard: &Guard) {
    if !state::is_profiling() || state::borrows_memory() {
        return;
    }
    WANTED.store(true, SeqCst);
    write_or_wait(guard);
}

fn write_or_wait(guard: &Guard) {
    if !try_to_write(guard) && !WAITING.swap(true, SeqCst) {
        let first = NOT_BEFORE.load(Relaxed).saturating_sub(clock::monotonic()).max(SHORTEST_WAIT);
        let alarm = Alarm { signal: spare::timer_signal(), value: cause::DUMP_DUE, thread: None };
        // Without a timer, the next sample writes it.
        let _ = TIMER.start(libc::CLOCK_MONOTONIC, alarm, Schedule { first, period: SAVINGS });
    }
}

pub fn wait_is_over(guard: &Guard) {
    TIMER.stop();
    WAITING.store(false, SeqCst);
    if WANTED.load(SeqCst) {
        write_or_wait(guard);
    }
}

fn start_interval() {
    if let Some(interval) = settings::get().interval {
        NEXT_INTERVAL.store(clock::monotonic().saturating_add(interval), Relaxed);
    }
}

/// Called at each sample.
pub fn write_if_due(guard: &Guard) {
    if settings::get().interval.is_some() && clock::monotonic() >= NEXT_INTERVAL.load(Relaxed) {
        start_interval();
        WANTED.store(true, SeqCst);
    }
    if WANTED.load(SeqCst) {
        try_to_write(guard);
    }
}

pub struct Dumps;

impl Part for Dumps {
    fn start(&self, _: &Guard) {
        start_interval();
    }

    fn forked(&self, _: &Guard, _: &NewChild) {
        TIMER.forget();
        WAITING.store(false, SeqCst);
        WANTED.store(false, SeqCst);
        NOT_BEFORE.store(0, Relaxed);
        start_interval();
    }
}
