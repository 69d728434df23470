//! Wrappers of the calls that wait for a signal, or wait under a signal mask of their own. The
//! program is never handed one of the runtime's signals, nor woken by one: the wait starts again
//! with what is left of its time-out.

use core::ffi::{c_int, c_void};

use libc::{pollfd, siginfo_t, sigset_t, timespec};

use super::{give, read_checked};
use crate::arch;
use crate::control::own_signals;
use crate::os::libc::next::{EPOLL_PWAIT, EPOLL_PWAIT2, PPOLL, PSELECT};
use crate::os::signal::{self, SignalSet};
use crate::os::{self, Errno, Result, clock, from_c, libc::cancellable, to_c};
use crate::sampling::clocks::Obstacle;
use crate::signals::waits;
use crate::state::{self, Phase};

/// Makes a system call that waits, as libc would for the program.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn waiting_call(number: i64, [a, b, c, d, e, f]: [usize; 6]) -> c_int {
    // SAFETY: as the caller promised.
    cancellable(|| unsafe { arch::rgmon_syscall(number, a, b, c, d, e, f) }) as c_int
}

/// A time-out that runs on across several waits.
struct Countdown {
    whole: Option<timespec>,
    /// On the monotonic clock; `None` before the first wait.
    start: Option<u64>,
}

impl Countdown {
    fn new(whole: Option<timespec>) -> Self {
        Self { whole, start: None }
    }

    /// The time-out for the next wait. The first is the program's own, be it valid or not.
    fn next(&mut self) -> Option<timespec> {
        let whole = self.whole.filter(|whole| clock::from_timespec(*whole) != 0);
        let Some(whole) = whole else { return self.whole };
        let now = clock::monotonic();
        Some(match now - *self.start.get_or_insert(now) {
            0 => whole,
            spent => clock::to_timespec(clock::from_timespec(whole).saturating_sub(spent)),
        })
    }
}

fn pointer_to(timeout: &Option<timespec>) -> *const timespec {
    timeout.as_ref().map_or(core::ptr::null(), core::ptr::from_ref)
}

