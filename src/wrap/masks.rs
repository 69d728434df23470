//! Wrappers of `sigprocmask` and its relatives. `signals::masks` translates between the mask that
//! the program sees and the one that the kernel has.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;

use libc::sigset_t;

use crate::control::{own_signals, requests};
use crate::os::signal::SignalSet;
use crate::os::{self, Errno, Result, to_c};
use crate::sampling::clocks::{self, Obstacle};
use crate::signals::{FINE_SIGNAL, masks};

/// `rt_sigprocmask` as the program sees it.
///
/// # Safety
/// The program has offered `old` for the earlier mask, or it is null.
pub(super) unsafe fn change(
    how: c_int,
    set: Option<SignalSet>,
    old: *mut SignalSet,
) -> Result<c_int> {
    let (how, set) = set
        .map_or(Ok((libc::SIG_BLOCK, SignalSet::EMPTY)), |set| masks::translate_change(how, set))?;
    let blocks = |signal| how != libc::SIG_UNBLOCK && set.has(signal);
    if blocks(libc::SIGPROF) {
        own_signals::give_way(Obstacle::SigprofInUse);
    }
    if blocks(libc::SIGURG) {
        requests::HAS_BLOCKED_SIGURG.store(true, Relaxed);
    }
    // SAFETY: the kernel checks `old`.
    let set_mask = || unsafe { syscall!(SYS_rt_sigprocmask, how, &raw const set, old, 8) };
    if blocks(FINE_SIGNAL) {
        clocks::without_restart(|| {
            own_signals::follow_mask(true);
            set_mask()
        })?;
    } else {
        set_mask()?;
    }
    if !old.is_null() {
        // SAFETY: the kernel has just written it.
        unsafe { old.write_unaligned(masks::for_program(old.read_unaligned())) };
    }
    let opens = |signal| match how {
        libc::SIG_SETMASK => !set.has(signal),
        _ => how == libc::SIG_UNBLOCK && set.has(signal),
    };
    if opens(FINE_SIGNAL) {
        own_signals::follow_mask(false);
    }
    Ok(0)
}

/// The same for libc's functions, which never block libc's own signals.
///
/// # Safety
/// `new` is null or valid, and `old` is as for [`change`].
unsafe fn change_for_libc(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> Result<c_int> {
    // SAFETY: as the caller promised. They may be the same, so the first is copied first.
    unsafe {
        let set = new.as_ref().map(|set| SignalSet::inside(set) & !os::libc::reserved_signals());
        change(how, set, old.cast())
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the contract is the same.
    to_c(unsafe { change_for_libc(how, new, old) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(
    how: c_int,
    new: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { change_for_libc(how, new, old) }.unwrap_or_else(|error| error.0)
}

/// Blocks or unblocks one signal. Returns the earlier mask.
pub(super) fn change_one(how: c_int, signal: c_int) -> Result<SignalSet> {
    let (set, mut old) = (SignalSet::of(signal) & !os::libc::reserved_signals(), SignalSet::EMPTY);
    let set = Some(set).filter(|set| *set != SignalSet::EMPTY).ok_or(Errno::INVALID)?;
    // SAFETY: `old` is ours.
    unsafe { change(how, Some(set), &raw mut old) }.map(|_| old)
}

#[unsafe(no_mangle)]
extern "C" fn sighold(signal: c_int) -> c_int {
    to_c(change_one(libc::SIG_BLOCK, signal).map(|_| 0))
}

#[unsafe(no_mangle)]
extern "C" fn sigrelse(signal: c_int) -> c_int {
    to_c(change_one(libc::SIG_UNBLOCK, signal).map(|_| 0))
}
