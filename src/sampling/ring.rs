//! When the latest samples were taken: a lock-free ring that grows to a bound. It runs in signal
//! handlers, and other threads go on adding while one reads.
//!
//! An entry's *position* counts all entries since the process began. A *moment* is in microseconds on
//! the clock that runs since boot, which no setting of the time moves.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::*};

use once_cell::race::OnceRef;

use super::stacks::{STORE, StackId};
use crate::os::memory::{self, Pages};
use crate::os::{clock, fork::NewChild};
use crate::store::keep;

pub const NANOS_PER_MICRO: u64 = 1000;

const CHUNK_SLOTS: u64 = 1024;
const CHUNKS: usize = 192;
/// That is 3 MiB, and 32 minutes of CPU time at 100 Hz.
pub const CAPACITY: u64 = CHUNK_SLOTS * CHUNKS as u64;

/// The lowest bits of both words of a slot say in which lap of the ring it was written.
const LAP_BITS: u32 = 8;
const LAP_MASK: u64 = (1 << LAP_BITS) - 1;
const STACK_BITS: u32 = 21;
/// About 34 seconds.
const MOST_NANOS: u64 = u64::MAX >> (LAP_BITS + STACK_BITS);

pub static RING: Ring = Ring::new(CAPACITY);

/// A stack, and when it was sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sampled {
    /// 0 for none.
    pub stack: StackId,
    pub moment: u64,
}

impl Sampled {
    pub fn now(stack: StackId) -> Self {
        Self { stack, moment: now() }
    }

    /// Gives the stack this much time, which ended at the moment.
    pub fn add_time(self, nanos: u64) {
        // In this order, a snapshot that has the time has its entry too.
        RING.push(self, nanos);
        STORE.add_time(self.stack, nanos);
    }
}

pub fn now() -> u64 {
    clock::since_boot() / NANOS_PER_MICRO
}

/// The moment, and then the stack with its nanoseconds.
type Slot = [AtomicU64; 2];

pub struct Ring {
    chunks: [OnceRef<'static, Pages>; CHUNKS],
    /// It is lowered in the first lap if memory runs out.
    capacity: AtomicU64,
    next: AtomicU64,
    /// The latest moment of any entry that was overwritten, or had no room.
    lost_until: AtomicU64,
}

impl Ring {
    const fn new(capacity: u64) -> Self {
        Self {
            chunks: [const { OnceRef::new() }; CHUNKS],
            capacity: AtomicU64::new(capacity),
            next: AtomicU64::new(0),
            lost_until: AtomicU64::new(0),
        }
    }

    /// That of the next entry.
    pub fn position(&self) -> u64 {
        self.next.load(Acquire)
    }

    /// The position of the oldest entry that is left.
    pub fn oldest(&self) -> u64 {
        self.position().saturating_sub(self.capacity.load(Relaxed))
    }

    pub fn lost_until(&self) -> u64 {
        self.lost_until.load(Relaxed)
    }

