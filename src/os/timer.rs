//! The kernel's timers. Neither kind survives a fork.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{Result, clock, filled};

/// Sets `ITIMER_PROF`. A period of 0 stops it.
pub fn set_profiling_timer(period: u64) -> Result {
    let period = clock::to_timeval(period);
    let setting = libc::itimerval { it_interval: period, it_value: period };
    // SAFETY: the kernel only reads the setting.
    unsafe { syscall!(SYS_setitimer, libc::ITIMER_PROF, &raw const setting, 0) }.map(drop)
}

pub fn profiling_timer_is_armed() -> bool {
    // SAFETY: the kernel fills in an itimerval.
    unsafe { filled(|setting| syscall!(SYS_getitimer, libc::ITIMER_PROF, setting)) }
        .is_ok_and(|setting: libc::itimerval| clock::from_timeval(setting.it_value) != 0)
}

/// The signal that a timer sends.
pub struct Alarm {
    pub signal: c_int,
    pub value: u64,
    /// `None` lets the kernel choose a thread.
    pub thread: Option<u32>,
}

#[derive(Clone, Copy, Default)]
pub struct Schedule {
    /// 0 means stopped.
    pub first: u64,
    pub period: u64,
}

/// A place for one POSIX timer: its id plus 1, or 0.
#[derive(Default)]
pub struct Timer(AtomicU32);

impl Timer {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    pub fn exists(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Replaces the timer that is here, if any.
    pub fn start(&self, clock: libc::clockid_t, alarm: Alarm, schedule: Schedule) -> Result {
        // SAFETY: all zeros is a valid sigevent.
        let mut event: libc::sigevent = unsafe { core::mem::zeroed() };
        event.sigev_signo = alarm.signal;
        event.sigev_value.sival_ptr = alarm.value as *mut _;
        event.sigev_notify = alarm.thread.map_or(libc::SIGEV_SIGNAL, |_| libc::SIGEV_THREAD_ID);
        event.sigev_notify_thread_id = alarm.thread.unwrap_or(0) as c_int;
        let setting = libc::itimerspec {
            it_value: clock::to_timespec(schedule.first),
            it_interval: clock::to_timespec(schedule.period),
        };
        // SAFETY: the kernel reads the event and fills in an id.
        let id: u32 =
            unsafe { filled(|id| syscall!(SYS_timer_create, clock, &raw const event, id)) }?;
        delete(self.0.swap(id + 1, Relaxed));
        // SAFETY: the kernel only reads the setting.
        let started = unsafe { syscall!(SYS_timer_settime, id, 0, &raw const setting, 0) };
        started.map(drop).inspect_err(|_| self.stop())
    }

    pub fn stop(&self) {
        delete(self.0.swap(0, Relaxed));
    }

    /// For a forked child, where the id may come to name a timer of the program's.
    pub fn forget(&self) {
        self.0.store(0, Relaxed);
    }
}

fn delete(stored: u32) {
    if let Some(id) = stored.checked_sub(1) {
        // SAFETY: the timer is ours, and the swap gave it to this caller alone.
        let _ = unsafe { syscall!(SYS_timer_delete, id) };
    }
}
