//! One thread's arcs: an open-addressed hash table that `asm/hook.S` searches and counts in.
//!
//! Only the owner adds to it, while any thread may read or close it. A signal handler can make it
//! grow under an interrupted hook, which then counts in the old entry. So growth copies keys only,
//! older generations stay, and a reader sums them all.

use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use crate::arch::{self, layout};
use crate::modules::{Frame, Id};
use crate::os::{Errno, Result, memory::Pages};
use crate::store::List;

/// The hook reports an arc after this many calls, as its count then passes zero.
pub const HOT: u64 = 4096;
const FIRST_CAPACITY: usize = 256;
const LARGE: usize = 1 << 15;
const HUGE: usize = 1 << 19;
/// Set in the callee of an arc whose module has gone, so that the hook cannot match it.
const RETIRED: u64 = 1 << 63;

/// Both frames are return addresses: that of the call, and that of the callee's call to the hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arc {
    pub caller: Frame,
    pub callee: Frame,
}

/// Entry 0 is the header. Its `extra` is the hook's mask, which is 0 while the table is closed.
#[repr(C)]
struct Entry {
    caller: AtomicU64,
    /// 0 while the entry is vacant. Written last, so a reader that sees it sees the rest.
    callee: AtomicU64,
    /// Less [`HOT`].
    count: AtomicU64,
    /// The ids of the two modules.
    extra: AtomicU64,
}

const _: () = {
    assert!(offset_of!(Entry, caller) == layout::ENTRY_CALLER);
    assert!(offset_of!(Entry, callee) == layout::ENTRY_CALLEE);
    assert!(offset_of!(Entry, count) == layout::ENTRY_COUNT);
    assert!(offset_of!(Entry, extra) == layout::ENTRY_EXTRA);
    assert!(size_of::<Entry>() == layout::ENTRY_SIZE);
};

impl Entry {
    fn arc(&self) -> Option<Arc> {
        let callee = Some(self.callee.load(Acquire)).filter(|callee| *callee != 0)?;
        let modules = self.extra.load(Relaxed);
        Some(Arc {
            caller: Frame::new(modules as Id, self.caller.load(Relaxed) as usize),
            callee: Frame::new((modules >> Id::BITS) as Id, callee as usize),
        })
    }

    fn calls(&self) -> u64 {
        self.count.load(Relaxed).wrapping_add(HOT)
    }

    fn set_retired(&self, retired: bool) {
        let callee = self.callee.load(Relaxed) & !RETIRED;
        self.callee.store(if retired { callee | RETIRED } else { callee }, Release);
    }
}

struct Generation {
    pages: Pages,
    capacity: usize,
    keys: AtomicUsize,
}

impl Generation {
    fn new(capacity: usize) -> Result<Self> {
        let pages = Pages::wiped_on_fork(capacity * size_of::<Entry>())?.populated();
        Ok(Self { pages, capacity, keys: AtomicUsize::new(0) })
    }

    fn entries(&self) -> &[Entry] {
        // SAFETY: the pages hold `capacity` entries, and zeros are a valid one.
        unsafe { core::slice::from_raw_parts(self.pages.start().cast(), self.capacity) }
    }

    /// A collision costs the hook a mispredicted branch, so tables stay sparse until they are huge.
    fn is_crowded(&self) -> bool {
        let share = if self.capacity <= HUGE { 4 } else { 2 };
        self.keys.load(Relaxed) >= self.capacity / share
    }

    /// The entry of this arc, or else the vacant one where it belongs. Retires any that has the
    /// same addresses in other modules.
    fn find(&self, arc: Arc) -> core::result::Result<&Entry, &Entry> {
        let addresses = |arc: Arc| (arc.caller.address(), arc.callee.address());
        let (mut index, mut found) = (home(arc), None);
        loop {
            index &= self.capacity - 1;
            let entry = &self.entries()[index];
            match entry.arc() {
                _ if index == 0 => {}
                None => return found.ok_or(entry),
                Some(other) if other == arc => found = Some(entry),
                Some(other) if addresses(other) == addresses(arc) => entry.set_retired(true),
                Some(_) => {}
            }
            index += 1;
        }
    }

    fn entry(&self, arc: Arc) -> Result<&Entry> {
        self.find(arc).or_else(|vacant| {
            // A search must always end at a vacant entry.
            if self.keys.load(Relaxed) + 2 >= self.capacity {
                return Err(Errno::NO_MEMORY);
            }
            self.keys.fetch_add(1, Relaxed);
            let modules =
                u64::from(arc.callee.module()) << Id::BITS | u64::from(arc.caller.module());
            vacant.caller.store(arc.caller.address() as u64, Relaxed);
            vacant.count.store(HOT.wrapping_neg(), Relaxed);
            vacant.extra.store(modules, Relaxed);
            vacant.callee.store(arc.callee.address() as u64, Release);
            Ok(vacant)
        })
    }
}

/// The hook's `HASH`, as an index.
fn home(arc: Arc) -> usize {
    let mixed =
        arc.caller.address().wrapping_mul(layout::HASH_CALLER).wrapping_add(arc.callee.address());
    mixed.wrapping_mul(layout::HASH_MULTIPLIER) / size_of::<Entry>()
}

pub struct Table {
    generations: List<Generation>,
}

impl Default for Table {
    fn default() -> Self {
        Self { generations: List::new() }
    }
}

