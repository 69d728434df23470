//! The wrapper of libc's `clone`, whose threads and processes get none of libc's usual set-up or
//! clean-up.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use libc::{CLONE_SETTLS, CLONE_VFORK, CLONE_VM};

use crate::control::{self, ending, fork};
use crate::counting;
use crate::guard::local;
use crate::os::libc::next::{self, CloneBody};
use crate::os::{Errno, to_c};
use crate::sampling::clocks::{self, Obstacle};
use crate::state::{self, Phase};

/// What a new process runs. It reads this from its copy of the parent's stack.
struct Body {
    function: CloneBody,
    argument: *mut c_void,
}

/// Runs the program's function in a new process, and then writes that process's profile. It cannot
/// wait for `exit`: when the function returns, libc ends the process by a raw system call.
unsafe extern "C" fn run_as_process(body: *mut c_void) -> c_int {
    // SAFETY: `clone` passes a `Body`, whose function is the program's.
    let Body { function, argument } = unsafe { body.cast::<Body>().read() };
    fork::in_child();
    // SAFETY: the program asked for this call.
    let status = unsafe { function(argument) };
    ending::finish();
    status
}

/// In C, `clone` is variadic. Variadic pointers are passed like fixed ones, so this signature fits.
#[unsafe(no_mangle)]
unsafe extern "C" fn clone(
    function: Option<CloneBody>,
    stack: *mut c_void,
    flags: c_int,
    argument: *mut c_void,
    parent_id: *mut c_void,
    storage: *mut c_void,
    child_id: *mut c_void,
) -> c_int {
    let Some(function) = function else {
        return to_c(Err(Errno::INVALID));
    };
    let start = |function, argument| {
        // SAFETY: the program's own call, or one that goes on to its function.
        next::with_clone(|clone| unsafe {
            clone(function, stack, flags, argument, parent_id, storage, child_id)
        })
    };
    if state::phase() == Phase::Dormant {
        return start(function, argument);
    }
    // A process with its own copy of memory, as after `fork`.
    if flags & (CLONE_VM | CLONE_SETTLS) == 0 {
        fork::before();
        let mut body = Body { function, argument };
        return start(run_as_process, (&raw mut body).cast());
    }
    // A thread, which runs beside this one in the same memory.
    if flags & CLONE_VM != 0 && flags & CLONE_VFORK == 0 {
        control::enter(|guard| {
            clocks::give_way(guard, Obstacle::Threads);
            crate::patching::expect_unseen_thread(guard);
            if flags & CLONE_SETTLS == 0 && control::thread::current(guard).is_ok() {
                counting::share_thread_storage(guard);
                local::get().is_shared.store(true, Relaxed);
            }
        });
    }
    start(function, argument)
}
