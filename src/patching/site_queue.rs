//! The queue in which the hook lists its call sites while nothing is being counted, so that many can
//! be switched off at once.

use core::mem::offset_of;
use core::ptr::{from_ref, null_mut};
use core::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::*};

use crate::arch::hook_layout as layout;
use crate::os::{Result, memory::Pages};

/// A short queue gets a small program's sites switched off soon. It grows with each batch, as a
/// large program does better with fewer batches.
const FIRST_LIMIT: usize = 256;
const CAPACITY: usize = 16_000;

#[repr(C)]
pub struct Queue {
    /// How many places the hook has claimed. It may pass the limit.
    used: AtomicUsize,
    limit: AtomicUsize,
    /// Return addresses of calls to the hook. A hook that was interrupted may store one late, so any
    /// may be stale or zero.
    sites: [AtomicUsize; CAPACITY],
}

const _: () = {
    assert!(offset_of!(Queue, used) == layout::QUEUE_USED);
    assert!(offset_of!(Queue, limit) == layout::QUEUE_LIMIT);
    assert!(offset_of!(Queue, sites) == layout::QUEUE_SITES);
};

/// Null while no sites are wanted.
#[unsafe(export_name = "rgmon_site_queue")]
static OPEN_QUEUE: AtomicPtr<Queue> = AtomicPtr::new(null_mut());

pub fn close() {
    OPEN_QUEUE.store(null_mut(), SeqCst);
}

impl Queue {
    pub fn new() -> Result<&'static Self> {
        // SAFETY: the pages are large enough, zeros are a valid queue, and they are never unmapped.
        Ok(unsafe { &*Pages::new(size_of::<Self>())?.leak().cast() })
    }

    pub fn open(&'static self) {
        self.limit.store(FIRST_LIMIT, Relaxed);
        self.used.store(0, Relaxed);
        OPEN_QUEUE.store(from_ref(self).cast_mut(), SeqCst);
    }

    pub fn is_full(&self) -> bool {
        self.used.load(Relaxed) >= self.limit.load(Relaxed)
    }

    /// Visits the sites, and then empties the queue.
    pub fn drain(&self, visit: impl FnMut(usize) -> Result) -> Result {
        let limit = self.limit.load(Relaxed);
        let visited = self.sites[..limit].iter().map(|site| site.load(Relaxed)).try_for_each(visit);
        self.limit.store((limit + limit / 2).min(CAPACITY), Relaxed);
        self.used.store(0, Release);
        visited
    }
}
