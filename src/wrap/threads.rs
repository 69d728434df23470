//! Meets each thread at its start, so that it is sampled even if it never calls a hook.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use crate::guard::local;
use crate::os::libc::next::{OPTIONAL, PTHREAD_CREATE, Routine};
use crate::signals::{masks::Hidden, spare};
use crate::state::{self, Phase};
use crate::threads::{self, Thread};
use crate::{arch, control};

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    handle: *mut c_void,
    attributes: *const c_void,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    let Some(create) = PTHREAD_CREATE.get().or(OPTIONAL.pthread_create) else {
        return libc::ENOSYS;
    };
    let reserved = (state::phase() != Phase::Dormant)
        .then(|| control::enter(|guard| threads::reserve(guard).ok()));
    let Some(thread) = reserved.flatten().flatten() else {
        // SAFETY: the program's own call.
        return unsafe { create(handle, attributes, routine, argument) };
    };
    thread.launch.routine.store(routine as usize, Relaxed);
    thread.launch.argument.store(argument as usize, Relaxed);
    Hidden::of(&thread.launch.hidden).copy_from(Hidden::of(&local::get().hidden));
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
    }
    spare::after_thread_creation();
    error
}

/// Returned in two registers, for `rgmon_thread_entry` to jump with.
#[repr(C)]
struct Start {
    routine: usize,
    argument: usize,
}

#[unsafe(no_mangle)]
extern "C" fn rgmon_thread_begins(thread: &'static Thread) -> Start {
    let start = Start {
        routine: thread.launch.routine.load(Relaxed),
        argument: thread.launch.argument.load(Relaxed),
    };
    Hidden::of(&local::get().hidden).copy_from(Hidden::of(&thread.launch.hidden));
    control::enter(|guard| match threads::current() {
        None => control::thread::begins(guard, thread),
        // A signal came first.
        Some(attached) => {
            attached.launch.routine.store(start.routine, Relaxed);
            control::thread::begins(guard, attached);
            thread.release();
        }
    });
    start
}