    /// Calls `visit` with each entry in these positions that is left, and its nanoseconds.
    #[inline]
    pub fn visit<E>(
        &self,
        positions: Range<u64>,
        mut visit: impl FnMut(Sampled, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut position = positions.start.max(self.oldest());
        while position < positions.end
            && let Some((index, lap)) = self.place_of(position)
        {
            let count = (CHUNK_SLOTS - index % CHUNK_SLOTS).min(positions.end - position);
            for slot in self.slots_from(index).iter().take(count as usize) {
                let [moment, time] = slot.each_ref().map(|word| word.load(Relaxed));
                // Otherwise its writer has not finished, or the next lap has begun on it.
                if moment & LAP_MASK == lap && time & LAP_MASK == lap {
                    let stack = (time >> LAP_BITS) as StackId % (1 << STACK_BITS);
                    let sampled = Sampled { stack, moment: moment >> LAP_BITS };
                    visit(sampled, time >> (LAP_BITS + STACK_BITS))?;
                }
            }
            position += count;
        }
        Ok(())
    }

    pub fn clear(&self, child: &NewChild) {
        self.chunks.iter().filter_map(OnceRef::get).for_each(|pages| child.wipe(pages));
        self.next.store(0, Relaxed);
        self.lost_until.store(0, Relaxed);
    }

    fn push(&self, sampled: Sampled, mut nanos: u64) {
        while nanos != 0 && sampled.stack != 0 {
            let piece = nanos.min(MOST_NANOS);
            nanos -= piece;
            let moment = sampled.moment.saturating_sub(nanos / NANOS_PER_MICRO);
            let lost = self.write(moment, piece << STACK_BITS | u64::from(sampled.stack));
            self.lost_until.fetch_max(lost, Relaxed);
        }
    }

    /// Returns the moment of the entry that is lost by this, or 0.
    fn write(&self, moment: u64, time: u64) -> u64 {
        let position = self.next.fetch_add(1, Release);
        if position < self.capacity.load(Relaxed) && self.map_chunk_of(position).is_none() {
            self.capacity.fetch_min(position - position % CHUNK_SLOTS, Relaxed);
        }
        let Some((index, lap)) = self.place_of(position) else { return moment };
        let Some([first, second]) = self.slots_from(index).first() else { return moment };
        second.store(time << LAP_BITS | lap, Relaxed);
        first.swap(moment << LAP_BITS | lap, Relaxed) >> LAP_BITS
    }

    /// The slot's index, and the number of the lap, which is never 0.
    fn place_of(&self, position: u64) -> Option<(u64, u64)> {
        let capacity = self.capacity.load(Relaxed);
        Some((position.checked_rem(capacity)?, position / capacity % LAP_MASK + 1))
    }

    /// It leaves the reserve alone, which is for writing the totals.
    fn map_chunk_of(&self, index: u64) -> Option<&Pages> {
        const BYTES: usize = CHUNK_SLOTS as usize * size_of::<Slot>();
        let map = || {
            let start = memory::map(0, BYTES, libc::MAP_PRIVATE)?;
            // SAFETY: the mapping is new.
            keep(unsafe { Pages::of_mapping(start, BYTES) }.with_wipe_on_fork()).map(|it| &*it)
        };
        self.chunks.get((index / CHUNK_SLOTS) as usize)?.get_or_try_init(map).ok()
    }

    /// The slots from this index to the end of its chunk, or none if that is not mapped.
    fn slots_from(&self, index: u64) -> &[Slot] {
        let chunk = self.chunks.get((index / CHUNK_SLOTS) as usize).and_then(OnceRef::get);
        let Some(pages) = chunk else { return &[] };
        // SAFETY: a chunk holds so many slots, zeros are a valid one, and it is never unmapped.
        let all =
            unsafe { core::slice::from_raw_parts(pages.start().cast(), CHUNK_SLOTS as usize) };
        &all[(index % CHUNK_SLOTS) as usize..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn entries(ring: &Ring, positions: Range<u64>) -> Vec<(Sampled, u64)> {
        let mut found = Vec::new();
        let _ = ring.visit(positions, |sampled, nanos| {
            found.push((sampled, nanos));
            Ok::<_, ()>(())
        });
        found
    }

    /// Each of its fields gives the others away.
    fn entry(number: u64) -> (Sampled, u64) {
        (
            Sampled { stack: (number * 7919 % (1 << 20)) as StackId + 1, moment: number + 1 },
            number + 1,
        )
    }

    proptest! {
        #![proptest_config(crate::seeded(32))]

        #[test]
        fn it_holds_the_latest_entries_and_knows_what_it_lost(
            chunks in 0..4u64, count in 0..8 * CHUNK_SLOTS, from in 0..8 * CHUNK_SLOTS,
        ) {
            let ring = Ring::new(chunks * CHUNK_SLOTS);
            (0..count).map(entry).for_each(|(sampled, nanos)| ring.push(sampled, nanos));
            let oldest = count.saturating_sub(chunks * CHUNK_SLOTS);
            prop_assert_eq!((ring.oldest(), ring.lost_until()), (oldest, oldest));
            let expected: Vec<_> = (oldest.max(from)..count).map(entry).collect();
            prop_assert!(entries(&ring, from..count) == expected);
            let mapped = ring.chunks.iter().filter_map(OnceRef::get).count() as u64;
            prop_assert_eq!(mapped, count.div_ceil(CHUNK_SLOTS).min(chunks));
        }
    }

    #[test]
    fn a_long_time_takes_several_entries() {
        let (ring, sampled) = (Ring::new(CHUNK_SLOTS), Sampled { stack: 5, moment: 1 << 40 });
        ring.push(sampled, 100 * clock::SECOND);
        let found = entries(&ring, 0..ring.position());
        assert_eq!(found.iter().map(|entry| entry.1).sum::<u64>(), 100 * clock::SECOND);
        assert_eq!((found.len(), found[2].0), (3, sampled));
    }

    #[test]
    fn a_reader_among_writers_sees_no_torn_entry() {
        let ring = Ring::new(CHUNK_SLOTS);
        let write =
            || (0..200_000).map(entry).for_each(|(sampled, nanos)| ring.push(sampled, nanos));
        std::thread::scope(|scope| {
            let writers = [(); 2].map(|()| scope.spawn(write));
            while !writers.iter().all(|writer| writer.is_finished()) {
                for found in entries(&ring, 0..ring.position()) {
                    assert_eq!(found, entry(found.1 - 1));
                }
            }
        });
        assert_eq!(ring.position(), 400_000);
    }
}
