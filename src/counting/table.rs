//! The hash table that finds an arc's counter. There is one for the whole process.
//!
//! A slot is claimed once, by a compare-and-swap of its counter, and the key is stored after that. So
//! the hook can search and add without a lock. To grow, the holder of the counting lock seals each
//! vacant slot while it copies the others, and no arc can be added behind its back. The old table
//! stays mapped, as an interrupted hook may still be reading it.
//!
//! Only the holder of the counting lock may call the functions here.

use core::mem::offset_of;
use core::ptr::from_ref;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::*};

use super::records::{self, ArcRecord};
use crate::arch::hook_layout::{
    self as layout, KEY_FACTOR, SLOT_SIZE, STRIDE_FACTOR, STRIDE_SHIFT,
};
use crate::modules::CallArc;
use crate::os::{Result, memory::Pages};

pub const FIRST_CAPACITY: usize = 2048;

/// In place of a slot's counter.
const VACANT: u32 = 0;
const SEALED: u32 = 1;
/// In place of the key of a hidden arc, so that the hook's search goes past it.
const HIDDEN: usize = usize::MAX;

/// The header of a table. Its slots follow.
#[repr(C, align(64))]
pub struct Table {
    /// Turns a hash into a slot's offset in bytes.
    pub mask: usize,
}

#[repr(C)]
pub struct Slot {
    /// See [`key_of`]. It is 0 in a slot that is vacant, sealed, or not yet filled in.
    key: AtomicUsize,
    /// The offset of the arc's counter, which also names its record.
    counter: AtomicU32,
}

const _: () = {
    assert!(offset_of!(Table, mask) == layout::TABLE_MASK);
    assert!(size_of::<Table>() == layout::TABLE_SLOTS);
    assert!(offset_of!(Slot, key) == layout::SLOT_KEY);
    assert!(offset_of!(Slot, counter) == layout::SLOT_COUNTER);
    assert!(size_of::<Slot>() == SLOT_SIZE);
};

pub enum Search<'a> {
    Found(&'static ArcRecord),
    /// The arc is not there, and belongs in this slot.
    Vacant(&'a Slot),
    /// The table was being replaced when the process forked.
    Sealed,
}

/// Both of an arc's addresses in one word, which the hook compares in place of the two.
///
/// The low half is the callee plus four times the caller, and the high half scatters the caller. So
/// two arcs never share a key if their callers lie within 512 MiB of each other, and their callees
/// too. Between modules it would take a coincidence in all 64 bits.
fn key_of(arc: CallArc) -> usize {
    arc.caller.address().wrapping_mul(KEY_FACTOR).wrapping_add(arc.callee.address())
}

fn record_with(counter: u32) -> Option<&'static ArcRecord> {
    records::get(counter / size_of::<u64>() as u32).filter(|_| counter > SEALED)
}

impl Slot {
    /// False if the slot is no longer vacant.
    pub fn fill(&self, record: &ArcRecord) -> bool {
        let claimed = self.counter.compare_exchange(VACANT, record.counter(), AcqRel, Acquire);
        claimed.inspect(|_| self.store_key(record)).is_ok()
    }

    fn store_key(&self, record: &ArcRecord) {
        let key = if record.is_hidden() { HIDDEN } else { key_of(record.arc()) };
        if self.key.load(Relaxed) != key {
            self.key.store(key, Release);
        }
    }
}

