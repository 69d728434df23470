//! Each thread's call counts: an array with one counter for each arc record, under the same index.
//!
//! Only the pages of arcs that the thread has called are ever touched. A thread that outgrows its
//! array gets a larger one. The old array keeps its counts, as an interrupted hook may still add to
//! it, and a snapshot sums all arrays. They are in memory that the kernel zeroes in a forked child.

use core::mem::offset_of;
use core::sync::atomic::{AtomicI32, AtomicU32, AtomicU64, Ordering::*};

use super::records::{FIRST_INDEX, Index};
use crate::arch::{PAGE, hook, hook_layout as layout};
use crate::os::{Result, fork::NewChild, memory::Pages};
use crate::store::List;

/// Small arrays are cut from slabs, as a process may have only so many mappings. Each slab is as
/// large as all before it, up to this size.
const LARGEST_SLAB: usize = 1 << 20;
/// Each array is at least this many times as large as the thread's last.
const GROWTH: usize = 4;
/// How many calls of the hook a thread makes before its counts are first searched for hot arcs.
const FIRST_REVIEW: u32 = 4096;
/// Metering adds a few percent to each call of the hook, so it rests after so many calls in which no
/// review has found anything.
const MOST_FRUITLESS_CALLS: u32 = 1 << 20;

static ARRAYS: List<Counters> = List::new();
static MAPPINGS: List<Pages> = List::new();

/// How a thread's calls are counted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Plain,
    /// Stubs may count too, and unless the meter is resting, the hook takes the slow path every so many
    /// calls.
    Metered,
    /// With atomic instructions, as several threads use the array.
    Shared,
}

/// Takes the place of an array's first counters. The limits are offsets in bytes, one for each
/// [`Mode`]. The hook tries them in turn, and a call whose counter lies beyond all takes the slow path.
/// Stubs go by `metered_limit`. Only the holder of the counting lock raises them.
#[repr(C)]
struct Header {
    limit: AtomicU32,
    metered_limit: AtomicU32,
    shared_limit: AtomicU32,
    calls_until_review: AtomicI32,
    /// What `calls_until_review` last started from.
    review_period: AtomicU32,
    /// The highest that a limit has been. All counters beyond it are zero.
    reached: AtomicU32,
    /// The calls of the hook since a review last found something.
    fruitless_calls: AtomicU32,
    /// When the thread's counts were last reviewed, on the monotonic clock.
    reviewed_at: AtomicU64,
}

const _: () = {
    assert!(offset_of!(Header, limit) == layout::COUNTERS_LIMIT);
    assert!(offset_of!(Header, metered_limit) == layout::COUNTERS_METERED_LIMIT);
    assert!(offset_of!(Header, shared_limit) == layout::COUNTERS_SHARED_LIMIT);
    assert!(offset_of!(Header, calls_until_review) == layout::COUNTERS_CALLS_UNTIL_REVIEW);
    assert!(size_of::<Header>() <= layout::COUNTERS_HEADER_SIZE);
};

/// One array. It is never freed.
pub struct Counters {
    start: usize,
    bytes: usize,
}

/// Gives out arrays.
pub struct Allocator {
    /// What is left of the newest slab.
    free: core::ops::Range<usize>,
    /// The size of all slabs so far.
    mapped: usize,
}

impl Allocator {
    pub const fn new() -> Self {
        Self { free: 0..0, mapped: 0 }
    }

    /// An array that has a counter at `offset`: the one in use, or else a new one.
    pub fn with_room(
        &mut self,
        in_use: Option<&'static Counters>,
        offset: u32,
    ) -> Result<&'static Counters> {
        if let Some(in_use) = in_use.filter(|it| (offset as usize) < it.bytes) {
            return Ok(in_use);
        }
        let mut bytes = PAGE;
        while bytes <= offset as usize {
            bytes *= GROWTH;
        }
        if self.free.len() < bytes {
            let size = self.mapped.min(LARGEST_SLAB).max(bytes);
            let start = MAPPINGS.push(Pages::wiped_on_fork(size)?)?.start().addr();
            self.free = start..start + size;
            self.mapped += size;
        }
        let start = self.free.start;
        self.free.start += bytes;
        ARRAYS.push(Counters { start, bytes })
    }
}

impl Counters {
    fn header(&self) -> &Header {
        // SAFETY: the array starts with a header, for which zeros are valid.
        unsafe { &*(self.start as *const Header) }
    }

    /// The counters that may have been used, with the header in place of the first few.
    fn used(&self) -> &[AtomicU64] {
        let length = self.header().reached.load(Acquire) as usize / size_of::<u64>();
        // SAFETY: `reached` is within the array, which is never unmapped.
        unsafe { core::slice::from_raw_parts(self.start as *const AtomicU64, length) }
    }

