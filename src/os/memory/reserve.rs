//! Memory that is mapped ahead of need, so that a program that later forbids `mmap`, or uses up its
//! address space, still gets its profile. Small buffers come from here too, with no system call.

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use super::mapping::{map, unmap};

const BLOCKS: usize = u64::BITS as usize;

/// One mapping of [`BLOCKS`] equal blocks.
struct Tier {
    block_size: usize,
    /// 0 until it is mapped.
    start: AtomicUsize,
    /// One bit for each block.
    taken: AtomicU64,
}

/// The first is mapped at the start, and the others as the profile grows.
static TIERS: [Tier; 3] = [Tier::new(8 << 10), Tier::new(16 << 10), Tier::new(64 << 10)];

/// Adjacent blocks with any content, which are given back when dropped.
pub(super) struct Blocks {
    pub start: usize,
    tier: &'static Tier,
    bits: u64,
}

pub fn set_aside() {
    TIERS[0].map();
}

/// Call when a table of this size has been mapped. Writing the profile takes a few times as much.
pub(super) fn keep_pace_with(table_size: usize) {
    TIERS[1..].iter().filter(|tier| 4 * table_size >= tier.size()).for_each(Tier::map);
}

/// For memory that the kernel has refused.
pub(super) fn take(length: usize) -> Option<Blocks> {
    TIERS.iter().find_map(|tier| tier.take(length, BLOCKS))
}

/// For memory that could be mapped instead. It leaves most of the reserve to [`take`].
pub(super) fn take_if_plentiful(length: usize) -> Option<Blocks> {
    TIERS[0].take(length, BLOCKS / 2)
}

/// Unmaps every free block for good, as the program needs the address space.
pub fn give_up() {
    for tier in &TIERS {
        let (taken, start) = (tier.taken.swap(u64::MAX, Acquire), tier.start.load(Acquire));
        for block in (0..BLOCKS).filter(|block| start != 0 && taken >> block & 1 == 0) {
            // SAFETY: the block was free, and now stays marked as taken.
            unsafe { unmap(start + block * tier.block_size, tier.block_size) };
        }
    }
}

impl Tier {
    const fn new(block_size: usize) -> Self {
        Self { block_size, start: AtomicUsize::new(0), taken: AtomicU64::new(0) }
    }

    fn size(&self) -> usize {
        BLOCKS * self.block_size
    }

    fn map(&self) {
        let is_wanted = self.start.load(Relaxed) == 0 && self.taken.load(Relaxed) == 0;
        if is_wanted
            && let Ok(start) = map(0, self.size(), libc::MAP_PRIVATE)
            && self.start.compare_exchange(0, start, Release, Relaxed).is_err()
        {
            // SAFETY: another thread was first, so nothing knows of this mapping.
            unsafe { unmap(start, self.size()) };
        }
    }

    /// A run of free blocks, among so many first ones, that holds `length` bytes.
    fn take(&'static self, length: usize, among: usize) -> Option<Blocks> {
        let start = Some(self.start.load(Acquire)).filter(|start| *start != 0)?;
        let count = length.div_ceil(self.block_size);
        (0..=among.checked_sub(count)?).find_map(|first| {
            let bits = u64::MAX >> (BLOCKS - count) << first;
            let take = |taken: u64| (taken & bits == 0).then_some(taken | bits);
            self.taken.fetch_update(Acquire, Relaxed, take).ok()?;
            Some(Blocks { start: start + first * self.block_size, tier: self, bits })
        })
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        self.tier.taken.fetch_and(!self.bits, Release);
    }
}