impl Table {
    /// `capacity` is a power of two.
    pub fn new(capacity: usize) -> Result<&'static Self> {
        let pages = Pages::new(size_of::<Self>() + capacity * SLOT_SIZE)?;
        let pages = if capacity > FIRST_CAPACITY { pages.populated() } else { pages };
        let table = pages.leak().cast::<Self>();
        // SAFETY: the pages are new and aligned, and are never unmapped.
        unsafe {
            table.write(Self { mask: (capacity - 1) * SLOT_SIZE });
            Ok(&*table)
        }
    }

    pub fn capacity(&self) -> usize {
        self.mask / SLOT_SIZE + 1
    }

    /// How many arcs the table should hold. A collision costs the hook a mispredicted branch, so
    /// tables stay sparse until they are large.
    pub fn room(&self) -> usize {
        match self.capacity() {
            small @ ..=0x8000 => small / 8,
            medium @ ..=0x8_0000 => medium / 4,
            large => large / 2,
        }
    }

    pub fn slots(&self) -> &[Slot] {
        let first = from_ref(self).addr() + size_of::<Self>();
        // SAFETY: `new` mapped this many slots after the header, and zeros are a valid one.
        unsafe { core::slice::from_raw_parts(first as *const Slot, self.capacity()) }
    }

    /// The slots that the hook tries for an arc, in order. All come up in the end.
    ///
    /// The first try goes by the low half of the key, so calls that are near each other in the code
    /// share cache lines here. The stride is a second hash, which keeps such neighbours from building
    /// long runs.
    fn probes(&self, arc: CallArc) -> impl Iterator<Item = &Slot> {
        let key = key_of(arc);
        let stride = key.wrapping_mul(STRIDE_FACTOR) >> STRIDE_SHIFT | SLOT_SIZE;
        let next = move |offset: &usize| Some((offset + stride) & self.mask);
        core::iter::successors(Some(key & self.mask), next)
            .map(|offset| &self.slots()[offset / SLOT_SIZE])
    }

    /// Finds hidden arcs too. On the way it hides any arc with the same addresses in other modules,
    /// which must have been unloaded. It also stores each key that a hook has yet to store, since that
    /// hook may have been interrupted for good.
    pub fn search(&self, arc: CallArc) -> Search<'_> {
        for slot in self.probes(arc) {
            let counter = slot.counter.load(Acquire);
            let Some(record) = record_with(counter) else {
                return if counter == VACANT { Search::Vacant(slot) } else { Search::Sealed };
            };
            if record.arc() != arc && key_of(record.arc()) == key_of(arc) {
                record.set_hidden(true);
            }
            slot.store_key(record);
            if record.arc() == arc {
                return Search::Found(record);
            }
        }
        unreachable!()
    }

    /// A hidden arc's calls take the slow path.
    pub fn set_hidden(&self, record: &ArcRecord, hidden: bool) {
        if record.is_hidden() != hidden {
            record.set_hidden(hidden);
            let taken =
                self.probes(record.arc()).take_while(|it| it.counter.load(Relaxed) > SEALED);
            let mut own = taken.filter(|slot| slot.counter.load(Relaxed) == record.counter());
            own.next().inspect(|slot| slot.store_key(record));
        }
    }

    /// Seals this table, and gives a larger one with the same arcs.
    pub fn grown(&self) -> Result<&'static Self> {
        let larger = Self::new(4 * self.capacity())?;
        for slot in self.slots() {
            if let Err(counter) = slot.counter.compare_exchange(VACANT, SEALED, AcqRel, Acquire)
                && let Some(record) = record_with(counter)
                && let Some(new) =
                    larger.probes(record.arc()).find(|it| it.counter.load(Relaxed) == VACANT)
            {
                new.counter.store(counter, Relaxed);
                new.store_key(record);
            }
        }
        Ok(larger)
    }
}

#[cfg(test)]
mod tests {
    use super::super::index::ArcIndex;
    use super::*;
    use crate::modules::Frame;
    use proptest::{collection::vec, prelude::*};
    use std::collections::BTreeMap;
    use std::sync::Mutex;

    /// The records are the process's, so all tests share one index, and the lock on it.
    static INDEX: Mutex<ArcIndex> = Mutex::new(ArcIndex::new());

    fn arc(module: u16, base: usize, (caller, callee): (usize, usize)) -> CallArc {
        CallArc {
            caller: Frame::new(1, base + caller * 5),
            callee: Frame::new(module, callee * 16),
        }
    }

    /// What the hook does: it gives the counter, or leaves the arc to the slow path.
    fn find_or_add(table: &Table, arc: CallArc, may_add: bool) -> Option<u32> {
        let slot =
            table.probes(arc).find(|slot| [0, key_of(arc)].contains(&slot.key.load(Acquire)))?;
        if slot.key.load(Acquire) == key_of(arc) {
            return Some(slot.counter.load(Relaxed));
        }
        let record = may_add.then(records::take).flatten()?;
        record.fill(arc);
        slot.fill(record).then(|| record.counter())
    }

    proptest! {
        #![proptest_config(crate::seeded(16))]

        #[test]
        fn an_arc_has_one_counter_while_threads_add_it_and_the_table_grows(
            base in 1usize << 32..1 << 40, calls in vec((0..60usize, 1..60usize), 1..1500),
        ) {
            let count_all = || -> Vec<_> {
                let counter_of = |arc| {
                    let table = INDEX.lock().unwrap().table;
                    let found = table.and_then(|table| find_or_add(table, arc, true));
                    found.unwrap_or_else(|| INDEX.lock().unwrap().record_of(arc).unwrap().counter())
                };
                calls.iter().map(|call| counter_of(arc(1, base, *call))).collect()
            };
            let [first, second] = std::thread::scope(|scope| {
                [(); 2].map(|()| scope.spawn(count_all)).map(|thread| thread.join().unwrap())
            });
            prop_assert_eq!(&first, &second);
            prop_assert_eq!(&first, &count_all());
            for (call, counter) in calls.iter().zip(first) {
                prop_assert_eq!(record_with(counter).map(ArcRecord::arc), Some(arc(1, base, *call)));
            }
        }

        /// Three plug-ins take turns at one address.
        #[test]
        fn the_same_addresses_in_another_module_are_another_arc(
            base in 1usize << 41..1 << 46, calls in vec((2..5u16, (0..9usize, 1..9usize)), 1..400),
        ) {
            let (mut index, mut counters) = (INDEX.lock().unwrap(), BTreeMap::new());
            for (module, call) in calls {
                let arc = arc(module, base, call);
                let (record, table) = (index.record_of(arc).unwrap(), index.table.unwrap());
                table.set_hidden(record, false);
                prop_assert_eq!(*counters.entry(arc).or_insert(record.counter()), record.counter());
                prop_assert_eq!(find_or_add(table, arc, false), Some(record.counter()));
                table.set_hidden(record, true);
                prop_assert_eq!(find_or_add(table, arc, false), None);
            }
        }
    }
}