    /// Has snapshots read the array at least up to `offset`, and returns how far they do.
    pub fn reach(&self, offset: u32) -> u32 {
        let reached = &self.header().reached;
        let end = reached.load(Relaxed).max((offset + 1).next_multiple_of(PAGE as u32));
        reached.store(end, Release);
        end
    }

    /// Makes this the calling thread's array, and lets the hook use it at least up to `offset`.
    pub fn open(&self, offset: u32, mode: Mode) {
        let (header, reached) = (self.header(), self.reach(offset));
        if self.review_period() == 0 {
            self.review_after(FIRST_REVIEW);
        }
        let is_unmetered = mode == Mode::Plain || mode == Mode::Metered && self.is_meter_resting();
        header.limit.store(if is_unmetered { reached } else { 0 }, Relaxed);
        header.metered_limit.store(if mode == Mode::Metered { reached } else { 0 }, Relaxed);
        header.shared_limit.store(if mode == Mode::Shared { reached } else { 0 }, Relaxed);
        hook::thread_words().counters.store(self.start, Relaxed);
    }

    /// Sends the owner's next call to the slow path.
    pub fn close(&self) {
        let header = self.header();
        for limit in [&header.limit, &header.metered_limit, &header.shared_limit] {
            // Spares a forked child a page for each of its parent's threads.
            if limit.load(Relaxed) != 0 {
                limit.store(0, SeqCst);
            }
        }
    }

    /// The array reaches at least this counter.
    pub fn add(&self, index: Index, calls: u64) {
        self.used()[index as usize].fetch_add(calls, Relaxed);
    }

    pub fn get(&self, index: Index) -> u64 {
        self.used().get(index as usize).map_or(0, |counter| counter.load(Relaxed))
    }

    /// The index after the last counter that may have been used.
    pub fn end(&self) -> Index {
        self.used().len() as Index
    }

    /// Each counter with its index.
    pub fn counts(&self) -> impl Iterator<Item = (Index, u64)> {
        (0..)
            .zip(self.used())
            .skip(FIRST_INDEX as usize)
            .map(|(index, it)| (index, it.load(Relaxed)))
    }

    pub fn review_period(&self) -> u32 {
        self.header().review_period.load(Relaxed)
    }

    /// While this holds, the hook asks for no reviews.
    pub fn is_meter_resting(&self) -> bool {
        self.header().fruitless_calls.load(Relaxed) >= MOST_FRUITLESS_CALLS
    }

    pub fn reviewed_at(&self) -> u64 {
        self.header().reviewed_at.load(Relaxed)
    }

    /// For the owner, at the end of a review period. This may let the meter rest, or wake it.
    pub fn note_review(&self, now: u64, was_fruitful: bool) {
        let (header, was_resting) = (self.header(), self.is_meter_resting());
        let fruitless = header.fruitless_calls.load(Relaxed).saturating_add(self.review_period());
        header.fruitless_calls.store(if was_fruitful { 0 } else { fruitless }, Relaxed);
        header.reviewed_at.store(now, Relaxed);
        if self.is_meter_resting() != was_resting {
            self.close();
        }
    }

    /// Lets the hook count so many calls before it reports `Reason::ReviewDue`.
    pub fn review_after(&self, calls: u32) {
        let calls = calls.min(i32::MAX as u32);
        self.header().review_period.store(calls, Relaxed);
        self.header().calls_until_review.store(calls as i32, Relaxed);
    }
}

pub fn close_all() {
    ARRAYS.iter().for_each(Counters::close);
}

pub fn zero_all(child: &NewChild) {
    MAPPINGS.iter().for_each(|pages| child.wipe(pages));
}

/// Visits each arc that has been called, in the order of the indexes, with its calls in all threads.
/// The threads go on counting meanwhile.
pub fn sum_all(mut visit: impl FnMut(Index, u64) -> Result) -> Result {
    const BLOCK: usize = PAGE / size_of::<u64>();
    let end = ARRAYS.iter().map(Counters::end).max().unwrap_or(0) as usize;
    for first in (0..end).step_by(BLOCK) {
        let mut sums = [0u64; BLOCK];
        for block in ARRAYS.iter().filter_map(|array| array.used().get(first..first + BLOCK)) {
            for (sum, counter) in sums.iter_mut().zip(block) {
                *sum = sum.wrapping_add(counter.load(Acquire));
            }
        }
        for (index, sum) in (first as Index..).zip(sums) {
            if sum != 0 && index >= FIRST_INDEX {
                visit(index, sum)?;
            }
        }
    }
    Ok(())
}
