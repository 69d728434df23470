//! The wrapper of `mprotect`, which undoes our patches in the pages concerned.
//!
//! A program that changes the protection of its own code may be about to patch it, as mocking and
//! hooking libraries do. It must find that code as it was compiled, and keep the protection it set.

use core::ffi::{c_int, c_void};

use crate::arch::PAGE;
use crate::os::libc::next::MPROTECT;
use crate::os::{self, memory, to_c};
use crate::{control, patching};

#[unsafe(no_mangle)]
unsafe extern "C" fn mprotect(start: *mut c_void, length: usize, access: c_int) -> c_int {
    let end = start.addr().saturating_add(length).checked_next_multiple_of(PAGE);
    let range = start.addr() & !(PAGE - 1)..end.unwrap_or(usize::MAX);
    if patching::may_patch(&range) {
        control::enter(|guard| patching::leave_to_program(guard, range.clone()));
    }
    // `malloc` and signal handlers call this, so it must not search for the next definition.
    // SAFETY: the program's own call.
    unsafe {
        match MPROTECT.if_found() {
            Some(next) => next(start, length, access),
            None => {
                // musl takes an address in the middle of a page, which the kernel refuses.
                let start = if os::libc::is_musl() { range.start } else { start.addr() };
                to_c(memory::protect(start, range.end - start, access).map(|()| 0))
            }
        }
    }
}
