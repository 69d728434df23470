//! Keeps the program away from the real `ITIMER_PROF`.

use core::ffi::c_int;

use libc::itimerval;

use super::give;
use crate::control;
use crate::os::{Errno, clock, to_c};
use crate::signals::program_timer;
use crate::state::{self, Phase};

fn is_the_samplers(timer: c_int) -> bool {
    timer == libc::ITIMER_PROF && state::phase() != Phase::Dormant && !state::borrows_memory()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getitimer(timer: c_int, setting: *mut itimerval) -> c_int {
    // SAFETY: the pointer is valid, or the kernel says that it is not.
    unsafe {
        if is_the_samplers(timer) && !setting.is_null() {
            return give(setting.as_mut(), program_timer::get());
        }
        to_c(syscall!(SYS_getitimer, timer, setting).map(|_| 0))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setitimer(timer: c_int, new: *const itimerval, old: *mut itimerval) -> c_int {
    if !is_the_samplers(timer) {
        // SAFETY: the kernel checks the pointers.
        return to_c(unsafe { syscall!(SYS_setitimer, timer, new, old) }.map(|_| 0));
    }
    let stopped = itimerval { it_interval: clock::to_timeval(0), it_value: clock::to_timeval(0) };
    // SAFETY: null or valid.
    let new = unsafe { new.as_ref() }.copied().unwrap_or(stopped);
    let earlier = control::enter(|_| {
        let earlier = program_timer::get();
        program_timer::set(&new).map(|()| earlier)
    });
    // SAFETY: null or valid.
    to_c(
        earlier
            .unwrap_or(Err(Errno(libc::EAGAIN)))
            .map(|earlier| give(unsafe { old.as_mut() }, earlier)),
    )
}
