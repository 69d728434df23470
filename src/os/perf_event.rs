//! A perf event that signals a thread after each period of its CPU time, if it is then in user mode.
//!
//! One mapped page keeps the event alive, so its descriptor is closed at once. Neither the page nor
//! the event passes to a forked child, or outlives an `exec`. It may run in a signal handler.

use core::ffi::c_int;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Result, filled, memory};
use crate::arch::PAGE;

/// The `si_code` of an event's signal.
pub const POLL_IN: c_int = 1;

const F_SETSIG: c_int = 10;
const F_GETSIG: c_int = 11;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: u32 = 0;

/// The first version of `perf_event_attr`, which every kernel takes.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    formats: [u64; 2],
    flags: u64,
    rest: [u64; 2],
}

const TYPE_SOFTWARE: u32 = 1;
const COUNT_TASK_CLOCK: u64 = 1;
const DISABLED: u64 = 1 << 0;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
const FLAG_CLOSE_ON_EXEC: usize = 8;

/// A place for one event: the address of its page, or 0.
#[derive(Default)]
pub struct PerfEvent(AtomicUsize);

impl PerfEvent {
    pub fn exists(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Replaces the event that is here, if any. With a period of 0, the new one never fires.
    pub fn open(&self, tid: u32, signal: c_int, period: u64) -> Result {
        let attributes = Attributes {
            kind: TYPE_SOFTWARE,
            size: size_of::<Attributes>() as u32,
            config: COUNT_TASK_CLOCK,
            sample_period: period,
            flags: EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR | if period == 0 { DISABLED } else { 0 },
            ..Attributes::default()
        };
        let (any_cpu, no_group, owner) = (-1isize, -1isize, [F_OWNER_TID, tid]);
        // SAFETY: the kernel only reads the attributes and the owner. The descriptor is ours, and a
        // mapping without MAP_FIXED touches no other.
        let page = unsafe {
            let attributes = &raw const attributes;
            let event = syscall!(
                SYS_perf_event_open,
                attributes,
                tid,
                any_cpu,
                no_group,
                FLAG_CLOSE_ON_EXEC
            )?;
            let page = syscall!(SYS_fcntl, event, F_SETSIG, signal)
                .and_then(|_| syscall!(SYS_fcntl, event, F_SETOWN_EX, &raw const owner))
                .and_then(|_| syscall!(SYS_fcntl, event, libc::F_SETFL, libc::O_ASYNC))
                .and_then(|_| {
                    syscall!(SYS_mmap, 0, PAGE, libc::PROT_READ, libc::MAP_SHARED, event, 0)
                });
            let _ = syscall!(SYS_close, event);
            page?
        };
        self.replace(page);
        Ok(())
    }

    pub fn close(&self) {
        self.replace(0);
    }

    /// For a forked child, where the address may come to hold something of the program's.
    pub fn forget(&self) {
        self.0.store(0, Relaxed);
    }

    fn replace(&self, page: usize) {
        let old = self.0.swap(page, Relaxed);
        if old != 0 {
            // SAFETY: nothing reads the page, and the swap gave it to this caller alone.
            unsafe { memory::unmap(old, PAGE) };
        }
    }
}

/// `RLIMIT_MEMLOCK`, against which each event's page counts.
pub fn locked_memory_limit() -> u64 {
    // SAFETY: the kernel fills in an rlimit.
    unsafe { filled(|limit| syscall!(SYS_prlimit64, 0, libc::RLIMIT_MEMLOCK, 0, limit)) }
        .map_or(0, |limit: libc::rlimit| limit.rlim_cur)
}

/// For a signal with the code [`POLL_IN`]: whether it names a descriptor that is open, and set to
/// send it. An event's never does.
pub fn is_from_open_descriptor(info: &libc::siginfo_t) -> bool {
    /// `si_fd`, counted in `int`s.
    const DESCRIPTOR: usize = 6;
    // SAFETY: a siginfo_t is longer than that, and the call changes nothing.
    unsafe {
        let descriptor = *core::ptr::from_ref(info).cast::<c_int>().add(DESCRIPTOR);
        syscall!(SYS_fcntl, descriptor, F_GETSIG) == Ok(info.si_signo as usize)
    }
}
