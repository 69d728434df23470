//! The runtime's constructor and destructor, which `asm/glue.c` registers.

use core::ffi::{c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;

use crate::control::{self, ending, fork, start};
use crate::os::libc::{self, next};
use crate::{modules, settings};

/// The one place that may register anything with libc. Profiling may have started already, as
/// `__monstartup` often comes before constructors.
///
/// # Safety
/// libc calls it as a constructor.
#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_loaded(_: c_int, argv: *const *const c_char) {
    start::LIBC_IS_READY.store(true, Relaxed);
    next::find_early();
    if modules::another_runtime_leads() {
        return;
    }
    fork::watch();
    ending::watch();
    control::enter(|guard| {
        settings::load();
        // SAFETY: as the caller promised.
        unsafe { settings::remember_command(libc::arguments(argv)) };
        if settings::get().always {
            start::start(guard);
        }
    });
    if !libc::has_profiling_start_up()
        && let Some(code) = modules::instrumented_executable()
    {
        start::on_request(code as *const _);
    }
}

#[unsafe(no_mangle)]
extern "C" fn rgmon_unloading() {
    ending::finish_after_destructors();
}
