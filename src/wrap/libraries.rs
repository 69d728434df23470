//! The wrapper of `dlclose`. The runtime must know of an unload, because the library's addresses
//! may then come to belong to another.

use core::ffi::{c_int, c_void};

use crate::control::unload;
use crate::os::libc::next;

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    let Some(close) = next::dlclose() else { return -1 };
    // SAFETY: the program's own call.
    unload::around(|| unsafe { close(handle) })
}
