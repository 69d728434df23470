//! A lock-free bump allocator, for small values that last as long as the process.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::os::{Result, memory::Pages};

const UNIT: usize = 16;
const CHUNK: usize = 64 << 10;

/// The next free address in the upper 48 bits, and in the lower 16 the number of units left there.
static FREE: AtomicU64 = AtomicU64::new(0);

fn free_word(address: usize, bytes: usize) -> u64 {
    (address << 16 | (bytes / UNIT)) as u64
}

fn take(bytes: usize) -> Result<*mut u8> {
    let bytes = bytes.max(1).next_multiple_of(UNIT);
    let advance = |free: u64| {
        let left = (free as u16 as usize * UNIT).checked_sub(bytes)?;
        Some(free_word((free >> 16) as usize + bytes, left))
    };
    if let Ok(free) = FREE.fetch_update(Relaxed, Relaxed, advance) {
        return Ok((free >> 16) as *mut u8);
    }
    let chunk = Pages::new(bytes.max(CHUNK))?.leak();
    FREE.store(free_word(chunk as usize + bytes, CHUNK.saturating_sub(bytes)), Relaxed);
    Ok(chunk)
}

/// Moves a value to memory that is never freed, as `Box::leak` would.
pub fn keep<T>(value: T) -> Result<&'static mut T> {
    const { assert!(align_of::<T>() <= UNIT) };
    let place = take(size_of::<T>())?.cast::<T>();
    // SAFETY: the place is aligned, large enough, given out once and never freed.
    unsafe {
        place.write(value);
        Ok(&mut *place)
    }
}

/// Copies bytes to memory that is never freed.
pub fn keep_bytes(bytes: &[u8]) -> Result<&'static [u8]> {
    // SAFETY: the place is zeroed, large enough, given out once and never freed.
    let copy = unsafe { core::slice::from_raw_parts_mut(take(bytes.len())?, bytes.len()) };
    copy.copy_from_slice(bytes);
    Ok(copy)
}
