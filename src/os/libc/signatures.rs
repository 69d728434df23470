//! The types of the libc functions that we call through pointers.

use core::ffi::{c_char, c_int, c_void};

pub type Strings = *const *const c_char;
pub type Exec = unsafe extern "C" fn(*const c_char, Strings, Strings) -> c_int;
pub type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
pub type Create = unsafe extern "C" fn(*mut c_void, *const c_void, Routine, *mut c_void) -> c_int;
pub type Close = unsafe extern "C" fn(*mut c_void) -> c_int;
pub type SetAction =
    unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;
pub type CloneBody = unsafe extern "C" fn(Pointer) -> c_int;
pub type Clone =
    unsafe extern "C" fn(CloneBody, Pointer, c_int, Pointer, Pointer, Pointer, Pointer) -> c_int;
/// Takes up to six integers or pointers. Passing on more than a function takes does no harm.
pub type AnyFunction = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> isize;
pub(super) type Pointer = *mut c_void;
