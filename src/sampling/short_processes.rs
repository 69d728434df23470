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

use core::sync::atomic::Ordering::Relaxed;

use super::stacks::{STORE, StackId};
use crate::guard::Guard;
use crate::{counting, family, store};

/// A process is young for this much CPU time, in nanoseconds, unless the fine clock takes over.
const YOUTH: u64 = 100_000_000;
/// A sample takes up no more than so many ticks of a balance.
const MOST_TICKS_TAKEN: i64 = 8;

/// The state of a young process's first thread. In any other, it has ended.
#[derive(Default)]
pub struct Youth {
    /// The thread's CPU time when its youth began. `None` once that has ended.
    began: Option<u64>,
    /// The time between kernel ticks.
    tick: u64,
    /// How much more its first sample weighs than the time before that.
    excess: u64,
}

impl Youth {
    pub fn begin(&mut self, now: u64, tick: u64) {
        *self = Self { began: Some(now), tick, excess: 0 };
    }

    /// Returns the excess.
    pub fn end(&mut self) -> u64 {
        core::mem::take(self).excess
    }

    pub fn lasts(&self) -> bool {
        self.began.is_some()
    }

    pub fn age(&self, now: u64) -> Option<u64> {
        self.began.map(|began| now.saturating_sub(began))
    }

    pub fn is_outgrown(&self, now: u64) -> bool {
        self.age(now).is_some_and(|age| age >= YOUTH)
    }

    /// What to add to the weight of the thread's first sample, before which it has run for `nanos`.
    pub fn first_excess(&mut self, nanos: u64) -> u64 {
        self.excess = self.tick.saturating_sub(nanos);
        self.excess
    }

    /// At a reset, which forgets the first sample.
    pub fn forget_excess(&mut self) {
        self.excess = 0;
    }

    /// The thread ends young, at the CPU time `now`. It has used `tail` since its sample at
    /// `last_stack`, which is 0 if it has none.
    pub fn settle(&mut self, guard: &Guard, now: u64, tail: u64, last_stack: StackId) {
        let is_short = self.age(now).is_some_and(|age| age < 2 * self.tick);
        let most_taken = MOST_TICKS_TAKEN * self.tick.cast_signed();
        let error = tail.cast_signed() - self.end().cast_signed();
        let kind = if is_short { kind_of_work(guard) } else { 0 };
        let balance = family::shared().map(|it| &it.unsampled[kind % it.unsampled.len()]);

        let found = balance.map_or(0, |balance| i64::from(balance.load(Relaxed)));
        let taken_up = (found / 2).min(most_taken);
        // A process that has run for several ticks needs no help to get its own total right.
        let own_correction = if is_short { 0 } else { error };
        let left = error - STORE.correct_time(last_stack, taken_up + own_correction);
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