/// Runs a wait that sleeps under `mask`, and is given what is left of the time-out.
///
/// # Safety
/// `mask` and `timeout` are the program's arguments.
unsafe fn under_mask(
    mask: *const sigset_t,
    timeout: *const timespec,
    wait: impl Fn(*const timespec) -> c_int,
) -> c_int {
    if mask.is_null() || state::phase() == Phase::Dormant {
        return wait(timeout);
    }
    // SAFETY: any bytes are a mask or a timespec.
    let (Ok(mask), Ok(whole)) = (unsafe { (read_checked(mask.cast()), read_checked(timeout)) })
    else {
        return wait(timeout);
    };
    let (mut countdown, errno) = (Countdown::new(whole), Errno::current());
    to_c(waits::uninterrupted(mask, || {
        errno.make_current();
        from_c(wait(pointer_to(&countdown.next())))
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigsuspend(mask: *const sigset_t) -> c_int {
    // SAFETY: the program's own call.
    unsafe {
        under_mask(mask, core::ptr::null(), |_| {
            waiting_call(libc::SYS_rt_sigsuspend, [mask.addr(), 8, 0, 0, 0, 0])
        })
    }
}

/// # Safety
/// As for `ppoll`.
unsafe fn poll(
    files: *mut pollfd,
    count: usize,
    timeout: *const timespec,
    mask: *const sigset_t,
) -> c_int {
    // SAFETY: the program's own call. The kernel would change the time-out, so it gets a copy.
    unsafe {
        under_mask(mask, timeout, |left| match PPOLL.get() {
            Some(next) => next(files, count, left, mask),
            None => {
                let copy = left.as_ref().copied();
                let left = pointer_to(&copy).addr();
                waiting_call(libc::SYS_ppoll, [files.addr(), count, left, mask.addr(), 8, 0])
            }
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ppoll(
    files: *mut pollfd,
    count: usize,
    timeout: *const timespec,
    mask: *const sigset_t,
) -> c_int {
    // SAFETY: the program's own call.
    unsafe { poll(files, count, timeout, mask) }
}

/// What `ppoll` becomes under `_FORTIFY_SOURCE`. `wrap::forwarded` explains the name.
#[unsafe(export_name = "__ppoll_ch[k]")]
unsafe extern "C" fn ppoll_checked(
    files: *mut pollfd,
    count: usize,
    timeout: *const timespec,
    mask: *const sigset_t,
    room: usize,
) -> c_int {
    if count > room / size_of::<pollfd>() {
        os::libc::report_buffer_overflow();
    }
    // SAFETY: the program's own call.
    unsafe { poll(files, count, timeout, mask) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pselect(
    count: c_int,
    reading: *mut c_void,
    writing: *mut c_void,
    exceptional: *mut c_void,
    timeout: *const timespec,
    mask: *const sigset_t,
) -> c_int {
    // SAFETY: as in `poll`.
    unsafe {
        under_mask(mask, timeout, |left| match PSELECT.get() {
            Some(next) => next(count, reading, writing, exceptional, left, mask),
            None => {
                let (copy, mask_and_size) = (left.as_ref().copied(), [mask.addr(), 8]);
                let [a, b, c] = [reading, writing, exceptional].map(|set| set.addr());
                let (left, mask) = (pointer_to(&copy).addr(), mask_and_size.as_ptr().addr());
                waiting_call(libc::SYS_pselect6, [count as usize, a, b, c, left, mask])
            }
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn epoll_pwait(
    epoll: c_int,
    events: *mut c_void,
    room: c_int,
    milliseconds: c_int,
    mask: *const sigset_t,
) -> c_int {
    const MILLISECOND: u64 = 1_000_000;
    let timeout = u64::try_from(milliseconds).ok().map(|it| clock::to_timespec(it * MILLISECOND));
    // SAFETY: the program's own call.
    unsafe {
        under_mask(mask, pointer_to(&timeout), |left| {
            let in_milliseconds =
                |left: &timespec| clock::from_timespec(*left).div_ceil(MILLISECOND);
            let left = left.as_ref().map_or(milliseconds, |left| in_milliseconds(left) as c_int);
            let arguments =
                [epoll as usize, events.addr(), room as usize, left as usize, mask.addr(), 8];
            match EPOLL_PWAIT.get() {
                Some(next) => next(epoll, events, room, left, mask),
                None => waiting_call(libc::SYS_epoll_pwait, arguments),
            }
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn epoll_pwait2(
    epoll: c_int,
    events: *mut c_void,
    room: c_int,
    timeout: *const timespec,
    mask: *const sigset_t,
) -> c_int {
    // SAFETY: the program's own call.
    unsafe {
        under_mask(mask, timeout, |left| match EPOLL_PWAIT2.get() {
            Some(next) => next(epoll, events, room, left, mask),
            None => waiting_call(
                libc::SYS_epoll_pwait2,
                [epoll as usize, events.addr(), room as usize, left.addr(), mask.addr(), 8],
            ),
        })
    }
}

/// The body of `sigtimedwait` and its relatives: waits for a signal of `set`, and dequeues it. If
/// that is one of the runtime's own, it is served and the wait goes on.
///
/// # Safety
/// `set` and `timeout` are the program's arguments.
unsafe fn take_signal(set: *const sigset_t, timeout: *const timespec) -> Result<siginfo_t> {
    // SAFETY: any bytes are a set or a timespec.
    let (set, whole) = unsafe { (read_checked(set.cast::<SignalSet>())?, read_checked(timeout)?) };
    let (set, mut countdown) = (set.ok_or(Errno::BAD_ADDRESS)?, Countdown::new(whole));
    loop {
        let mut info = waits::uninterrupted(None, || {
            let left = countdown.next();
            cancellable(|| signal::wait(set, left.as_ref()))
        })?;
        if !own_signals::serve_if_ours(&info) {
            // As libc reports a `raise`.
            if info.si_code == libc::SI_TKILL {
                info.si_code = libc::SI_USER;
            }
            return Ok(info);
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigtimedwait(
    set: *const sigset_t,
    info: *mut siginfo_t,
    timeout: *const timespec,
) -> c_int {
    // SAFETY: the program's own call.
    unsafe {
        to_c(
            take_signal(set, timeout)
                .and_then(|taken| super::write_checked(info, taken).map(|()| taken.si_signo)),
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigwaitinfo(set: *const sigset_t, info: *mut siginfo_t) -> c_int {
    // SAFETY: the program's own call.
    unsafe { sigtimedwait(set, info, core::ptr::null()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigwait(set: *const sigset_t, signal: Option<&mut c_int>) -> c_int {
    loop {
        // SAFETY: the program's own call.
        match unsafe { take_signal(set, core::ptr::null()) } {
            Ok(info) => return give(signal, info.si_signo),
            Err(Errno(libc::EINTR)) => {}
            Err(error) => return error.0,
        }
    }
}

/// A read from the descriptor takes any pending signal of the mask, so none of ours may be in it.
#[unsafe(no_mangle)]
unsafe extern "C" fn signalfd(descriptor: c_int, mask: *const sigset_t, flags: c_int) -> c_int {
    // SAFETY: any bytes are a mask.
    let mask = unsafe { read_checked(mask.cast::<SignalSet>()) };
    to_c(mask.and_then(|mask| {
        let mask = mask.ok_or(Errno::BAD_ADDRESS)? & !os::libc::reserved_signals();
        if mask.has(libc::SIGPROF) {
            own_signals::give_way(Obstacle::TimerInUse);
        }
        // SAFETY: the kernel only reads the mask.
        unsafe { syscall!(SYS_signalfd4, descriptor, &raw const mask, 8, flags) }
            .map(|it| it as c_int)
    }))
}
