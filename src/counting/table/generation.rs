//! A hash table of fixed size. It probes by double hashing, so that a poor first try, which keeps
//! neighbours together, cannot build long runs.

use core::sync::atomic::Ordering::*;

use super::entry::{Entry, Header, TAKEN};
use super::{CallArc, HOT};
use crate::arch::hook_layout as layout;
use crate::os::{Errno, Result, memory::Pages};

const LARGE: usize = 1 << 15;
const HUGE: usize = 1 << 19;

pub struct Generation {
    pub pages: Pages,
    capacity: usize,
}

impl Generation {
    pub fn new(capacity: usize) -> Result<Self> {
        let pages = Pages::wiped_on_fork(capacity * size_of::<Entry>())?.populated();
        Ok(Self { pages, capacity })
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the pages begin with four atomic words.
        unsafe { &*self.pages.start().cast() }
    }

    pub fn keys(&self) -> usize {
        self.header().keys.load(Relaxed)
    }

    /// A table that has outgrown the cache goes by the caller alone. Calls that are neighbours in
    /// the code then have neighbouring entries.
    fn spread(&self) -> usize {
        if self.capacity > LARGE { 0 } else { layout::SCATTER }
    }

    /// The indexes that the hook tries for an arc, in order. All come up in the end.
    pub fn probes(&self, arc: CallArc) -> impl Iterator<Item = usize> {
        let (caller, callee) = addresses(arc);
        let hash = |spread: usize| callee.wrapping_mul(spread).wrapping_add(caller);
        let home = hash(self.spread()) / layout::HASH_GRAIN;
        let scattered = hash(layout::SCATTER).wrapping_mul(layout::SCATTER) >> layout::STRIDE_SHIFT;
        let (stride, last) = ((scattered / layout::HASH_GRAIN) | 1, self.capacity - 1);
        core::iter::successors(Some(home & last), move |index| Some((index + stride) & last))
    }

    pub fn entries(&self) -> &[Entry] {
        // SAFETY: the pages hold `capacity` entries, and zeros are a valid one.
        unsafe { core::slice::from_raw_parts(self.pages.start().cast(), self.capacity) }
    }

    /// A collision costs the hook a mispredicted branch, so tables stay sparse until they are huge.
    pub fn is_crowded(&self) -> bool {
        let share = if self.capacity <= HUGE { 4 } else { 2 };
        self.keys() >= self.capacity / share
    }

    /// The entry of this arc, or else the vacant one where it belongs. Retires any that has the
    /// same addresses in other modules.
    pub fn find(&self, arc: CallArc) -> core::result::Result<&Entry, &Entry> {
        let mut found = None;
        for index in self.probes(arc).filter(|index| *index != 0) {
            let entry = &self.entries()[index];
            match entry.arc() {
                None if entry.callee.load(Relaxed) == 0 => return found.ok_or(entry),
                Some(other) if other == arc => found = Some(entry),
                Some(other) if addresses(other) == addresses(arc) => entry.set_retired(true),
                _ => {}
            }
        }
        unreachable!()
    }

    pub fn entry(&self, arc: CallArc) -> Result<&Entry> {
        self.find(arc).or_else(|vacant| {
            // A search must always end at a vacant entry.
            if self.keys() >= self.capacity / 8 * 7 {
                return Err(Errno::NO_MEMORY);
            }
            self.header().keys.store(self.keys() + 1, Relaxed);
            vacant.fill(arc);
            Ok(vacant)
        })
    }

    /// All but the header.
    pub fn arc_entries(&self) -> &[Entry] {
        &self.entries()[1..]
    }

    pub fn open(&self) {
        let header = self.header();
        header.callee.store(TAKEN, Relaxed);
        header.spread.store(self.spread(), Relaxed);
        header.mask.store((self.capacity - 1) * layout::HASH_GRAIN, SeqCst);
    }

    /// True if the hook misses this hot arc at its first try, and more room is cheap.
    pub fn should_grow_for(&self, arc: CallArc) -> bool {
        let at_home = self.probes(arc).next().and_then(|index| self.entries()[index].arc());
        at_home != Some(arc) && self.capacity < LARGE && self.keys() >= self.capacity / 16
    }

    /// A larger one with the same arcs, and no counts.
    pub fn grown(&self) -> Result<Self> {
        let factor = if (LARGE..HUGE).contains(&self.capacity) { 4 } else { 2 };
        let new = Self::new(factor * self.capacity)?;
        // Hot arcs get the first choice.
        for hot in [true, false] {
            let chosen = |entry: &&Entry| !entry.is_retired() && (entry.calls() >= HOT / 4) == hot;
            let mut arcs = self.arc_entries().iter().filter(chosen).filter_map(Entry::arc);
            arcs.try_for_each(|arc| new.entry(arc).map(drop))?;
        }
        Ok(new)
    }
}

fn addresses(arc: CallArc) -> (usize, usize) {
    (arc.caller.address(), arc.callee.address())
}
