//! The signal stack that the program has set for a thread. While the kernel has ours, this module
//! keeps the program's, by the rules of `sigaltstack`.

use core::ffi::c_int;
use core::sync::atomic::{Ordering::*, compiler_fence};

use libc::{SS_DISABLE, SS_ONSTACK, stack_t};

use crate::guard::local;
use crate::os::{Errno, Result};
use crate::state;

/// The flag that disables the stack while any handler runs.
pub const SS_AUTODISARM: c_int = 1 << 31;

pub const DISABLED: stack_t =
    stack_t { ss_sp: core::ptr::null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

/// The stack with the flags that it was set with, as the kernel puts it in a handler's context.
pub fn get() -> stack_t {
    let kept = &local::get().program_stack;
    match kept.was_set.load(Relaxed) {
        true => stack_t {
            ss_sp: kept.start.load(Relaxed) as *mut _,
            ss_flags: kept.flags.load(Relaxed),
            ss_size: kept.size.load(Relaxed),
        },
        // A process starts with flags of 0, and a new thread with SS_DISABLE.
        false if crate::threads::current().is_some_and(|it| it.id() == state::pid()) => {
            stack_t { ss_flags: 0, ..DISABLED }
        }
        false => DISABLED,
    }
}

/// Stores the program's stack for this thread. The size is 0 during the change, so a handler that
/// interrupts it finds no stack, and never half of one.
pub fn record(stack: &stack_t) {
    let kept = &local::get().program_stack;
    let is_disabled = stack.ss_flags & SS_DISABLE != 0;
    kept.size.store(0, Relaxed);
    compiler_fence(SeqCst);
    kept.start.store(if is_disabled { 0 } else { stack.ss_sp.addr() }, Relaxed);
    kept.flags.store(stack.ss_flags, Relaxed);
    kept.was_set.store(true, Relaxed);
    compiler_fence(SeqCst);
    kept.size.store(if is_disabled { 0 } else { stack.ss_size }, Relaxed);
}

pub fn is_recorded(stack: &stack_t) -> bool {
    (stack.ss_sp, stack.ss_size) == (get().ss_sp, get().ss_size)
}

/// Whether code with this stack pointer runs on the stack.
pub fn contains(stack: &stack_t, stack_pointer: usize) -> bool {
    (1..=stack.ss_size).contains(&stack_pointer.wrapping_sub(stack.ss_sp.addr()))
}

/// The same as the kernel sees it, which never takes a self-disarming stack to be in use.
pub fn is_in_use(stack: &stack_t, stack_pointer: usize) -> bool {
    stack.ss_flags & SS_AUTODISARM == 0 && contains(stack, stack_pointer)
}

/// Sets the stack as the kernel would for code with this stack pointer.
pub fn set(new: &stack_t, stack_pointer: usize) -> Result {
    const SMALLEST: usize = 2048;
    let old = get();
    match new.ss_flags & !SS_AUTODISARM {
        _ if is_in_use(&old, stack_pointer) => Err(Errno(libc::EPERM)),
        _ if is_recorded(new) && new.ss_flags == old.ss_flags => Ok(()),
        0 | SS_ONSTACK if new.ss_size < SMALLEST => Err(Errno::NO_MEMORY),
        0 | SS_ONSTACK | SS_DISABLE => {
            record(new);
            Ok(())
        }
        _ => Err(Errno::INVALID),
    }
}
