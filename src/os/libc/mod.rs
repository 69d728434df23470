//! All that the runtime needs from libc and that differs between libcs.

pub mod loader;
pub mod next;

use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;

use super::{Errno, bytes_of};

pub type Callback = extern "C" fn();

unsafe extern "C" {
    static __libc_single_threaded: c_char;
    // Unlike strerror, this one is safe in a signal handler.
    safe fn strerrordesc_np(error: c_int) -> *const c_char;
    safe fn __cxa_atexit(callback: Callback, argument: *mut c_void, module: *mut c_void) -> c_int;
    safe fn __cxa_at_quick_exit(callback: Callback, module: *mut c_void) -> c_int;
    safe fn __register_atfork(
        before: Option<Callback>,
        in_parent: Option<Callback>,
        in_child: Option<Callback>,
        module: *mut c_void,
    ) -> c_int;
}

/// True if libc has never started a second thread.
pub fn is_single_threaded() -> bool {
    // SAFETY: libc writes it only while there is one thread.
    unsafe { (&raw const __libc_single_threaded).read_volatile() != 0 }
}

pub fn error_text(error: Errno) -> &'static [u8] {
    // SAFETY: null, or one of libc's constant strings.
    unsafe { bytes_of(strerrordesc_np(error.0)) }.unwrap_or(b"unknown error")
}

/// As `atexit`, but not tied to the unloading of our module. False if libc has no room for it.
pub fn at_exit(callback: Callback) -> bool {
    __cxa_atexit(callback, null_mut(), null_mut()) == 0
}

pub fn at_quick_exit(callback: Callback) {
    __cxa_at_quick_exit(callback, null_mut());
}

pub fn at_fork(before: Callback, in_child: Callback) {
    __register_atfork(Some(before), None, Some(in_child), null_mut());
}
