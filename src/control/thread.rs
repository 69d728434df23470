//! A thread's beginning and end.

use core::ffi::c_void;
use core::sync::atomic::Ordering::Relaxed;

use super::{PARTS, enter};
use crate::guard::Guard;
use crate::os::{Result, libc::ThreadKey};
use crate::threads::{self, Thread};

/// A `pthread` key whose destructor tells us that a thread is exiting.
static END_KEY: ThreadKey = ThreadKey::new(ends);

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
    END_KEY.create();
    // Setting a key may call `malloc`. The argument says if that is safe: only at its very start is
    // a thread sure not to be inside `malloc` already.
    END_KEY.set(thread.launch.routine.load(Relaxed) != 0);
}

extern "C" fn ends(_: *mut c_void) {
    enter(|guard| {
        if let Some(thread) = threads::current() {
            thread.mark_ending(thread.id());
            PARTS.iter().for_each(|part| part.thread_ends(guard, thread));
        }
    });
}
