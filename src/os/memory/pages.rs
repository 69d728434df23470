//! Zeroed memory from the kernel, with a reserve for when it refuses.

use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use super::{Errno, Result};
use crate::arch::PAGE;

const RESERVE_BLOCK: usize = 64 << 10;
/// The size of [`Pages::small`].
pub const SMALL_BLOCK: usize = 16 << 10;
const HUGE_PAGE: usize = 2 << 20;

static RESERVE: AtomicUsize = AtomicUsize::new(0);
/// One bit for each of the reserve's 64 blocks.
static RESERVE_TAKEN: AtomicU64 = AtomicU64::new(0);
/// One bit for each of the 64 small blocks, which follow the reserve.
static SMALL_TAKEN: AtomicU64 = AtomicU64::new(0);

/// Maps the reserve, so that a program that later forbids `mmap` still gets its profile.
pub fn set_reserve_aside() {
    if let Ok(start) =
        map(0, 64 * (RESERVE_BLOCK + SMALL_BLOCK), libc::MAP_PRIVATE | libc::MAP_STACK)
    {
        RESERVE.store(start, Release);
    }
}

fn take_from_reserve(length: usize) -> Option<(usize, Origin)> {
    let reserve = Some(RESERVE.load(Acquire)).filter(|start| *start != 0)?;
    let spare = 64usize.checked_sub(length.div_ceil(RESERVE_BLOCK))?;
    (0..=spare).find_map(|first| {
        let blocks = u64::MAX >> spare << first;
        let take = |taken: u64| (taken & blocks == 0).then_some(taken | blocks);
        RESERVE_TAKEN.fetch_update(Acquire, Relaxed, take).ok()?;
        Some((reserve + first * RESERVE_BLOCK, Origin::Reserve(blocks)))
    })
}

/// Maps readable, writable memory; `address` is a hint unless the flags say more.
pub fn map(address: usize, length: usize, flags: i32) -> Result<usize> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = flags | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: without MAP_FIXED, no existing mapping is touched.
    unsafe { syscall!(SYS_mmap, address, length, access, flags & !libc::MAP_FIXED, -1isize, 0) }
}

/// Tries each hint in turn, until the kernel gives an address that suits.
pub fn map_where(
    hints: impl Iterator<Item = usize>,
    length: usize,
    flags: i32,
    suits: impl Fn(usize) -> bool,
) -> Result<usize> {
    for hint in hints {
        let start = map(hint, length, flags)?;
        if suits(start) {
            return Ok(start);
        }
        // SAFETY: nothing knows of the mapping.
        unsafe { unmap(start, length) };
    }
    Err(Errno::NO_MEMORY)
}

/// # Safety
/// Nothing may use the range afterwards.
pub unsafe fn unmap(address: usize, length: usize) {
    // SAFETY: as the caller promised.
    let _ = unsafe { syscall!(SYS_munmap, address, length) };
}

/// # Safety
/// Nothing may need an access that this takes away.
pub unsafe fn protect(address: usize, length: usize, access: i32) -> Result {
    // SAFETY: as the caller promised.
    unsafe { syscall!(SYS_mprotect, address, length, access) }.map(drop)
}

/// Whether the page of this address can be read. It asks the kernel, so it never faults.
pub fn is_readable(address: usize) -> bool {
    // Offer the page as a new action for SIGKILL. The kernel gives EFAULT if it cannot read the
    // action, and otherwise EINVAL. Even a strict sandbox allows this call, as glibc's runtime needs it.
    let action = address.min((address & !(PAGE - 1)) + (PAGE - size_of::<super::signal::Action>()));
    // SAFETY: the call always fails.
    action != 0
        && unsafe { syscall!(SYS_rt_sigaction, libc::SIGKILL, action, 0, 8) } == Err(Errno::INVALID)
}

