//! Stand-ins for the libc functions that would otherwise harm the profile, or let it harm the
//! program. Each has the contract of its namesake. `asm/exports.txt` lists them.
//!
//! A wrapper usually goes on to the *next* definition of its name: libc's, or that of another
//! preloaded library. `os::libc::next` finds those. Where there is none, as in a static program,
//! the wrapper makes the system call itself.

mod actions;
mod clone;
mod exec;
mod forwarded;
mod libraries;
mod locking;
mod masks;
mod processes;
mod protection;
mod stacks;
mod syscall;
mod threads;
mod timers;
mod waits;

use core::ffi::c_int;

use crate::os::{Errno, Result, memory};

/// Stores `value` in an out-parameter, unless that is null. Returns 0, which means success in C.
fn give<T>(place: Option<&mut T>, value: T) -> c_int {
    if let Some(place) = place {
        *place = value;
    }
    0
}

/// Reads an optional argument that libc would hand to the kernel unread, so a bad address must give
/// `EFAULT` and no crash.
///
/// # Safety
/// Any bytes are a valid `T`.
unsafe fn read_checked<T>(place: *const T) -> Result<Option<T>> {
    let ends = [place.addr(), place.addr().wrapping_add(size_of::<T>() - 1)];
    match place.is_null() {
        true => Ok(None),
        false if ends.into_iter().all(memory::is_readable) => {
            // SAFETY: it is readable, and the caller answers for the rest.
            Ok(Some(unsafe { place.read_unaligned() }))
        }
        false => Err(Errno::BAD_ADDRESS),
    }
}

/// Writes to an out-parameter, unless that is null. A bad address gives `EFAULT` and no crash.
///
/// # Safety
/// The program has offered the place for a `T`.
unsafe fn write_checked<T>(place: *mut T, value: T) -> Result {
    // SAFETY: as the caller promised, and the write comes only if the place is writable.
    unsafe {
        if place.is_null() {
            Ok(())
        } else if memory::can_overwrite(place.addr()..place.addr().wrapping_add(size_of::<T>())) {
            place.write_unaligned(value);
            Ok(())
        } else {
            Err(Errno::BAD_ADDRESS)
        }
    }
}
