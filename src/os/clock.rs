//! Clocks, in nanoseconds.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::{clockid_t, timespec, timeval};

use super::{Result, filled};

pub const SECOND: u64 = 1_000_000_000;

pub fn read(clock: clockid_t) -> Result<u64> {
    // SAFETY: the kernel fills in a timespec.
    unsafe { filled(|time| syscall!(SYS_clock_gettime, clock, time)) }.map(from_timespec)
}

pub fn monotonic() -> u64 {
    read(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

/// Unlike the monotonic clock, it goes on while the machine is suspended.
pub fn since_boot() -> u64 {
    read(libc::CLOCK_BOOTTIME).unwrap_or(0)
}

/// When [`since_boot`] was 0, since 1970. It stays the very same until someone sets the time.
pub fn boot_time() -> u64 {
    const TOLERANCE: u64 = SECOND / 1000;
    static KNOWN: AtomicU64 = AtomicU64::new(0);
    let (before, real, after) =
        (since_boot(), read(libc::CLOCK_REALTIME).unwrap_or(0), since_boot());
    let (earliest, latest) = (real.saturating_sub(after), real.saturating_sub(before));
    if !(earliest.saturating_sub(TOLERANCE)..=latest + TOLERANCE).contains(&KNOWN.load(Relaxed)) {
        KNOWN.store(earliest.midpoint(latest), Relaxed);
    }
    KNOWN.load(Relaxed)
}

/// The calling thread's CPU time, unless a sandbox withholds it.
pub fn own_cpu_time() -> Option<u64> {
    read(libc::CLOCK_THREAD_CPUTIME_ID).ok()
}

/// The time of the kernel's ticks that found the calling thread running, and of those that found it
/// in user mode.
pub fn ticked() -> (u64, u64) {
    const OWN_PROF_CLOCK: clockid_t = !0 << 3 | 4;
    const OWN_VIRT_CLOCK: clockid_t = !0 << 3 | 5;
    (read(OWN_PROF_CLOCK).unwrap_or(0), read(OWN_VIRT_CLOCK).unwrap_or(0))
}

/// The CPU clock of any thread of this process.
pub fn of_thread(tid: u32) -> clockid_t {
    const PER_THREAD_SCHEDULER_CLOCK: clockid_t = 6;
    !(tid as clockid_t) << 3 | PER_THREAD_SCHEDULER_CLOCK
}

/// CPU timers fire no more often than this.
pub fn kernel_tick() -> u64 {
    // SAFETY: the kernel fills in a timespec.
    unsafe { filled(|time| syscall!(SYS_clock_getres, libc::CLOCK_MONOTONIC_COARSE, time)) }
        .map_or(0, from_timespec)
}

/// This process's user and system time.
pub fn usage() -> (u64, u64) {
    // SAFETY: the kernel fills in an rusage.
    match unsafe {
        filled::<libc::rusage>(|usage| syscall!(SYS_getrusage, libc::RUSAGE_SELF, usage))
    } {
        Ok(usage) => (from_timeval(usage.ru_utime), from_timeval(usage.ru_stime)),
        Err(_) => (read(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0), 0),
    }
}

#[derive(Default)]
pub struct ThreadUsage {
    pub faults: u64,
    pub sleeps: u64,
}

pub fn thread_usage() -> ThreadUsage {
    // SAFETY: the kernel fills in an rusage.
    let usage = unsafe { filled(|usage| syscall!(SYS_getrusage, libc::RUSAGE_THREAD, usage)) };
    usage.map_or_else(
        |_| ThreadUsage::default(),
        |usage: libc::rusage| ThreadUsage {
            faults: (usage.ru_minflt + usage.ru_majflt) as u64,
            sleeps: usage.ru_nvcsw as u64,
        },
    )
}

pub fn sleep(nanos: u64) {
    let time = to_timespec(nanos);
    // SAFETY: the kernel only reads the timespec.
    let _ = unsafe { syscall!(SYS_nanosleep, &raw const time, 0) };
}

pub fn from_timespec(time: timespec) -> u64 {
    (time.tv_sec as u64).saturating_mul(SECOND).saturating_add(time.tv_nsec as u64)
}

pub fn from_timeval(time: timeval) -> u64 {
    from_timespec(timespec { tv_sec: time.tv_sec, tv_nsec: time.tv_usec.saturating_mul(1000) })
}

pub fn to_timespec(nanos: u64) -> timespec {
    timespec { tv_sec: (nanos / SECOND) as i64, tv_nsec: (nanos % SECOND) as i64 }
}

pub fn to_timeval(nanos: u64) -> timeval {
    let time = to_timespec(nanos.saturating_add(999));
    timeval { tv_sec: time.tv_sec, tv_usec: time.tv_nsec / 1000 }
}
