//! The counters that the counts in rooms increment: an array for each thread, and a shared one.
//!
//! A count has the address of its counter in the shared array, and adds the distance from there to the
//! thread's own. That distance is 0 in a thread that we have not met, so such a thread counts in the
//! shared array. A count checks no limit, so the arrays never grow. Only the holder of the patcher's
//! lock may call the functions here.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceRef;

use crate::arch::hook;
use crate::modules;
use crate::os::memory::{self, Pages};
use crate::os::{Errno, Result, fork::NewChild};
use crate::store::{Buffer, keep};
use crate::threads::{PerThread, Thread};

/// An array has at least so many counters, and twice as many as the first module with rooms needs.
/// Only the pages that are used take memory.
const LEAST_CAPACITY: usize = 1 << 17;

static OWN_ARRAYS: PerThread<OnceRef<'static, Pages>> = PerThread::new();

pub struct RoomCounters {
    /// The shared array, and after it as many sums, each as it was last taken.
    shared: Option<&'static Pages>,
    used: u32,
    /// The indexes that each module has had. It gets them again if it is reloaded.
    owners: Buffer<(modules::Id, [u32; 2])>,
}

fn counters_in(pages: &'static Pages) -> &'static [AtomicU64] {
    // SAFETY: the pages are never unmapped, and zeros are valid counters.
    unsafe { core::slice::from_raw_parts(pages.start().cast(), pages.len() / size_of::<u64>()) }
}

fn own_arrays() -> impl Iterator<Item = &'static Pages> {
    OWN_ARRAYS.all().filter_map(OnceRef::get)
}

impl RoomCounters {
    pub const fn new() -> Self {
        Self { shared: None, used: 0, owners: Buffer::new() }
    }

    fn shared_array_and_sums(&self) -> (&'static [AtomicU64], &'static [AtomicU64]) {
        let both = self.shared.map_or(&[][..], counters_in);
        both.split_at(both.len() / 2)
    }

    fn map_shared_array(&mut self, functions: usize) -> Result<&'static [AtomicU64]> {
        if self.shared.is_none() {
            let bytes =
                2 * LEAST_CAPACITY.max(2 * functions.next_power_of_two()) * size_of::<u64>();
            let start = memory::map(0, bytes, libc::MAP_PRIVATE | libc::MAP_32BIT)?;
            // SAFETY: the mapping is new.
            self.shared =
                Some(keep(unsafe { Pages::of_mapping(start, bytes) }.with_wipe_on_fork())?);
        }
        Ok(self.shared_array_and_sums().0)
    }

    /// The indexes of at least so many counters.
    pub fn indexes_for(&mut self, module: modules::Id, functions: usize) -> Result<Range<u32>> {
        let own = self.owners.iter().filter(|(owner, _)| *owner == module);
        let known = own.map(|(_, [start, end])| *start..*end).find(|it| it.len() >= functions);
        if let Some(known) = known {
            return Ok(known);
        }
        let (start, end) = (self.used, self.used as usize + functions);
        self.map_shared_array(functions)?.get(..end).ok_or(Errno::NO_MEMORY)?;
        self.used = end as u32;
        self.owners.push((module, [start, self.used]))?;
        Ok(start..self.used)
    }

    /// The address of a counter in the shared array.
    pub fn address(&self, index: u32) -> usize {
        self.shared_array_and_sums().0[index as usize].as_ptr().addr()
    }

    /// Makes the calling thread count in the array of its record.
    pub fn give_own_array(&mut self, thread: &Thread) -> Result {
        let shared = self.map_shared_array(0)?;
        let map = || keep(Pages::wiped_on_fork(size_of_val(shared))?).map(|pages| &*pages);
        let own = OWN_ARRAYS.get_or_create(thread)?.get_or_try_init(map)?;
        let offset = own.start().addr().wrapping_sub(shared.as_ptr().addr());
        hook::thread_words().room_offset.store(offset, Relaxed);
        Ok(())
    }

    pub fn is_shared_array_in_use(&self) -> bool {
        self.shared_array_and_sums().0[..self.used as usize].iter().any(|it| it.load(Relaxed) != 0)
    }

    /// Fills in the calls that all threads have counted since the last time, from index `first` on.
    pub fn take(&self, first: u32, calls: &mut [u64]) {
        let first = first as usize;
        let (shared, sums) = self.shared_array_and_sums();
        calls.fill(0);
        for array in own_arrays().map(counters_in).chain([shared]) {
            for (sum, counter) in calls.iter_mut().zip(&array[first..]) {
                *sum = sum.wrapping_add(counter.load(Relaxed));
            }
        }
        for (calls, earlier) in calls.iter_mut().zip(&sums[first..]).filter(|(sum, _)| **sum != 0) {
            *calls = calls.wrapping_sub(earlier.swap(*calls, Relaxed));
        }
    }

    pub fn zero_all(&self, child: &NewChild) {
        own_arrays().chain(self.shared).for_each(|pages| child.wipe(pages));
    }
}
