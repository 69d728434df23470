//! A thread's beginning and end.

use core::ffi::c_void;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{PARTS, enter};
use crate::guard::Guard;
use crate::os::Result;
use crate::threads::{self, Thread};

/// The pthread key whose destructor tells of a thread's end, plus 1; or 0.
static END_KEY: AtomicU32 = AtomicU32::new(0);

pub(super) fn watch_for_ends(_: &Guard) {
    let mut key = 0;
    // SAFETY: fills in the key, with neither lock nor allocation.
    if unsafe { libc::pthread_key_create(&raw mut key, Some(ends)) } == 0 {
        END_KEY.store(key + 1, Relaxed);
    }
}

/// The calling thread's record, which is made now if the runtime has not met the thread before.
pub fn current(guard: &mut Guard) -> Result<&'static Thread> {
    if let Some(thread) = threads::current() {
        return Ok(thread);
    }
    let thread = threads::reserve(guard)?;
    thread.launch.routine.store(0, Relaxed);
    begins(guard, thread);
    Ok(thread)
}

/// Gives the calling thread a reserved record.
pub fn begins(guard: &mut Guard, thread: &'static Thread) {
    thread.make_current(guard);
    PARTS.iter().for_each(|part| part.thread_begins(guard, thread));
    // glibc calls malloc for keys from 32 up, which is safe only at a thread's very start.
    let may_allocate = thread.launch.routine.load(Relaxed) != 0;
    if let Some(key) = END_KEY.load(Relaxed).checked_sub(1).filter(|key| *key < 32 || may_allocate)
    {
        // SAFETY: the key is ours, and its destructor ignores the value.
        unsafe { libc::pthread_setspecific(key, core::ptr::from_ref(thread).cast()) };
    }
}

extern "C" fn ends(_: *mut c_void) {
    enter(|guard| {
        if let Some(thread) = threads::current() {
            thread.mark_ending(thread.id());
            PARTS.iter().for_each(|part| part.thread_ends(guard, thread));
        }
    });
}