/// Whether the range can be written. It asks the kernel to write to each page, so it never faults,
/// and a stack grows as it would for a signal frame.
///
/// # Safety
/// The range's content may be lost. It is at least 8 bytes long.
pub unsafe fn can_overwrite(range: core::ops::Range<usize>) -> bool {
    let last_word = range.end.wrapping_sub(8);
    let mut places = range.step_by(PAGE).map(|place| place.min(last_word)).chain([last_word]);
    // SAFETY: the kernel writes the 8 bytes of the signal mask there, and changes nothing else.
    places.all(
        |place| unsafe { syscall!(SYS_rt_sigprocmask, 0, 0, place, 8) } != Err(Errno::BAD_ADDRESS),
    )
}

/// Pages that are given back when dropped. They start as zeros, except those of [`Self::small`].
pub struct Pages {
    start: usize,
    length: usize,
    origin: Origin,
    wiped_on_fork: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Mapping,
    /// With the bits of [`RESERVE_TAKEN`] that it holds.
    Reserve(u64),
    /// With its bit of [`SMALL_TAKEN`].
    Small(u64),
}

impl Pages {
    pub const NONE: Self =
        Self { start: PAGE, length: 0, origin: Origin::Mapping, wiped_on_fork: false };

    pub fn new(length: usize) -> Result<Self> {
        let length = length.max(1).next_multiple_of(PAGE);
        let (start, origin) = match map(0, length, libc::MAP_PRIVATE) {
            Ok(start) => (start, Origin::Mapping),
            Err(_) => take_from_reserve(length).ok_or(Errno::NO_MEMORY)?,
        };
        let pages = Self { start, length, origin, wiped_on_fork: false };
        if length >= 2 * HUGE_PAGE {
            pages.advise(libc::MADV_HUGEPAGE);
        }
        Ok(pages)
    }

    /// A block with any content, which costs no system call to take or give back. `None` if all are
    /// in use.
    pub fn small() -> Option<Self> {
        let reserve = Some(RESERVE.load(Acquire)).filter(|start| *start != 0)?;
        let take_lowest = |taken: u64| Some(taken | taken.checked_add(1)?);
        let index = SMALL_TAKEN.fetch_update(Acquire, Relaxed, take_lowest).ok()?.trailing_ones();
        let start = reserve + 64 * RESERVE_BLOCK + index as usize * SMALL_BLOCK;
        let origin = Origin::Small(1 << index);
        Some(Self { start, length: SMALL_BLOCK, origin, wiped_on_fork: false })
    }

    /// Memory that a forked child sees as zeros, if the kernel can arrange it.
    pub fn wiped_on_fork(length: usize) -> Result<Self> {
        let mut pages = Self::new(length)?;
        pages.wiped_on_fork =
            pages.origin == Origin::Mapping && pages.advise(libc::MADV_WIPEONFORK);
        Ok(pages)
    }

    /// Faults all the pages in at once, which is far cheaper if they will all be used.
    pub fn populated(self) -> Self {
        self.advise(libc::MADV_POPULATE_WRITE);
        self
    }

    /// For pages of which few will be used. A huge page would make all of them resident.
    pub fn without_huge_pages(self) -> Self {
        self.advise(libc::MADV_NOHUGEPAGE);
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

    pub(super) fn is_wiped_on_fork(&self) -> bool {
        self.wiped_on_fork
    }

    /// # Safety
    /// No other thread may be using the memory.
    pub(super) unsafe fn zero(&self) {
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
        match self.origin {
            Origin::Mapping if self.length == 0 => {}
            // SAFETY: the owner is gone.
            Origin::Mapping => unsafe { unmap(self.start, self.length) },
            Origin::Reserve(blocks) => {
                // SAFETY: the owner is gone.
                unsafe { self.zero() };
                RESERVE_TAKEN.fetch_and(!blocks, Release);
            }
            Origin::Small(block) => drop(SMALL_TAKEN.fetch_and(!block, Release)),
        }
    }
}
