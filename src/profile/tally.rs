//! Counts and times as of one moment, or the difference between two moments.

use core::sync::atomic::Ordering::Relaxed;

use super::stopwatch::Times;
use crate::counting::{self, ARCS};
use crate::modules::{CallArc, Frame};
use crate::os::Result;
use crate::sampling::{self, stacks::STORE, stacks::StackId};
use crate::store::Map;

#[derive(Clone, Copy)]
pub enum Total {
    Wall,
    User,
    System,
    Samples,
    ShortenedSamples,
    LostCalls,
}

#[derive(Clone, Copy)]
pub enum Sign {
    Plus = 1,
    Minus = -1,
}

pub struct Tally {
    arcs: Map,
    stacks: Map,
    totals: [u64; 6],
}

impl Tally {
    pub const fn new() -> Self {
        Self { arcs: Map::new(), stacks: Map::new(), totals: [0; 6] }
    }

    /// Everything recorded so far. The threads go on counting meanwhile.
    pub fn snapshot(times: Times) -> Result<Self> {
        let mut tally = Self::new();
        tally.arcs.reserve(ARCS.all().map(|arcs| arcs.keys()).max().unwrap_or(0))?;
        let counts = ARCS.all().flat_map(|arcs| arcs.counts());
        tally.arcs.add_all(counts.map(|(arc, count)| ([arc.caller.0, arc.callee.0], count)))?;
        tally.stacks.add_all(STORE.times().map(|(stack, nanos)| ([stack.into(), 0], nanos)))?;
        let [samples, shortened, lost] =
            [&sampling::SAMPLES, &sampling::SHORTENED_SAMPLES, &counting::LOST_CALLS]
                .map(|total| total.load(Relaxed));
        tally.totals = [times.wall, times.user, times.system, samples, shortened, lost];
        Ok(tally)
    }

    /// Changes nothing if it fails.
    pub fn merge(&mut self, sign: Sign, other: &Self) -> Result {
        let signed = |value: u64| value.wrapping_mul(sign as u64);
        self.arcs.reserve(other.arcs.keys())?;
        self.stacks.reserve(other.stacks.keys())?;
        for (own, theirs) in [(&mut self.arcs, &other.arcs), (&mut self.stacks, &other.stacks)] {
            own.add_all(theirs.iter().map(|(key, value)| (key, signed(value))))?;
        }
        for (own, theirs) in self.totals.iter_mut().zip(other.totals) {
            *own = own.wrapping_add(signed(theirs));
        }
        Ok(())
    }

    pub fn arcs(&self) -> impl Iterator<Item = (CallArc, u64)> {
        self.arcs.iter().map(|([caller, callee], count)| {
            (CallArc { caller: Frame(caller), callee: Frame(callee) }, count)
        })
    }

    pub fn stacks(&self) -> impl Iterator<Item = (StackId, u64)> {
        self.stacks.iter().map(|([stack, _], nanos)| (stack as StackId, nanos))
    }

    pub fn total(&self, total: Total) -> u64 {
        // The kernel's split of user and system time can shift a little backwards.
        (self.totals[total as usize] as i64).max(0) as u64
    }

    pub fn is_empty(&self) -> bool {
        self.arcs().next().is_none() && self.stacks().next().is_none()
    }
}
