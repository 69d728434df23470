//! A record for each call arc of the process. Its index is also that of the arc's counter in every
//! thread.
//!
//! Records never move and are never freed. Rust prepares them in runs; the hook or Rust then takes
//! one at a time, fills it in, and publishes it in the table.

use core::mem::offset_of;
use core::ptr::{from_ref, null_mut};
use core::sync::atomic::{AtomicPtr, AtomicU16, AtomicU32, AtomicUsize, Ordering::*};

use crate::arch::hook_layout as layout;
use crate::modules::{self, CallArc, Frame};
use crate::os::{Errno, Result, memory::Pages};

/// Numbers a record, and its counters.
pub type Index = u32;

/// The counters before this one are taken up by their header.
pub const FIRST_INDEX: Index = (layout::COUNTERS_HEADER_SIZE / size_of::<u64>()) as Index;
/// Chunk 0 holds the indexes below this. Each later one holds as many as all before it.
const FIRST_CHUNK: Index = 1024;
/// The offset of the last counter must fit a signed 32-bit displacement.
const CHUNKS: usize = 18;

#[repr(C)]
pub struct ArcRecord {
    caller: AtomicUsize,
    callee: AtomicUsize,
    /// The offset of the arc's counter in bytes, or 0 in a record that is not prepared.
    counter: AtomicU32,
    /// Those of the caller and the callee. A prepared record has the executable's.
    modules: [AtomicU16; 2],
}

const _: () = {
    assert!(offset_of!(ArcRecord, caller) == layout::RECORD_CALLER);
    assert!(offset_of!(ArcRecord, callee) == layout::RECORD_CALLEE);
    assert!(offset_of!(ArcRecord, counter) == layout::RECORD_COUNTER);
    assert!(size_of::<ArcRecord>() == layout::RECORD_SIZE);
};

/// Only the holder of the counting lock stores to this.
static CHUNK_STARTS: [AtomicPtr<ArcRecord>; CHUNKS] =
    [const { AtomicPtr::new(null_mut()) }; CHUNKS];

/// The record to take next, if it is prepared. It never returns to an earlier value.
#[unsafe(export_name = "rgmon_next_record")]
static NEXT: AtomicPtr<ArcRecord> = AtomicPtr::new(from_ref(&NONE_PREPARED).cast_mut());
static NONE_PREPARED: ArcRecord = ArcRecord::empty();

/// The first index of the chunk that holds `index`, and that chunk's number.
fn chunk_of(index: Index) -> (Index, usize) {
    match (index / FIRST_CHUNK).checked_ilog2() {
        None => (0, 0),
        Some(power) => (FIRST_CHUNK << power, power as usize + 1),
    }
}

/// The index after the last one of the chunk that holds `index`.
pub fn end_of_chunk(index: Index) -> Index {
    (2 * chunk_of(index).0).max(FIRST_CHUNK)
}

#[inline]
pub fn get(index: Index) -> Option<&'static ArcRecord> {
    let (first, chunk) = chunk_of(index);
    let start = Some(CHUNK_STARTS.get(chunk)?.load(Acquire)).filter(|start| !start.is_null())?;
    // SAFETY: the chunk holds this record, zeros are a valid one, and it is never unmapped.
    Some(unsafe { &*start.add((index - first) as usize) })
}

/// Takes a prepared record, as the hook does.
pub fn take() -> Option<&'static ArcRecord> {
    // SAFETY: the pointer is always to a record, as each chunk ends with one that is never prepared.
    let record = |pointer: *mut ArcRecord| unsafe { &*pointer };
    let advance = |next| (record(next).counter.load(Acquire) != 0).then(|| next.wrapping_add(1));
    NEXT.fetch_update(AcqRel, Acquire, advance).ok().map(record)
}

/// Makes more records ready to be taken. They lie in one chunk, and follow all earlier ones, which
/// have been taken. The caller holds the counting lock.
pub fn prepare(indexes: core::ops::Range<Index>) -> Result {
    let (first, chunk) = chunk_of(indexes.start);
    let chunk_start = CHUNK_STARTS.get(chunk).ok_or(Errno::NO_MEMORY)?;
    let is_new = chunk_start.load(Relaxed).is_null();
    if is_new {
        let length = (end_of_chunk(first) - first) as usize + 1;
        chunk_start.store(Pages::new(length * size_of::<ArcRecord>())?.leak().cast(), Release);
    }
    let executable = modules::executable().map_or(modules::NONE, |module| module.id);
    // Backwards, since the hook may take the first as soon as it has a counter.
    for (index, record) in indexes.clone().rev().filter_map(|index| Some((index, get(index)?))) {
        record.modules.iter().for_each(|module| module.store(executable, Relaxed));
        record.counter.store(index * size_of::<u64>() as u32, Release);
    }
    if let Some(record) = get(indexes.start).filter(|_| is_new) {
        NEXT.store(from_ref(record).cast_mut(), Release);
    }
    Ok(())
}

impl ArcRecord {
    const fn empty() -> Self {
        Self {
            caller: AtomicUsize::new(0),
            callee: AtomicUsize::new(0),
            counter: AtomicU32::new(0),
            modules: [const { AtomicU16::new(0) }; 2],
        }
    }

    #[inline]
    pub fn arc(&self) -> CallArc {
        CallArc {
            caller: Frame::new(self.modules[0].load(Relaxed), self.caller.load(Relaxed)),
            callee: Frame::new(self.modules[1].load(Relaxed), self.callee.load(Relaxed)),
        }
    }

    /// Only before the record is published.
    pub fn fill(&self, arc: CallArc) {
        self.caller.store(arc.caller.address(), Relaxed);
        self.callee.store(arc.callee.address(), Relaxed);
        self.modules[0].store(arc.caller.module(), Relaxed);
        self.modules[1].store(arc.callee.module(), Relaxed);
    }

    /// The offset of the arc's counter in each thread's counters.
    pub fn counter(&self) -> u32 {
        self.counter.load(Relaxed)
    }

    pub fn index(&self) -> Index {
        self.counter() / size_of::<u64>() as u32
    }

    pub fn is_in_executable(&self) -> bool {
        let executable = modules::executable().map(|module| module.id);
        self.modules.iter().all(|module| Some(module.load(Relaxed)) == executable)
    }
}
