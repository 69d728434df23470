//! The arcs with an end outside the executable, whose addresses hold only until a `dlclose`.
//!
//! Such an arc has one record and one counter, wherever its libraries are loaded. The hook's table is
//! only a cache of where the arc is now. Its slot is hidden during each `dlclose`, and is given back
//! once a library of the arc has gone. So a reload costs the same time and memory as the one before.
//!
//! Only the holder of the counting lock may call the functions here.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::records::ArcRecord;
use super::table::{self, Entry, Slot, Table};
use crate::modules::{CallArc, Load};
use crate::os::Result;
use crate::store::{Buffer, Map, keep};

pub struct LibraryArc {
    pub record: &'static ArcRecord,
    /// The caller's present address, or 0 while the arc is hidden. Stubs compare with this.
    pub caller: AtomicUsize,
}

/// Where an arc is in memory.
#[derive(Clone, Copy)]
pub struct Ends {
    pub caller: usize,
    pub callee: usize,
    /// Those that hold the two addresses. Generated code has none.
    pub loads: [Option<Load>; 2],
}

/// An arc that has a slot in the table.
#[derive(Clone, Copy)]
struct Cached {
    arc: &'static LibraryArc,
    ends: Ends,
    slot: &'static Slot,
}

pub struct LibraryArcs {
    /// From an arc's two frames to the address of its `LibraryArc`.
    known: Map,
    cached: Buffer<Cached>,
}

impl Ends {
    fn entry(&self, record: &ArcRecord) -> Entry {
        let [caller, callee] = self.loads.map(|load| load.map_or(0, Load::number));
        let loads = caller.wrapping_mul(0x1_0001).wrapping_add(callee).max(1);
        Entry { key: table::key_of(self.caller, self.callee), counter: record.counter(), loads }
    }

    pub fn are_gone(&self) -> bool {
        self.loads.iter().flatten().any(|load| load.is_gone())
    }
}

impl Cached {
    fn set_hidden(&self, is_hidden: bool) {
        let key = self.ends.entry(self.arc.record).key;
        self.slot.set_key(if is_hidden { table::HIDDEN } else { key });
        self.arc.caller.store(if is_hidden { 0 } else { self.ends.caller }, Relaxed);
    }
}

impl LibraryArcs {
    pub const fn new() -> Self {
        Self { known: Map::new(), cached: Buffer::new() }
    }

    pub fn get(&mut self, arc: CallArc) -> Result<Option<&'static LibraryArc>> {
        let address = *self.known.value([arc.caller.0, arc.callee.0])? as usize;
        // SAFETY: 0, or what `add` has stored, which is never freed.
        Ok(unsafe { (address as *const LibraryArc).as_ref() })
    }

    pub fn add(&mut self, record: &'static ArcRecord) -> Result<&'static LibraryArc> {
        let (arc, new) =
            (record.arc(), &*keep(LibraryArc { record, caller: AtomicUsize::new(0) })?);
        *self.known.value([arc.caller.0, arc.callee.0])? = core::ptr::from_ref(new).addr() as u64;
        Ok(new)
    }

    pub fn slots_taken(&self) -> usize {
        self.cached.len()
    }

    /// Lets the hook find the arc at these ends. False if the table must be replaced first.
    pub fn show(
        &mut self,
        table: &'static Table,
        arc: &'static LibraryArc,
        ends: Ends,
    ) -> Result<bool> {
        let Some((slot, is_new)) = table.find_or_take(ends.entry(arc.record)) else {
            return Ok(false);
        };
        let cached = Cached { arc, ends, slot };
        if is_new {
            self.cached.push(cached).inspect_err(|_| slot.vacate())?;
        }
        cached.set_hidden(false);
        Ok(true)
    }

    /// Gives each arc a slot in a new table that the hook does not know yet.
    pub fn move_to(&mut self, table: &'static Table) {
        for cached in self.cached.iter_mut() {
            let entry = Entry { key: cached.slot.key(), ..cached.ends.entry(cached.arc.record) };
            cached.slot = table.add(cached.ends.entry(cached.arc.record).key, entry);
        }
    }

    /// A hidden arc's calls take the slow path.
    pub fn set_all_hidden(&self, is_hidden: bool) {
        self.cached.iter().for_each(|cached| cached.set_hidden(is_hidden));
    }

    /// Frees the slots of the arcs that no thread can be calling any more.
    pub fn evict(&mut self, are_gone: impl Fn(&Ends) -> bool) {
        self.cached.retain(|cached| {
            let is_gone = are_gone(&cached.ends);
            if is_gone {
                cached.arc.caller.store(0, Relaxed);
                cached.slot.vacate();
            }
            !is_gone
        });
    }
}
