//! The hash table that finds an arc's counter. There is one for the whole process.
//!
//! A slot is claimed once, by a compare-and-swap of its counter, and the key is stored after that. So
//! the hook can search and add without a lock. To grow, the holder of the counting lock seals each
//! vacant slot while it copies the others, and no arc can be added behind its back. The old table
//! stays mapped, as an interrupted hook may still be reading it.
//!
//! The slot of an arc whose library has gone becomes vacant again. A search may then stop short of an
//! arc that lies further on, which is added a second time. Both counts are summed, and it cannot
//! repeat for long, since the new slot is an earlier one.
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
pub const HIDDEN: usize = usize::MAX;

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
    /// See [`Entry::loads`]. It is 0 for an arc within the executable.
    loads: AtomicU32,
}

/// What a slot holds for an arc with an end in a library.
#[derive(Clone, Copy)]
pub struct Entry {
    pub key: usize,
    pub counter: u32,
    /// Tells one load of the arc's libraries from the next. It is not 0.
    pub loads: u32,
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
pub fn key_of(caller: usize, callee: usize) -> usize {
    caller.wrapping_mul(KEY_FACTOR).wrapping_add(callee)
}

/// The executable never moves, so its frames have its present addresses.
fn key_in_executable(arc: CallArc) -> usize {
    key_of(arc.caller.address(), arc.callee.address())
}

fn record_with(counter: u32) -> Option<&'static ArcRecord> {
    records::get(counter / size_of::<u64>() as u32).filter(|_| counter > SEALED)
}

impl Slot {
    /// Takes the slot for an arc within the executable. False if it is no longer vacant.
    pub fn fill(&self, record: &ArcRecord) -> bool {
        let is_claimed = self.claim(record.counter());
        if is_claimed {
            self.set_key(key_in_executable(record.arc()));
        }
        is_claimed
    }

    fn claim(&self, counter: u32) -> bool {
        self.counter.compare_exchange(VACANT, counter, AcqRel, Acquire).is_ok()
    }

    pub fn key(&self) -> usize {
        self.key.load(Relaxed)
    }

    pub fn set_key(&self, key: usize) {
        if self.key() != key {
            self.key.store(key, Release);
        }
    }

    /// The counter goes last, since the hook may claim the slot from then on.
    pub fn vacate(&self) {
        self.key.store(0, Relaxed);
        self.loads.store(0, Relaxed);
        self.counter.store(VACANT, Release);
    }

    fn record_in_executable(&self, counter: u32) -> Option<&'static ArcRecord> {
        record_with(counter).filter(|_| self.loads.load(Relaxed) == 0)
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
    fn probes(&self, key: usize) -> impl Iterator<Item = &Slot> {
        let stride = key.wrapping_mul(STRIDE_FACTOR) >> STRIDE_SHIFT | SLOT_SIZE;
        let next = move |offset: &usize| Some((offset + stride) & self.mask);
        core::iter::successors(Some(key & self.mask), next)
            .map(|offset| &self.slots()[offset / SLOT_SIZE])
    }

    /// Searches for an arc within the executable. On the way it stores each key that a hook has yet to
    /// store, since that hook may have been interrupted for good.
    pub fn search(&self, arc: CallArc) -> Search<'_> {
        for slot in self.probes(key_in_executable(arc)) {
            match slot.counter.load(Acquire) {
                VACANT => return Search::Vacant(slot),
                SEALED => return Search::Sealed,
                counter => {
                    let Some(record) = slot.record_in_executable(counter) else { continue };
                    slot.set_key(key_in_executable(record.arc()));
                    if record.arc() == arc {
                        return Search::Found(record);
                    }
                }
            }
        }
        unreachable!()
    }

    /// The slot of an arc with an end in a library, and whether it has only now been taken; or `None`
    /// if the table is sealed. The caller sets the key. On the way this hides any other arc with the
    /// same addresses, whose library must have been unloaded.
    pub fn find_or_take(&self, entry: Entry) -> Option<(&Slot, bool)> {
        for slot in self.probes(entry.key) {
            if slot.claim(entry.counter) {
                slot.loads.store(entry.loads, Relaxed);
                return Some((slot, true));
            }
            let counter = slot.counter.load(Acquire);
            if counter == SEALED {
                return None;
            }
            if counter == entry.counter && slot.loads.load(Relaxed) == entry.loads {
                return Some((slot, false));
            }
            if let Some(record) = slot.record_in_executable(counter) {
                slot.set_key(key_in_executable(record.arc()));
            } else if slot.key() == entry.key {
                slot.set_key(HIDDEN);
            }
        }
        unreachable!()
    }

    /// Fills a slot where a search for `key` will look, in a table that the hook does not know yet.
    pub fn add(&self, key: usize, entry: Entry) -> &Slot {
        let mut vacant = self.probes(key).filter(|slot| slot.counter.load(Relaxed) == VACANT);
        let Some(slot) = vacant.next() else { unreachable!() };
        slot.key.store(entry.key, Relaxed);
        slot.counter.store(entry.counter, Relaxed);
        slot.loads.store(entry.loads, Relaxed);
        slot
    }

    /// Seals this table, and gives a new one with the same arcs within the executable.
    pub fn replaced(&self, capacity: usize) -> Result<&'static Self> {
        let new = Self::new(capacity)?;
        for slot in self.slots() {
            if let Err(counter) = slot.counter.compare_exchange(VACANT, SEALED, AcqRel, Acquire)
                && let Some(record) = slot.record_in_executable(counter)
            {
                let key = key_in_executable(record.arc());
                new.add(key, Entry { key, counter, loads: 0 });
            }
        }
        Ok(new)
    }
}

#[cfg(test)]
mod tests {
    use super::super::index::ArcIndex;
    use super::super::library_arcs::Ends;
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
        let key = key_in_executable(arc);
        let slot = table.probes(key).find(|slot| [0, key].contains(&slot.key.load(Acquire)))?;
        if slot.key.load(Acquire) == key {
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

        /// Three plug-ins take turns, at addresses that come up again.
        #[test]
        fn a_library_arc_keeps_its_counter_wherever_it_is_and_leaves_no_slot_behind(
            base in 1usize << 41..1 << 46,
            loads in vec((2..5u16, 0..4usize, vec((0..9usize, 1..9usize), 1..20)), 1..60),
        ) {
            let (mut index, mut counters) = (INDEX.lock().unwrap(), BTreeMap::new());
            for (module, place, calls) in loads {
                let as_loaded = |call| arc(module, base + (place << 20), call);
                for call in &calls {
                    let (arc, now) = (arc(module, base, *call), as_loaded(*call));
                    let ends = Ends { caller: now.caller.address(), callee: now.callee.address(), loads: [None; 2] };
                    let known = index.library_arc(arc).unwrap();
                    index.show(known, ends).unwrap();
                    let counter = known.record.counter();
                    prop_assert_eq!(*counters.entry(arc).or_insert(counter), counter);
                    prop_assert_eq!(find_or_add(index.table.unwrap(), now, false), Some(counter));
                }
                let table = index.table.unwrap();
                index.library_arcs.set_all_hidden(true);
                prop_assert!(calls.iter().all(|call| find_or_add(table, as_loaded(*call), false).is_none()));
                index.library_arcs.evict(|_| true);
                prop_assert!(table.slots().iter().all(|slot| slot.key() != HIDDEN));
            }
        }
    }
}
