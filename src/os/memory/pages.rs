//! Memory with an owner, from the kernel or else from the reserve.

use super::mapping::{map, unmap};
use super::reserve::{self, Blocks};
use crate::arch::PAGE;
use crate::os::{Errno, Result};

/// The size of [`Pages::small`].
pub const SMALL_BLOCK: usize = 16 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// Pages that are given back when dropped. They start as zeros, except those of [`Self::small`].
pub struct Pages {
    start: usize,
    length: usize,
    /// `None` for a mapping of its own.
    reserved: Option<Blocks>,
    wiped_on_fork: bool,
}

impl Pages {
    pub const NONE: Self = Self { start: PAGE, length: 0, reserved: None, wiped_on_fork: false };

    /// For a table that will be filled. A large one gets huge pages, which spare it most faults.
    pub fn new(length: usize) -> Result<Self> {
        let pages = Self::in_small_pages(length)?;
        if length >= 2 * HUGE_PAGE {
            pages.advise(libc::MADV_HUGEPAGE);
        }
        Ok(pages)
    }

    fn in_small_pages(length: usize) -> Result<Self> {
        let length = length.max(1).next_multiple_of(PAGE);
        if let Ok(start) = map(0, length, libc::MAP_PRIVATE) {
            reserve::keep_pace_with(length);
            return Ok(Self { start, length, reserved: None, wiped_on_fork: false });
        }
        let Some(blocks) = reserve::take(length) else {
            warn_once!(
                "too little memory is left, so the profile may be incomplete; raise `ulimit -v`, \
                 or `ulimit -l` if the program locks its memory"
            );
            return Err(Errno::NO_MEMORY);
        };
        let pages = Self::in_reserve(blocks, length);
        // SAFETY: the blocks have just been taken.
        unsafe { pages.zero() };
        Ok(pages)
    }

    /// A block with any content, which costs no system call to take or give back. `None` if all are
    /// in use.
    pub fn small() -> Option<Self> {
        reserve::take_if_plentiful(SMALL_BLOCK).map(|blocks| Self::in_reserve(blocks, SMALL_BLOCK))
    }

    fn in_reserve(blocks: Blocks, length: usize) -> Self {
        Self { start: blocks.start, length, reserved: Some(blocks), wiped_on_fork: false }
    }

    /// Memory that a forked child sees as zeros, if the kernel can arrange it. Only the pages that
    /// are used become resident.
    pub fn wiped_on_fork(length: usize) -> Result<Self> {
        Self::in_small_pages(length).map(Self::with_wipe_on_fork)
    }

    pub fn with_wipe_on_fork(mut self) -> Self {
        self.wiped_on_fork = self.reserved.is_none() && self.advise(libc::MADV_WIPEONFORK);
        self
    }

    /// # Safety
    /// The mapping is new, and has no other owner.
    pub unsafe fn of_mapping(start: usize, length: usize) -> Self {
        Self { start, length: length.next_multiple_of(PAGE), reserved: None, wiped_on_fork: false }
    }

    /// Faults all the pages in at once, which is far cheaper if they will all be used.
    pub fn populated(self) -> Self {
        self.advise(libc::MADV_POPULATE_WRITE);
        self
    }

    pub fn start(&self) -> *mut u8 {
        self.start as *mut u8
    }

    pub fn len(&self) -> usize {
        self.length
    }

    pub fn leak(self) -> *mut u8 {
        core::mem::ManuallyDrop::new(self).start()
    }

    pub(in crate::os) fn is_wiped_on_fork(&self) -> bool {
        self.wiped_on_fork
    }

    /// # Safety
    /// No other thread may be using the memory.
    pub(in crate::os) unsafe fn zero(&self) {
        if !self.advise(libc::MADV_DONTNEED) {
            // SAFETY: the range is ours, and the caller has it to itself.
            unsafe { self.start().write_bytes(0, self.length) };
        }
    }

    fn advise(&self, advice: i32) -> bool {
        // SAFETY: the range is ours.
        unsafe { syscall!(SYS_madvise, self.start, self.length, advice) }.is_ok()
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if self.reserved.is_none() && self.length != 0 {
            // SAFETY: the owner is gone.
            unsafe { unmap(self.start, self.length) };
        }
    }
}
