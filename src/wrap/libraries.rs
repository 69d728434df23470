//! After `dlclose`, an address may come to belong to another library.

use core::ffi::{c_int, c_void};

use crate::os::libc_links::{DLCLOSE, OPTIONAL};
use crate::state::{self, Phase};
use crate::{control, counting, modules};

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_export_dlclose(handle: *mut c_void) -> c_int {
    let Some(close) = DLCLOSE.get().or(OPTIONAL.dlclose) else { return -1 };
    if state::phase() == Phase::Dormant {
        // SAFETY: the program's own call.
        return unsafe { close(handle) };
    }
    control::enter(|guard| counting::before_unload(guard));
    // SAFETY: the program's own call.
    let result = unsafe { close(handle) };
    let any_module_gone = modules::notice_unloads();
    control::enter(|guard| counting::after_unload(guard, any_module_gone));
    result
}
