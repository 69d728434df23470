//! Wrappers of `getitimer`, `setitimer` and `sigqueue`. The sampler gives up `ITIMER_PROF`, and its
//! share of `RLIMIT_SIGPENDING`, as soon as the program wants them. While the sampler has the
//! timer, the program sees it as stopped.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;

use libc::{ITIMER_PROF, itimerval};

use super::read_checked;
use crate::control::own_signals;
use crate::os::{Result, clock, signal, to_c};
use crate::sampling::clocks::Obstacle;
use crate::signals::cause::SAMPLER_HAS_PROCESS_TIMER;
use crate::state;

fn is_the_samplers(timer: c_int) -> bool {
    timer == ITIMER_PROF && SAMPLER_HAS_PROCESS_TIMER.load(SeqCst) && !state::borrows_memory()
}

/// # Safety
/// As for `getitimer`.
pub(super) unsafe fn get(timer: c_int, setting: *mut itimerval) -> Result<c_int> {
    // SAFETY: the kernel checks the pointer, which is used again only if that succeeds.
    unsafe {
        syscall!(SYS_getitimer, timer, setting)?;
        if is_the_samplers(timer) {
            setting.write_bytes(0, 1);
        }
    }
    Ok(0)
}

/// # Safety
/// As for `setitimer`.
pub(super) unsafe fn set(
    timer: c_int,
    new: *const itimerval,
    old: *mut itimerval,
) -> Result<c_int> {
    // SAFETY: any bytes are an itimerval, and the kernel checks the pointers that it gets.
    unsafe {
        let arms = |new: itimerval| clock::from_timeval(new.it_value) != 0;
        if timer == ITIMER_PROF && read_checked(new)?.is_some_and(arms) {
            own_signals::give_way(Obstacle::TimerInUse);
        } else if is_the_samplers(timer) {
            // The program is stopping a timer that it never started.
            return if old.is_null() { Ok(0) } else { get(timer, old) };
        }
        syscall!(SYS_setitimer, timer, new, old).map(|_| 0)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getitimer(timer: c_int, setting: *mut itimerval) -> c_int {
    // SAFETY: the program's own call.
    to_c(unsafe { get(timer, setting) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setitimer(timer: c_int, new: *const itimerval, old: *mut itimerval) -> c_int {
    // SAFETY: the program's own call.
    to_c(unsafe { set(timer, new, old) })
}

/// Each queued signal counts against the quota that our timers use too.
#[unsafe(no_mangle)]
extern "C" fn sigqueue(process: c_int, signal: c_int, value: usize) -> c_int {
    to_c(own_signals::within_quota(|| signal::queue(process, signal, value).map(|()| 0)))
}
