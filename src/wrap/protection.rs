//! The wrappers of `mprotect` and `pkey_mprotect`, which undo our patches in the pages concerned.
//!
//! A program that changes the protection of its own code may be about to patch it, as mocking and
//! hooking libraries do. It must find that code as it was compiled, and keep the protection it set.
//!
//! The wrapper of `prctl` notices a program that is about to forbid changes to its code.

use core::ffi::{c_int, c_void};

use crate::arch::PAGE;
use crate::os::{libc::next, memory, to_c};
use crate::sampling::clocks::Obstacle;
use crate::{control, patching};

/// Call before the program sets the protection of this range.
pub(super) fn before_change(start: usize, length: usize, access: c_int) {
    let end = start.saturating_add(length).checked_next_multiple_of(PAGE);
    let range = start & !(PAGE - 1)..end.unwrap_or(usize::MAX);
    if patching::may_patch(&range) {
        let is_readable = access & (libc::PROT_READ | libc::PROT_WRITE) != 0;
        control::enter(|guard| patching::leave_to_program(guard, range.clone(), is_readable));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(start: *mut c_void, length: usize, access: c_int) -> c_int {
    before_change(start.addr(), length, access);
    // SAFETY: the program's own call.
    unsafe { next::mprotect(start, length, access) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pkey_mprotect(
    start: *mut c_void,
    length: usize,
    access: c_int,
    key: c_int,
) -> c_int {
    const NO_KEY: c_int = -1;
    before_change(start.addr(), length, access);
    // SAFETY: the program's own call. With no key, libc too uses the call that every kernel has.
    to_c(unsafe {
        match key {
            NO_KEY => memory::protect(start.addr(), length, access).map(|()| 0),
            _ => syscall!(SYS_pkey_mprotect, start, length, access, key).map(|_| 0),
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    const PR_SET_MDWE: c_int = 65;
    if matches!(option, libc::PR_SET_SECCOMP | PR_SET_MDWE) {
        control::own_signals::give_way(Obstacle::Sandbox);
    }
    // SAFETY: the program's own call.
    unsafe {
        match next::PRCTL.if_found() {
            Some(next) => next(option, a, b, c, d),
            None => to_c(syscall!(SYS_prctl, option, a, b, c, d).map(|result| result as c_int)),
        }
    }
}
