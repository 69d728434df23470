//! What it takes to change code while it runs.

use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::file::{self, Descriptor, OFlags};
use super::{Errno, Result, memory};
use crate::arch::PAGE;

const REACH: usize = (1 << 31) - PAGE;

/// The start of the latest mapping of [`map_near`].
static LATEST: AtomicUsize = AtomicUsize::new(0);

pub fn is_in_reach(data: &Range<usize>, code: &Range<usize>) -> bool {
    data.end.max(code.end) - data.start.min(code.start) < REACH
}

/// Maps memory that `code` can reach with a 32-bit distance. It goes below the code, since the heap
/// grows above an executable.
pub fn map_near(code: &Range<usize>, length: usize) -> Result<usize> {
    let length = length.next_multiple_of(PAGE);
    let suits = |start: usize| is_in_reach(&(start..start + length), code);
    let below_latest = LATEST.load(Relaxed).checked_sub(length);
    let below_code = (0..14).filter_map(|power| code.start.checked_sub(length << power));
    // An executable at a low fixed address has little room below it, so the last resort is far above,
    // where the heap is unlikely to get.
    let far_above = code.start + REACH - length - PAGE;
    let hints = below_latest.into_iter().chain(below_code).chain([far_above]);
    let hints = hints.map(|hint| hint & !(PAGE - 1)).filter(|hint| suits(*hint));
    let start = memory::map_where(hints, length, libc::MAP_PRIVATE, suits)?;
    LATEST.store(start, Relaxed);
    Ok(start)
}

/// Whether the page of this address can be written. It asks the kernel, so it never faults.
pub fn is_writable(address: usize) -> bool {
    // This futex operation atomically adds 0 to a word, or gives EFAULT. It wakes no thread that waits
    // on our own word, and one on the page's only if that holds the value that is compared with.
    const ADD_ZERO: u32 = (libc::FUTEX_OP_ADD as u32) << 28 | 0xabc;
    let (own_word, operation) = (0u32, libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG);
    // SAFETY: the call leaves both words as they are.
    unsafe { syscall!(SYS_futex, &raw const own_word, operation, 0, 0, address & !3, ADD_ZERO) }
        .is_ok()
}

/// Has the kernel write to a writable page, without changing it. A private page becomes a copy.
pub fn write_unchanged(address: usize) {
    is_writable(address);
}

/// Whether a page that is readable, but not writable, is anonymous memory of this process alone. A
/// page of a file is that once it has been written through a private mapping.
pub fn is_private_copy(address: usize) -> bool {
    // The kernel refuses a shared futex in just such a page, since nobody could change it.
    // SAFETY: the call changes no memory, and nothing waits on code.
    let woken = unsafe { syscall!(SYS_futex, address & !3, libc::FUTEX_WAKE, 1) };
    woken == Err(Errno::BAD_ADDRESS)
}

/// Whether a debugger or another tracer is attached.
pub fn is_traced() -> bool {
    let mut status = [0; 512];
    let opened = Descriptor::open(c"/proc/self/status", OFlags::RDONLY);
    let length = opened.and_then(|file| file::read(&file, &mut status)).unwrap_or(0);
    let mut lines = status[..length].split(|byte| *byte == b'\n');
    lines.find_map(|line| line.strip_prefix(b"TracerPid:\t")).is_some_and(|pid| pid != b"0")
}

/// Tells the kernel that this process, and its forked children, will call [`serialise_all_threads`].
pub fn prepare_to_serialise() -> Result {
    const REGISTER_PRIVATE_EXPEDITED_SYNC_CORE: i32 = 1 << 6;
    // SAFETY: the call touches no memory.
    unsafe { syscall!(SYS_membarrier, REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, 0, 0) }.map(drop)
}

/// Makes every thread of the process drop the instructions that it has fetched, before this returns.
pub fn serialise_all_threads() -> Result {
    const PRIVATE_EXPEDITED_SYNC_CORE: i32 = 1 << 5;
    // SAFETY: the call touches no memory.
    unsafe { syscall!(SYS_membarrier, PRIVATE_EXPEDITED_SYNC_CORE, 0, 0) }.map(drop)
}
