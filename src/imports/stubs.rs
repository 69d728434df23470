//! The stubs that import slots are pointed at, each with a record.
//!
//! All stubs are the same bytes, and find their records at a fixed distance. So a chunk is filled
//! with stubs once, and no code changes after that. Chunks are never freed.

use core::mem::offset_of;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use once_cell::race::OnceRef;

use crate::arch::hook_layout as layout;
use crate::arch::import::{self, RECORD_DISTANCE, STRIDE};
use crate::modules::{self, Frame};
use crate::os::{Result, memory};
use crate::store::{List, Map, keep, keep_bytes};

/// One module's import of one function. Zeros mean that the record is unused.
#[repr(C)]
pub struct Import {
    /// The record's own address, which the stub pushes.
    own_address: AtomicUsize,
    /// Where the stub jumps to.
    entry: AtomicUsize,
    /// What the slot would hold without us. Under lazy binding, the loader writes it here.
    pub(super) target: AtomicUsize,
    /// The target for which `callee` was found, in this load of the module.
    pub(super) located: AtomicUsize,
    callee: AtomicU64,
    /// Absent if the calls are not wanted, and the stub exists only to notice new modules.
    name: OnceRef<'static, &'static [u8]>,
}

const _: () = {
    assert!(offset_of!(Import, own_address) == layout::IMPORT_OWN_ADDRESS);
    assert!(offset_of!(Import, entry) == layout::IMPORT_ENTRY);
    assert!(offset_of!(Import, target) == layout::IMPORT_TARGET);
    assert!(size_of::<Import>() <= STRIDE);
};

impl Import {
    pub fn name(&self) -> Option<&'static [u8]> {
        self.name.get().copied()
    }

    /// The function's entry, as of the last `locate_targets`.
    pub fn callee(&self) -> Frame {
        Frame(self.callee.load(Relaxed))
    }

    pub(super) fn set_callee(&self, frame: Frame) {
        self.callee.store(frame.0, Relaxed);
    }

    pub(super) fn entry(&self) -> usize {
        self.entry.load(Relaxed)
    }

    pub(super) fn stub(&self) -> usize {
        core::ptr::from_ref(self).addr() - RECORD_DISTANCE
    }
}

/// The start of each chunk: stubs, and then as many bytes of records.
static CHUNKS: List<usize> = List::new();

pub fn is_stub(address: usize) -> bool {
    CHUNKS.iter().any(|start| address.wrapping_sub(*start) < RECORD_DISTANCE)
}

/// The record at exactly this address, if there is one. Safe in any signal handler.
pub fn record_at(address: usize) -> Option<&'static Import> {
    let is_record =
        address.is_multiple_of(STRIDE) && is_stub(address.wrapping_sub(RECORD_DISTANCE));
    // SAFETY: a record is there, for which zeros are valid, and chunks are never unmapped.
    is_record.then(|| unsafe { &*(address as *const Import) })
}

/// The records that are in use.
pub fn all() -> impl Iterator<Item = &'static Import> {
    CHUNKS.iter().flat_map(|start| {
        let records = (start + RECORD_DISTANCE..start + 2 * RECORD_DISTANCE).step_by(STRIDE);
        // SAFETY: as in `record_at`.
        let records = records.map(|address| unsafe { &*(address as *const Import) });
        records.take_while(|record| record.own_address.load(Acquire) != 0)
    })
}

pub struct Stubs {
    /// The addresses of the unused records in the newest chunk.
    unused: core::ops::Range<usize>,
    /// What was made for each module and slot, so that a library which is loaded again and again
    /// takes no more memory each time.
    made: Map,
}

impl Stubs {
    pub const fn new() -> Self {
        Self { unused: 0..0, made: Map::new() }
    }

    /// The record for a slot that holds `target` now.
    pub fn for_slot(
        &mut self,
        slot: Frame,
        target: usize,
        name: Option<&[u8]>,
        is_loader_function: bool,
    ) -> Result<&'static Import> {
        let record = match record_at(*self.made.value([slot.0, 0])? as usize) {
            Some(record) if record.name() == name => record,
            _ => self.new_record(name)?,
        };
        record.entry.store(import::entry(is_loader_function), Relaxed);
        record.target.store(target, Release);
        record.located.store(0, Relaxed);
        *self.made.value([slot.0, 0])? = core::ptr::from_ref(record).addr() as u64;
        Ok(record)
    }

    /// Where to remember the address of the module's spare slots.
    pub fn spare_slots_of(&mut self, module: modules::Id) -> Result<&mut u64> {
        self.made.value([0, module.into()])
    }

    fn new_record(&mut self, name: Option<&[u8]>) -> Result<&'static Import> {
        let name = name.map(|name| keep(keep_bytes(name)?)).transpose()?;
        if self.unused.is_empty() {
            let start = new_chunk()?;
            self.unused = start + RECORD_DISTANCE..start + 2 * RECORD_DISTANCE;
        }
        // SAFETY: as in `record_at`.
        let record = unsafe { &*(self.unused.start as *const Import) };
        if let Some(name) = name {
            let _ = record.name.set(name);
        }
        record.own_address.store(self.unused.start, Release);
        self.unused.start += STRIDE;
        Ok(record)
    }
}

fn new_chunk() -> Result<usize> {
    let start = memory::map(0, 2 * RECORD_DISTANCE, libc::MAP_PRIVATE)?;
    // SAFETY: the mapping is new, and nothing knows of it before it is listed.
    unsafe {
        let stubs = core::slice::from_raw_parts_mut(start as *mut _, RECORD_DISTANCE / STRIDE);
        stubs.fill(*import::stub_template());
        memory::protect(start, RECORD_DISTANCE, libc::PROT_READ | libc::PROT_EXEC)
            .inspect_err(|_| memory::unmap(start, 2 * RECORD_DISTANCE))?;
    }
    CHUNKS.push(start).copied()
}