impl Table {
    fn newest(&self) -> Option<&'static Generation> {
        self.generations.iter().next()
    }

    /// Counts one call. For the owner.
    pub fn record(&self, arc: Arc) -> Result {
        let generation = match self.newest() {
            None => self.generations.push(Generation::new(FIRST_CAPACITY)?)?,
            Some(full) if full.is_crowded() && full.find(arc).is_err() => {
                self.grow(full).unwrap_or(full)
            }
            Some(roomy) => roomy,
        };
        let entry = generation.entry(arc)?;
        entry.set_retired(false);
        entry.count.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Spends some memory on a hot arc that the hook does not find at its first try. For the owner.
    pub fn bring_home(&self, arc: Arc) {
        let Some(generation) = self.newest() else { return };
        let is_home =
            generation.entries()[home(arc) & (generation.capacity - 1)].arc() == Some(arc);
        let can_afford = generation.capacity < LARGE
            && generation.keys.load(Relaxed) >= generation.capacity / 16;
        if !is_home && can_afford {
            let _ = self.grow(generation);
        }
    }

    fn grow(&self, old: &Generation) -> Result<&'static Generation> {
        let factor = if (LARGE..HUGE).contains(&old.capacity) { 4 } else { 2 };
        let new = Generation::new(factor * old.capacity)?;
        // Hot arcs get the first choice.
        for hot in [true, false] {
            let chosen = |entry: &&Entry| {
                entry.callee.load(Relaxed) & RETIRED == 0 && (entry.calls() >= HOT / 4) == hot
            };
            old.entries()[1..]
                .iter()
                .filter(chosen)
                .filter_map(Entry::arc)
                .try_for_each(|arc| new.entry(arc).map(drop))?;
        }
        self.generations.push(new)
    }

    /// Hides from the hook each arc with an end in a module that has gone. For the owner.
    pub fn retire(&self, has_gone: impl Fn(Id) -> bool) {
        for entry in self.newest().map_or(&[][..], |generation| &generation.entries()[1..]) {
            if entry
                .arc()
                .is_some_and(|arc| has_gone(arc.caller.module()) || has_gone(arc.callee.module()))
            {
                entry.set_retired(true);
            }
        }
    }

    /// What the owner's slot must hold for its hook to search this.
    pub fn for_hook(&self) -> usize {
        let origin = arch::thread_pointer().addr() + layout::TABLE_BIAS;
        self.newest().map_or(0, |generation| generation.pages.start().addr().wrapping_sub(origin))
    }

    /// For the owner.
    pub fn open(&self) {
        if let Some(generation) = self.newest() {
            let header = &generation.entries()[0];
            // No callee is at 1, and a search must not stop here.
            header.callee.store(1, Relaxed);
            header.extra.store(((generation.capacity - 1) * size_of::<Entry>()) as u64, SeqCst);
        }
    }

    /// Sends all of the owner's calls to the slow path.
    pub fn close(&self) {
        if let Some(generation) = self.newest() {
            generation.entries()[0].extra.store(0, SeqCst);
        }
    }

    /// At least the number of distinct arcs, if none is retired.
    pub fn keys(&self) -> usize {
        self.newest().map_or(0, |generation| generation.keys.load(Relaxed))
    }

    /// An arc may come several times; its counts add up.
    pub fn counts(&self) -> impl Iterator<Item = (Arc, u64)> {
        let used = self.generations.iter().filter(|generation| generation.keys.load(Relaxed) != 0);
        used.flat_map(|generation| &generation.entries()[1..])
            .filter_map(|entry| Some((entry.arc()?, entry.calls())))
            .filter(|(_, count)| *count != 0)
    }

    /// Keeps the memory, as the fork may have interrupted a hook.
    ///
    /// # Safety
    /// The caller is the only thread.
    pub unsafe fn clear_in_child(&self) {
        for generation in self.generations.iter() {
            // SAFETY: as the caller promised.
            unsafe { generation.pages.wipe_in_child() };
            generation.keys.store(0, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};
    use std::collections::BTreeMap;

    /// What the hook does, short of the slow path.
    fn hit(table: &Table, arc: Arc) -> bool {
        let Some(generation) = table.newest() else { return false };
        let mask = generation.entries()[0].extra.load(Relaxed) as usize / size_of::<Entry>();
        let wanted = (arc.caller.address() as u64, arc.callee.address() as u64);
        (home(arc)..)
            .map(|index| &generation.entries()[index & mask])
            .take_while(|entry| mask != 0 && entry.callee.load(Relaxed) != 0)
            .find(|entry| (entry.caller.load(Relaxed), entry.callee.load(Relaxed)) == wanted)
            .map(|entry| entry.count.fetch_add(1, Relaxed))
            .is_some()
    }

    proptest! {
        #![proptest_config(crate::seeded(48))]

        /// Three plug-ins take turns at one address, while the table grows.
        #[test]
        fn every_call_is_counted_once_in_its_own_module(
            rounds in vec((2..5u16, vec((0..30usize, 1..30usize), 0..600)), 1..8),
        ) {
            let (table, mut expected) = (Table::default(), BTreeMap::new());
            for (plugin, calls) in rounds {
                for (caller, callee) in calls {
                    let arc = Arc { caller: Frame::new(1, caller * 5), callee: Frame::new(plugin, callee * 16) };
                    if !hit(&table, arc) {
                        table.record(arc).unwrap();
                        table.bring_home(arc);
                        table.open();
                        prop_assert!(hit(&table, arc));
                        *expected.entry(arc).or_insert(0) += 1;
                    }
                    *expected.entry(arc).or_insert(0) += 1;
                }
                table.retire(|module| module == plugin);
            }
            let mut found = BTreeMap::new();
            table.counts().for_each(|(arc, count)| *found.entry(arc).or_insert(0) += count);
            prop_assert_eq!(found, expected);
        }
    }
}
