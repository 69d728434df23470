//! Waiting for signals. The program is never handed one of the runtime's.

use core::ffi::c_int;

use libc::{siginfo_t, sigset_t, timespec};

use super::give;
use crate::control::own_signals;
use crate::os::signal::{self, SignalSet};
use crate::os::{Errno, Result, clock, to_c};
use crate::signals::{masks, spare};

const BAD_ADDRESS: Errno = Errno(libc::EFAULT);

/// Makes a system call a cancellation point, in the way that libc does.
fn cancellable<R>(wait: impl FnOnce() -> R) -> R {
    const ASYNCHRONOUS: c_int = 1;
    unsafe extern "C" {
        safe fn pthread_setcanceltype(new: c_int, old: &mut c_int) -> c_int;
    }
    let mut earlier = 0;
    pthread_setcanceltype(ASYNCHRONOUS, &mut earlier);
    let result = wait();
    pthread_setcanceltype(earlier, &mut 0);
    result
}

fn wait(set: Option<&sigset_t>, timeout: Option<&timespec>) -> Result<siginfo_t> {
    let set = SignalSet::inside(set.ok_or(BAD_ADDRESS)?);
    let (mut left, start) = (timeout.copied(), timeout.map_or(0, |_| clock::monotonic()));
    loop {
        let mut info = cancellable(|| signal::wait(set, left.as_ref()))?;
        if !own_signals::serve_if_ours(&info) {
            // As libc reports a `raise`.
            if info.si_code == libc::SI_TKILL {
                info.si_code = libc::SI_USER;
            }
            return Ok(info);
        }
        let spent = clock::monotonic().saturating_sub(start);
        left = timeout
            .map(|whole| clock::to_timespec(clock::from_timespec(*whole).saturating_sub(spent)));
    }
}

#[unsafe(no_mangle)]
extern "C" fn sigtimedwait(
    set: Option<&sigset_t>,
    info: Option<&mut siginfo_t>,
    timeout: Option<&timespec>,
) -> c_int {
    to_c(wait(set, timeout).map(|taken| {
        give(info, taken);
        taken.si_signo
    }))
}

#[unsafe(no_mangle)]
extern "C" fn sigwaitinfo(set: Option<&sigset_t>, info: Option<&mut siginfo_t>) -> c_int {
    sigtimedwait(set, info, None)
}

#[unsafe(no_mangle)]
extern "C" fn sigwait(set: Option<&sigset_t>, signal: Option<&mut c_int>) -> c_int {
    loop {
        match wait(set, None) {
            Ok(info) => return give(signal, info.si_signo),
            Err(Errno(libc::EINTR)) => {}
            Err(error) => return error.0,
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn sigsuspend(mask: Option<&sigset_t>) -> c_int {
    let suspend = |mask| cancellable(|| signal::suspend(mask));
    to_c(
        mask.ok_or(BAD_ADDRESS)
            .and_then(|mask| masks::while_replaced(SignalSet::inside(mask), suspend)),
    )
}

#[unsafe(no_mangle)]
extern "C" fn signalfd(descriptor: c_int, mask: Option<&sigset_t>, flags: c_int) -> c_int {
    to_c(
        mask.ok_or(BAD_ADDRESS)
            .and_then(|mask| spare::signalfd(descriptor, SignalSet::inside(mask), flags)),
    )
}
