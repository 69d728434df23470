//! Dumps that a signal, `RGMON_INTERVAL` or a checkpoint asks for. They are spaced out, so that a
//! storm of signals cannot starve the program, and the last one asked for is still written.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};

use super::{SESSION, Session, checkpoints};
use crate::guard::Guard;
use crate::life_cycle::Part;
use crate::os::timer::{Alarm, Schedule, Timer};
use crate::os::{clock, fork::NewChild};
use crate::signals::{cause, go, timer_signal};
use crate::{settings, state};

/// Dumps may take 1/`SHARE` of the wall time.
const SHARE: u64 = 5;
/// After a quiet spell, dumps may use this much time in a burst.
const SAVINGS: u64 = clock::SECOND / 2;
const SHORTEST_WAIT: u64 = 2_000_000;

/// No dump starts before this. It is on the monotonic clock, as are the other times here.
static NOT_BEFORE: AtomicU64 = AtomicU64::new(0);
/// When the next periodic dump is due, or `u64::MAX` for never.
static NEXT_INTERVAL: AtomicU64 = AtomicU64::new(u64::MAX);
/// A dump has been asked for, and not yet written.
static WANTED: AtomicBool = AtomicBool::new(false);
/// `TIMER` is running. Only the thread that sets this may start it.
static WAITING: AtomicBool = AtomicBool::new(false);
/// Fires when a dump that had to be put off may be tried again.
static TIMER: Timer = Timer::new();

/// Runs `dump`, and puts off later dumps in proportion to its cost, as the clock `meter` gives that.
/// False if it did not run, as it is too soon or another thread holds the session.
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

/// Asks for a dump, which is written now if the budget allows, and otherwise later.
pub fn ask(guard: &Guard) {
    if !state::is_profiling() || state::borrows_memory() {
        return;
    }
    WANTED.store(true, SeqCst);
    write_or_wait(guard);
}

/// Writes the dump now, or starts a timer that will try again.
fn write_or_wait(guard: &Guard) {
    if !try_to_write(guard) && !WAITING.swap(true, SeqCst) {
        let first = NOT_BEFORE.load(Relaxed).saturating_sub(clock::monotonic()).max(SHORTEST_WAIT);
        let alarm = Alarm { signal: timer_signal(), value: cause::DUMP_DUE, thread: None };
        // Without a timer, the next sample writes it.
        let _ = TIMER.start(libc::CLOCK_MONOTONIC, alarm, Schedule { first, period: SAVINGS });
    }
}

/// Called when `TIMER` fires.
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

/// Go exits by a raw system call. So once its runtime has started, the profile is written now and
/// then, and the last of those stands.
pub fn start_if_exit_is_unseen(guard: &Guard) {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    if go::is_present() && !HAS_STARTED.swap(true, Relaxed) {
        checkpoints::start();
        ask(guard);
    }
}

/// Writes a periodic dump, or one that was put off, if it is time. Called at each tick.
pub fn write_if_due(guard: &Guard) {
    let next = NEXT_INTERVAL.load(Relaxed);
    if next != u64::MAX && clock::monotonic() >= next {
        start_interval();
        WANTED.store(true, SeqCst);
    }
    if checkpoints::take_if_due() {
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
        checkpoints::start();
    }

    fn forked(&self, _: &Guard, _: &NewChild) {
        TIMER.forget();
        WAITING.store(false, SeqCst);
        WANTED.store(false, SeqCst);
        NOT_BEFORE.store(0, Relaxed);
        start_interval();
        checkpoints::start();
    }
}
