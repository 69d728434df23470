//! The kernel and libc, as the runtime may use them. Nothing here changes `errno`.

#[macro_use]
pub mod message;

/// Makes a system call whose arguments are integers and raw pointers.
macro_rules! syscall {
    ($name:ident $(, $argument:expr)* $(,)?) => {
        $crate::os::call(::libc::$name, &[$($argument as usize),*])
    };
}

pub mod clock;
pub mod code;
pub mod elf;
pub mod file;
pub mod fork;
pub mod libc;
pub mod memory;
pub mod perf_event;
pub mod process;
pub mod procfs;
pub mod signal;
pub mod socket;
mod text;
pub mod timer;

use core::ffi::{CStr, c_char, c_int};
use core::fmt;

pub use text::{Path, Text};

pub type Result<T = ()> = core::result::Result<T, Errno>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

impl Errno {
    pub const INVALID: Self = Self(::libc::EINVAL);
    pub const BAD_ADDRESS: Self = Self(::libc::EFAULT);
    pub const NO_MEMORY: Self = Self(::libc::ENOMEM);
    pub const MISSING: Self = Self(::libc::ENOENT);
    pub const EXISTS: Self = Self(::libc::EEXIST);

    pub fn current() -> Self {
        // SAFETY: libc gives every thread an errno.
        Self(unsafe { *::libc::__errno_location() })
    }

    pub fn make_current(self) {
        // SAFETY: libc gives every thread an errno.
        unsafe { *::libc::__errno_location() = self.0 };
    }
}

impl From<rustix::io::Errno> for Errno {
    fn from(error: rustix::io::Errno) -> Self {
        Self(error.raw_os_error())
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match libc::error_text(*self) {
            Some(text) => formatter.write_str(text),
            None => write!(formatter, "error {}", self.0),
        }
    }
}

/// Gives a result the C way: its value, or -1 and `errno`.
pub fn to_c(result: Result<c_int>) -> c_int {
    result.unwrap_or_else(|error| {
        error.make_current();
        -1
    })
}

/// Takes a result given the C way.
pub fn from_c(result: c_int) -> Result<c_int> {
    if result == -1 { Err(Errno::current()) } else { Ok(result) }
}

/// # Safety
/// `text` is null, or a C string that lives for `'a`.
pub unsafe fn bytes_of<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: as the caller promised.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// # Safety
/// The arguments must be valid for the call.
#[inline(always)]
pub unsafe fn call(number: i64, given: &[usize]) -> Result<usize> {
    let mut arguments = [0; 6];
    arguments[..given.len()].copy_from_slice(given);
    // SAFETY: as the caller promised.
    match unsafe { crate::arch::syscall(number, arguments) } {
        error @ -4095..0 => Err(Errno(-error as c_int)),
        value => Ok(value as usize),
    }
}

/// Makes a call that fills in a C structure.
///
/// # Safety
/// All zeros must be a valid `T`.
pub unsafe fn filled<T>(call: impl FnOnce(*mut T) -> Result<usize>) -> Result<T> {
    // SAFETY: as the caller promised.
    let mut value = unsafe { core::mem::zeroed() };
    call(&raw mut value).map(|_| value)
}
