//! The wrappers of `pthread_create` and `thrd_create`. A new thread starts in `rgmon_thread_entry`,
//! which gives it a record and a timer, so that it is sampled even if it never calls a hook.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use crate::guard::Guard;
use crate::os::libc::next::{self, Routine};
use crate::sampling::clocks::{self, Obstacle};
use crate::signals::{actions, timer_signal};
use crate::state::{self, Phase};
use crate::threads::{self, Thread};
use crate::{arch, control, os, patching};

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    handle: *mut c_void,
    attributes: *const c_void,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the program's own call.
    unsafe { create_thread(handle, attributes, routine, argument) }
}

/// libc's `thrd_create` would bypass our `pthread_create`. A C11 start function returns an `int`
/// and not a pointer, which does no harm, as `thrd_join` keeps only an `int` of the result.
#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(
    handle: *mut c_void,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    const THRD_ERROR: c_int = 2;
    const THRD_NOMEM: c_int = 3;
    // SAFETY: a C11 thread is a POSIX thread with the default attributes.
    match unsafe { create_thread(handle, core::ptr::null(), routine, argument) } {
        0 => 0,
        libc::ENOMEM => THRD_NOMEM,
        _ => THRD_ERROR,
    }
}

/// # Safety
/// As for `pthread_create`.
unsafe fn create_thread(
    handle: *mut c_void,
    attributes: *const c_void,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    let Some(create) = next::pthread_create() else {
        return libc::ENOSYS;
    };
    let reserve = |guard: &mut Guard| {
        // A threads library that was loaded late has replaced our handler.
        actions::adopt(guard, timer_signal());
        clocks::give_way(guard, Obstacle::Threads);
        let reserved = threads::reserve(guard).ok();
        match reserved {
            Some(_) => patching::expect_thread(guard),
            None => patching::expect_unseen_thread(guard),
        }
        reserved
    };
    // Before glibc 2.34, a helper comes here to start the thread for a `SIGEV_THREAD` function. That
    // thread has the helper's mask at first, so it is met later, at its first hook.
    let meets_it = state::phase() != Phase::Dormant && !clocks::is_libc_helper();
    let reserved = meets_it.then(|| control::enter(reserve));
    let Some(thread) = reserved.flatten().flatten() else {
        // SAFETY: the program's own call.
        return unsafe { create(handle, attributes, routine, argument) };
    };
    thread.launch.routine.store(routine as usize, Relaxed);
    thread.launch.argument.store(argument as usize, Relaxed);
    let creation = (&raw const reserved).addr();
    thread.launch.creation.store(creation, Relaxed);
    // SAFETY: the entry takes a reserved record, and goes on to the program's routine.
    let error = unsafe {
        create(
            handle,
            attributes,
            arch::rgmon_thread_entry,
            core::ptr::from_ref(thread).cast_mut().cast(),
        )
    };
    if error != 0 {
        thread.release();
    } else if clocks::may_start_fine_clock() {
        // SAFETY: libc has filled in the handle, and the thread is alive when this is called.
        let find_id = || unsafe { os::libc::thread_id(handle) };
        control::enter(|guard| clocks::prepare_thread(guard, thread, creation, find_id));
    }
    error
}

/// Returned in two registers, for `rgmon_thread_entry` to jump with.
#[repr(C)]
struct Start {
    routine: usize,
    argument: usize,
}

/// Runs first in a new thread, with the record that `create_thread` reserved for it. Returns the
/// program's start function and its argument.
#[unsafe(no_mangle)]
extern "C" fn rgmon_thread_begins(thread: &'static Thread) -> Start {
    let start = Start {
        routine: thread.launch.routine.load(Relaxed),
        argument: thread.launch.argument.load(Relaxed),
    };
    control::enter(|guard| match threads::current() {
        None => control::thread::begins(guard, thread),
        // A signal handler ran first and gave the thread another record, which it keeps.
        Some(attached) => {
            thread.launch.creation.store(0, Relaxed);
            // Its creator may have started the fine clock on the reserved one.
            clocks::thread_ends(guard, thread);
            attached.launch.routine.store(start.routine, Relaxed);
            control::thread::begins(guard, attached);
            thread.release();
        }
    });
    start
}
