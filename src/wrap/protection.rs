//! The wrappers of `mprotect` and `pkey_mprotect`, which undo our patches in the pages concerned.
//!
//! A program that changes the protection of its own code may be about to patch it, as mocking and
//! hooking libraries do. It must find that code as it was compiled, and keep the protection it set.

use core::ffi::{c_int, c_void};

use crate::arch::PAGE;
use crate::os::{libc::next, memory, to_c};
use crate::{control, patching};

/// Call before the program sets the protection of this range.
pub(super) fn before_change(start: usize, length: usize) {
    let end = start.saturating_add(length).checked_next_multiple_of(PAGE);
    let range = start & !(PAGE - 1)..end.unwrap_or(usize::MAX);
    if patching::may_patch(&range) {
        control::enter(|guard| patching::leave_to_program(guard, range.clone()));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(start: *mut c_void, length: usize, access: c_int) -> c_int {
    before_change(start.addr(), length);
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
    before_change(start.addr(), length);
    // SAFETY: the program's own call. With no key, libc too uses the call that every kernel has.
    to_c(unsafe {
        match key {
            NO_KEY => memory::protect(start.addr(), length, access).map(|()| 0),
            _ => syscall!(SYS_pkey_mprotect, start, length, access, key).map(|_| 0),
        }
    })
}
