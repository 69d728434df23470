//! Counts and times as of one moment, or between two moments.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::amounts::Amounts;
use super::stopwatch::Times;
use crate::guard::Guard;
use crate::modules::CallArc;
use crate::os::Result;
use crate::sampling::{self, ring::RING, stacks::STORE, stacks::StackId};
use crate::{counting, patching};

#[derive(Clone, Copy)]
pub enum Total {
    Wall,
    User,
    System,
    Samples,
    ShortenedSamples,
    LostCalls,
    /// Of the ring. In a snapshot, that is the position of the next.
    Entries,
}

pub struct Tally {
    /// Calls, by the index of the arc's record.
    arcs: Amounts,
    /// Nanoseconds, by the stack's id.
    stacks: Amounts,
    totals: [u64; 7],
}

pub static EMPTY: Tally = Tally::new();

impl Tally {
    pub const fn new() -> Self {
        Self { arcs: Amounts::new(), stacks: Amounts::new(), totals: [0; 7] }
    }

    /// Keeps the memory.
    pub fn clear(&mut self) {
        self.arcs.clear();
        self.stacks.clear();
        self.totals = [0; _];
    }

    /// Empties a tally that may be half changed, without touching its memory.
    pub fn abandon(&mut self) {
        core::mem::forget(core::mem::replace(self, Self::new()));
    }

    /// Becomes a snapshot of everything recorded so far. The threads go on counting meanwhile.
    pub fn take_snapshot(&mut self, guard: &Guard, times: Times) -> Result {
        patching::collect_counts(guard);
        if let Some(pages) = counting::take_snapshot_room(guard) {
            self.arcs = Amounts::in_pages(pages);
        }
        self.clear();
        sampling::settle(guard);
        counting::visit_counts(guard, |index, calls| self.arcs.push(index, calls))?;
        STORE.times().try_for_each(|(stack, nanos)| self.stacks.push(stack, nanos))?;
        let [samples, shortened, lost] =
            [&sampling::SAMPLES, &sampling::SHORTENED_SAMPLES, &counting::LOST_CALLS]
                .map(|total| total.load(Relaxed));
        self.totals =
            [times.wall, times.user, times.system, samples, shortened, lost, RING.position()];
        Ok(())
    }

    /// Of a snapshot: where in the ring it was taken.
    pub fn position(&self) -> u64 {
        self.totals[Total::Entries as usize]
    }

    /// Becomes what has been recorded between two snapshots.
    pub fn set_to_difference(&mut self, now: &Self, since: &Self) -> Result {
        self.clear();
        let none = &EMPTY.arcs;
        now.arcs.combined(none, &since.arcs).try_for_each(|(id, it)| self.arcs.push(id, it))?;
        now.stacks
            .combined(none, &since.stacks)
            .try_for_each(|(id, it)| self.stacks.push(id, it))?;
        self.totals =
            core::array::from_fn(|index| now.totals[index].wrapping_sub(since.totals[index]));
        Ok(())
    }

    /// After this, adding `other` cannot fail.
    pub fn make_room_for(&mut self, other: &Self) -> Result {
        self.arcs.make_room(other.arcs.len())?;
        self.stacks.make_room(other.stacks.len())
    }

    /// Changes nothing if it fails.
    pub fn add(&mut self, other: &Self) -> Result {
        self.make_room_for(other)?;
        self.arcs.add(&other.arcs)?;
        self.stacks.add(&other.stacks)?;
        for (own, theirs) in self.totals.iter_mut().zip(other.totals) {
            *own = own.wrapping_add(theirs);
        }
        Ok(())
    }
}

/// The contents of one profile: `earlier`, plus what has been recorded between the snapshots `since`
/// and `now`. It is worked out as it is read, so that writing a profile needs no memory for it.
///
/// A difference can be slightly negative, and then reads as zero: the kernel's split of user and
/// system time can shift backwards, and a signal can make a stub take back a call.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub earlier: &'a Tally,
    /// The ranges of the ring's positions in which `earlier` was recorded.
    pub earlier_positions: &'a [[u64; 2]],
    pub since: &'a Tally,
    pub now: &'a Tally,
}

fn is_positive((_, amount): &(u32, u64)) -> bool {
    amount.cast_signed() > 0
}

impl<'a> Contents<'a> {
    pub fn arcs(self) -> impl Iterator<Item = (CallArc, u64)> + 'a {
        let counts = self.now.arcs.combined(&self.earlier.arcs, &self.since.arcs);
        counts
            .filter(is_positive)
            .filter_map(|(index, calls)| Some((counting::record(index)?.arc(), calls)))
    }

    /// At least the number of arcs.
    pub fn most_arcs(self) -> usize {
        self.now.arcs.len() + self.earlier.arcs.len()
    }

    pub fn stacks(self) -> impl Iterator<Item = (StackId, u64)> + 'a {
        self.now.stacks.combined(&self.earlier.stacks, &self.since.stacks).filter(is_positive)
    }

    /// Those of the ring's entries that belong to the profile, in order.
    pub fn positions(self) -> impl Iterator<Item = Range<u64>> + 'a {
        let earlier = self.earlier_positions.iter().map(|[start, end]| *start..*end);
        earlier.chain(core::iter::once(self.since.position()..self.now.position()))
    }

    pub fn total(self, total: Total) -> u64 {
        let [earlier, since, now] =
            [self.earlier, self.since, self.now].map(|it| it.totals[total as usize]);
        earlier.wrapping_add(now).wrapping_sub(since).cast_signed().max(0).cast_unsigned()
    }

    pub fn is_empty(self) -> bool {
        self.arcs().next().is_none() && self.stacks().next().is_none()
    }
}
