//! One thread's arcs: a hash table that `asm/hook.S` searches, adds to and counts in.
//!
//! Only the owner adds to it, while any thread may read or close it. A signal handler can make it
//! grow under an interrupted hook, which then counts in the old entry. So growth copies keys only,
//! older generations stay, and a reader sums them all.

mod entry;
mod generation;

use core::sync::atomic::Ordering::*;

use crate::arch::{self, hook_layout as layout};
use crate::modules::{CallArc, Id};
use crate::os::{Result, fork::NewChild};
use crate::store::List;
pub use entry::let_hook_add_arcs_of;
use generation::Generation;

/// The hook reports an arc after this many calls, as its count then passes zero.
pub const HOT: u64 = layout::HOT_CALLS as u64;
const FIRST_CAPACITY: usize = 256;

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

    /// Counts one call. Only the thread that owns the table may call it.
    pub fn record(&self, arc: CallArc) -> Result {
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

    /// Spends some memory on a hot arc that the hook does not find at its first try. Only the thread that owns the table may call it.
    pub fn grow_if_colliding(&self, arc: CallArc) {
        if let Some(generation) = self.newest().filter(|it| it.should_grow_for(arc)) {
            let _ = self.grow(generation);
        }
    }

    fn grow(&self, old: &Generation) -> Result<&'static Generation> {
        self.generations.push(old.grown()?)
    }

    /// Hides from the hook each arc with an end in a module that has gone. Only the thread that owns the table may call it.
    pub fn retire(&self, has_gone: impl Fn(Id) -> bool) {
        for entry in self.newest().map_or(&[][..], Generation::arc_entries) {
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

    /// Only the thread that owns the table may call it.
    pub fn open(&self) {
        if let Some(generation) = self.newest() {
            generation.open();
        }
    }

    /// Sends all of the owner's calls to the slow path.
    pub fn close(&self) {
        if let Some(generation) = self.newest() {
            generation.header().mask.store(0, SeqCst);
        }
    }

    /// At least the number of distinct arcs, if none is retired.
    pub fn keys(&self) -> usize {
        self.newest().map_or(0, Generation::keys)
    }

    /// An arc may come several times; its counts add up.
    pub fn counts(&self) -> impl Iterator<Item = (CallArc, u64)> {
        let used = self.generations.iter().filter(|generation| generation.keys() != 0);
        used.flat_map(Generation::arc_entries)
            .filter_map(|entry| Some((entry.arc()?, entry.calls())))
            .filter(|(_, count)| *count != 0)
    }

    /// Keeps the memory, as the fork may have interrupted a hook.
    pub fn clear(&self, child: &NewChild) {
        self.generations.iter().for_each(|generation| child.wipe(&generation.pages));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::modules::Frame;
    use proptest::{collection::vec, prelude::*};
    use std::collections::BTreeMap;

    /// What the hook does, short of the slow path.
    fn hit(table: &Table, arc: CallArc) -> bool {
        let Some(generation) = table.newest() else { return false };
        let is_open = generation.header().mask.load(Relaxed) != 0;
        let wanted = (arc.caller.address() as u64, arc.callee.address() as u64);
        (generation.probes(arc))
            .map(|index| &generation.entries()[index])
            .take_while(|entry| is_open && entry.callee.load(Relaxed) != 0)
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
                    let arc = CallArc { caller: Frame::new(1, caller * 5), callee: Frame::new(plugin, callee * 16) };
                    if !hit(&table, arc) {
                        table.record(arc).unwrap();
                        table.grow_if_colliding(arc);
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
