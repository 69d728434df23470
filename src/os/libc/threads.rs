//! The parts of the threads library that the runtime uses. A program on glibc before 2.34 may have
//! no such library, or load it late.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::next::{CREATE_KEY, SET_CANCEL_TYPE, SET_VALUE};
use super::optional::{Destructor, OPTIONAL};
use crate::arch;

/// True if libc has started no second thread that still runs.
pub fn is_single_threaded() -> bool {
    if let Some(flag) = OPTIONAL.single_threaded {
        return flag.load(Relaxed) != 0;
    }
    // The fourth word of a thread's control block is the next thread in musl's ring of threads. In
    // glibc, its lower half is set in every thread once there has been a second.
    let block = arch::thread_pointer();
    // SAFETY: both libcs' blocks are larger than that.
    let word = unsafe { block.cast::<usize>().add(3).read_volatile() };
    if super::is_musl() { word == block.addr() } else { word as u32 == 0 }
}

/// The kernel's id of a thread, which is part of the id of its CPU clock.
///
/// # Safety
/// `handle` points to the `pthread_t` of a thread that has not ended.
pub unsafe fn thread_id(handle: *const c_void) -> Option<u32> {
    let mut clock = 0;
    // SAFETY: as the caller promised.
    let error = unsafe { OPTIONAL.get_cpu_clock?(*handle.cast(), &mut clock) };
    (error == 0).then_some(!(clock >> 3) as u32)
}

/// Makes the system call in `wait` a cancellation point, in the way that glibc does.
pub fn cancellable<R>(wait: impl FnOnce() -> R) -> R {
    const ASYNCHRONOUS: c_int = 1;
    let Some(set_type) = OPTIONAL.set_cancel_type.or(SET_CANCEL_TYPE.if_found()) else {
        return wait();
    };
    let mut earlier = 0;
    set_type(ASYNCHRONOUS, &mut earlier);
    let result = wait();
    set_type(earlier, &mut 0);
    result
}

/// A pthread key, whose destructor tells of the end of each thread that has set it.
pub struct ThreadKey {
    /// The key plus 1, or 0.
    number: AtomicU32,
    destructor: Destructor,
}

impl ThreadKey {
    pub const fn new(destructor: Destructor) -> Self {
        Self { number: AtomicU32::new(0), destructor }
    }

    /// Creates the key, unless it exists or there is no threads library yet. It takes no lock on
    /// glibc, and allocates nothing.
    ///
    /// Key 0 is taken but never used. Programs read or delete a key that they have not created yet,
    /// which is that one, and must not meet ours.
    pub fn create(&self) {
        let mut key = 0;
        if self.number.load(Relaxed) == 0
            && let Some(create) = OPTIONAL.create_key.or(CREATE_KEY.if_found())
            && create(&mut key, self.destructor) == 0
            && (key != 0 || create(&mut key, self.destructor) == 0)
        {
            self.number.store(key + 1, Relaxed);
        }
    }

    /// Has the destructor run when the calling thread ends. glibc calls `malloc` for keys from 32
    /// up, so such a key is set only if `may_allocate`.
    pub fn set(&self, may_allocate: bool) {
        let key = self.number.load(Relaxed).checked_sub(1);
        if let Some(key) = key.filter(|key| *key < 32 || may_allocate || super::is_musl())
            && let Some(set_value) = OPTIONAL.set_value.or(SET_VALUE.if_found())
        {
            // SAFETY: the key is ours, and any value but null will do.
            unsafe { set_value(key, core::ptr::dangling::<c_void>()) };
        }
    }
}
