//! The wrapper of `mprotect`, which undoes our patches in the pages concerned.
//!
//! A program that changes the protection of its own code may be about to patch it, as mocking and
//! hooking libraries do. It must find that code as it was compiled, and keep the protection it set.

use core::ffi::{c_int, c_void};

use crate::arch::PAGE;
use crate::os::libc::next;
use crate::{control, patching};

#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(start: *mut c_void, length: usize, access: c_int) -> c_int {
    let end = start.addr().saturating_add(length).checked_next_multiple_of(PAGE);
    let range = start.addr() & !(PAGE - 1)..end.unwrap_or(usize::MAX);
    if patching::may_patch(&range) {
        control::enter(|guard| patching::leave_to_program(guard, range.clone()));
    }
    // SAFETY: the program's own call.
    unsafe { next::mprotect(start, length, access) }
}
