//! After `dlclose`, an address may come to belong to another library.

use core::ffi::{c_int, c_void};

use crate::control::unload;
use crate::os::libc::next::{DLCLOSE, OPTIONAL};

#[unsafe(no_mangle)]
unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    let Some(close) = DLCLOSE.get().or(OPTIONAL.dlclose) else { return -1 };
    // SAFETY: the program's own call.
    unload::around(|| unsafe { close(handle) })
}
