//! The CPU time of processes that live for a few milliseconds, as a forking server's do.
//!
//! A CPU timer fires only at a kernel tick, typically every 4 ms, so a process of 1 ms is sampled
//! one time in four. Three things give such processes their true share when they are summed:
//!
//! - A process that is one of many is sampled at every kernel tick while it is young. Those ticks
//!   fall at random points of its life.
//! - Its first sample weighs a whole tick, however little it has run. That is right on average.
//! - When it ends, it adds the difference from its true time to a balance that the family keeps for
//!   processes that made the same calls. A sampled one takes up part of the balance that it finds.
//!   That removes most of the chance error, and adds no bias, as the balance is 0 on average.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::stacks::{STORE, StackId};
use crate::guard::Guard;
use crate::{counting, family, store};

/// A process is young for this much CPU time, in nanoseconds.
const YOUTH: u64 = 100_000_000;
/// Where the kernel claims a finer tick than this, its claim says nothing about its CPU timers.
const SHORTEST_TICK: u64 = 500_000;
/// A sample takes up no more than so many ticks of a balance.
const MOST_TICKS_TAKEN: i64 = 8;

/// The state of a young process's first thread. In any other, it has ended.
#[derive(Default)]
pub struct Youth {
    /// The time between kernel ticks.
    tick: AtomicU64,
    /// How many of those are left of its youth.
    left: AtomicU64,
    /// [`Self::settle`] has yet to deal with it.
    is_unsettled: AtomicBool,
    /// The thread's CPU time when its youth began.
    began: AtomicU64,
    /// How much more its first sample weighs than the time before that.
    excess: AtomicU64,
}

impl Youth {
    pub fn begin(&self, now: u64, tick: u64) {
        if tick >= SHORTEST_TICK {
            self.tick.store(tick, Relaxed);
            self.left.store(YOUTH / tick, Relaxed);
            self.is_unsettled.store(true, Relaxed);
            self.began.store(now, Relaxed);
        }
    }

    pub fn end(&self) {
        self.left.store(0, Relaxed);
        self.is_unsettled.store(false, Relaxed);
        self.excess.store(0, Relaxed);
    }

    pub fn lasts(&self) -> bool {
        self.left.load(Relaxed) != 0
    }

    /// The weight of the thread's first sample, before which it has run for `nanos`.
    pub fn first_weight(&self, nanos: u64) -> u64 {
        if self.is_unsettled() {
            self.excess.store(self.tick.load(Relaxed).saturating_sub(nanos), Relaxed);
        }
        nanos + self.excess.load(Relaxed)
    }

    /// At a reset, which forgets the first sample.
    pub fn forget_excess(&self) {
        self.excess.store(0, Relaxed);
    }

    /// Counts one tick of the thread's own timer. If that ends its youth, returns the excess, which
    /// the next sample should make up for.
    pub fn age(&self) -> Option<u64> {
        let left = self.left.load(Relaxed).checked_sub(1)?;
        self.left.store(left, Relaxed);
        let excess = self.excess.load(Relaxed);
        (left == 0).then(|| self.end()).map(|()| excess)
    }

    pub fn is_unsettled(&self) -> bool {
        self.is_unsettled.load(Relaxed)
    }

    /// The thread ends young, at the CPU time `now`. It has used `unsampled` since its sample at
    /// `last_stack`, which is 0 if it has none.
    pub fn settle(&self, guard: &Guard, now: u64, unsampled: u64, last_stack: StackId) {
        self.is_unsettled.store(false, Relaxed);
        let tick = self.tick.load(Relaxed).cast_signed();
        let is_short = now.saturating_sub(self.began.load(Relaxed)).cast_signed() < 2 * tick;
        let error = unsampled.cast_signed() - self.excess.swap(0, Relaxed).cast_signed();
        let kind = if is_short { kind_of_work(guard) } else { 0 };
        let balance = family::shared().map(|it| &it.unsampled[kind % it.unsampled.len()]);

        let found = balance.map_or(0, |balance| i64::from(balance.load(Relaxed)));
        // A process that has run for several ticks needs no help to get its own total right.
        let wanted = (found / 2).min(MOST_TICKS_TAKEN * tick) + if is_short { 0 } else { error };
        let left = error - STORE.correct_time(last_stack, wanted);
        if let Some(balance) = balance {
            let left = left.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
            let _ = balance.fetch_update(Relaxed, Relaxed, |old| Some(old.saturating_add(left)));
        }
    }
}

/// A hash of the functions that this process has called.
fn kind_of_work(guard: &Guard) -> usize {
    let mut kind = 1u64;
    let _ = counting::visit_counts(guard, |index, _| {
        let callee = counting::record(index).map_or(0, |record| record.arc().callee.0);
        // A sum, since each process numbers its new arcs in the order that it met them.
        kind = kind.wrapping_add(store::mix(callee));
        Ok(())
    });
    kind as usize
}
