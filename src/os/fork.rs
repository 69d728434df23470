//! Tells that this process is a new child, even after a fork that ran none of libc's handlers.
//!
//! A flag lives in a page that the kernel fills with zeros in every child (`MADV_WIPEONFORK`).

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceRef;

use super::memory::Pages;

static IS_MARKED: OnceRef<AtomicBool> = OnceRef::new();

/// Makes [`memory_was_wiped`] false in this process, and true in the children that it forks.
pub fn mark_this_process() {
    let map = || {
        // SAFETY: the page is zeroed, and never unmapped.
        Pages::wiped_on_fork(1).map(|page| unsafe { &*page.leak().cast::<AtomicBool>() })
    };
    if let Ok(flag) = IS_MARKED.get_or_try_init(map) {
        flag.store(true, Relaxed);
    }
}

/// True in a forked child until it calls [`mark_this_process`].
pub fn memory_was_wiped() -> bool {
    IS_MARKED.get().is_some_and(|flag| !flag.load(Relaxed))
}

/// Proof that the caller is the only thread of a child that has just been forked.
pub struct NewChild {
    /// The kernel has zeroed the memory that asked for it. Before Linux 4.14 it cannot.
    was_wiped: bool,
}

impl NewChild {
    /// # Safety
    /// The process has just been forked, and starts no thread while this value exists.
    pub unsafe fn new() -> Self {
        Self { was_wiped: memory_was_wiped() }
    }

    /// Zeroes pages from [`Pages::wiped_on_fork`], unless the kernel already has.
    pub fn wipe(&self, pages: &Pages) {
        if !(self.was_wiped && pages.is_wiped_on_fork()) {
            // SAFETY: there is no other thread.
            unsafe { pages.zero() };
        }
    }
}
