//! Blocking and unblocking signals.

use core::ffi::c_int;

use libc::sigset_t;

use super::give;
use crate::os::signal::SignalSet;
use crate::os::{Errno, Result, to_c};
use crate::signals::masks;

/// # Safety
/// Each pointer is null or valid.
unsafe fn change(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> Result<c_int> {
    // SAFETY: as the caller promised. They may be the same, so the first is copied first.
    unsafe {
        let earlier = masks::change(how, new.as_ref().map(SignalSet::inside))?;
        Ok(give(old.as_mut().map(SignalSet::inside_mut), earlier))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the contract is the same.
    to_c(unsafe { change(how, new, old) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { change(how, new, old) }.unwrap_or_else(|error| error.0)
}

fn change_one(how: c_int, signal: c_int) -> c_int {
    let set =
        Some(SignalSet::of(signal) & !SignalSet::LIBC_OWN).filter(|set| *set != SignalSet::EMPTY);
    to_c(set.ok_or(Errno::INVALID).and_then(|set| masks::change(how, Some(set))).map(|_| 0))
}

#[unsafe(no_mangle)]
extern "C" fn sighold(signal: c_int) -> c_int {
    change_one(libc::SIG_BLOCK, signal)
}

#[unsafe(no_mangle)]
extern "C" fn sigrelse(signal: c_int) -> c_int {
    change_one(libc::SIG_UNBLOCK, signal)
}
