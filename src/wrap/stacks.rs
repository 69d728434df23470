//! The wrapper of `sigaltstack`. The kernel has our signal stack, so the one that the program sets
//! is only recorded; see `signals::program_stack`.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use libc::stack_t;

use super::{read_checked, write_checked};
use crate::os::libc::next::LONGJMP_CHECKED;
use crate::os::{Result, to_c};
use crate::signals::{actions, own_stack, program_stack};
use crate::state::{self, Phase};
use crate::{arch, control, threads};

/// # Safety
/// As for `sigaltstack`.
pub(super) unsafe fn change(new: *const stack_t, old: *mut stack_t) -> Result<c_int> {
    // A thread that we have not met gets our stack first, so that no sample lands on this one.
    let is_active = state::phase() != Phase::Dormant && !state::borrows_memory();
    if is_active && threads::current().is_none() {
        control::enter(|guard| control::thread::current(guard).is_ok());
    }
    // SAFETY: as the caller promised. They may be the same, so the first is copied first.
    let new = unsafe { read_checked(new) }?;
    let disarms = new.is_some_and(|new| new.ss_flags & program_stack::SS_AUTODISARM != 0);
    if disarms && state::phase() == Phase::Dormant {
        actions::STACK_MAY_DISARM.store(true, Relaxed);
    } else if disarms && is_active && !actions::STACK_MAY_DISARM.swap(true, Relaxed) {
        control::enter(|guard| actions::adopt_all(guard));
    }
    // SAFETY: as the caller promised.
    unsafe { write_checked(old, own_stack::change_for_program(new.as_ref())?).map(|()| 0) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: the program's own call.
    to_c(unsafe { change(new, old) })
}

/// What `longjmp` becomes under `_FORTIFY_SOURCE`. glibc's aborts on a jump to a lower address
/// unless the kernel says that the caller is on the signal stack, which it now never does.
#[unsafe(no_mangle)]
unsafe extern "C" fn __longjmp_chk(target: *mut c_void, value: c_int) -> ! {
    unsafe extern "C" {
        fn siglongjmp(target: *mut c_void, value: c_int) -> !;
    }
    let is_on_signal_stack = program_stack::is_in_use(&program_stack::get(), arch::stack_pointer());
    let jump = LONGJMP_CHECKED.get().filter(|_| !is_on_signal_stack).unwrap_or(siglongjmp);
    // SAFETY: the program's own call. This frame has nothing to drop.
    unsafe { jump(target, value) }
}
