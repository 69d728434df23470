//! Maps and unmaps memory, and leaves the last of a limited address space to the program.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::os::{Errno, Result, process};

/// What must still be free after a mapping of ours. It covers two steps of `malloc`'s heap.
const ROOM_FOR_PROGRAM: usize = 264 << 10;

static LEAVES_ROOM: AtomicBool = AtomicBool::new(false);
static BYTES_MAPPED: AtomicUsize = AtomicUsize::new(0);

/// Whether `ulimit -v` or `ulimit -d` is in force.
pub fn is_limited() -> bool {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA].into_iter().any(|it| process::limit(it) != u64::MAX)
}

/// Says whether [`map`] must leave room for the program. Checking that costs two system calls.
pub fn leave_room(is_wanted: bool) {
    LEAVES_ROOM.store(is_wanted, Relaxed);
}

/// Fails unless the program would still have room after a mapping of this length.
pub fn check_room(length: usize) -> Result {
    let trial = map_anonymous(0, length + ROOM_FOR_PROGRAM, libc::MAP_PRIVATE)?;
    // SAFETY: nothing knows of the mapping.
    unsafe { unmap(trial, length + ROOM_FOR_PROGRAM) };
    Ok(())
}

/// The size of all that [`map`] has given and [`unmap`] has not taken back.
pub fn bytes_mapped() -> usize {
    BYTES_MAPPED.load(Relaxed)
}

/// Maps readable, writable memory; `address` is a hint unless the flags say more.
pub fn map(address: usize, length: usize, flags: i32) -> Result<usize> {
    if LEAVES_ROOM.load(Relaxed) {
        check_room(length)?;
    }
    let start = map_anonymous(address, length, flags)?;
    // The kernel joins neighbouring mappings, and a huge page would then make 2 MiB resident where
    // we use a few pages. `MAP_STACK` prevents that only from Linux 6.7.
    // SAFETY: the mapping is new.
    let _ = unsafe { syscall!(SYS_madvise, start, length, libc::MADV_NOHUGEPAGE) };
    Ok(start)
}

fn map_anonymous(address: usize, length: usize, flags: i32) -> Result<usize> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = flags & !libc::MAP_FIXED | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: without MAP_FIXED, no existing mapping is touched.
    let start = unsafe { syscall!(SYS_mmap, address, length, access, flags, -1isize, 0) }?;
    BYTES_MAPPED.fetch_add(length, Relaxed);
    Ok(start)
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
    if unsafe { syscall!(SYS_munmap, address, length) }.is_ok() {
        BYTES_MAPPED.fetch_sub(length, Relaxed);
    }
}

/// # Safety
/// Nothing may need an access that this takes away.
pub unsafe fn protect(address: usize, length: usize, access: i32) -> Result {
    // SAFETY: as the caller promised.
    unsafe { syscall!(SYS_mprotect, address, length, access) }.map(drop)
}
