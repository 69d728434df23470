//! What runs as modules are loaded: above all our constructor and destructor, which `asm/glue.c`
//! registers.

use core::ffi::{c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;

use crate::control::{self, ending, fork, in_place, library_calls, start};
use crate::os::libc::{self, next};
use crate::{guard, modules, settings};

/// The runtime's constructor, and the one place that may register anything with libc. Profiling may
/// have started already, as `__monstartup` often comes before constructors.
///
/// # Safety
/// libc calls it as a constructor.
#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_loaded(_: c_int, argv: *const *const c_char) {
    start::LIBC_IS_READY.store(true, Relaxed);
    next::find_early();
    // The process has another copy of the runtime, which does the profiling.
    if modules::another_runtime_leads() {
        return;
    }
    fork::watch();
    ending::watch();
    control::enter(|guard| {
        settings::load();
        // SAFETY: as the caller promised.
        unsafe { settings::remember_command(libc::arguments(argv)) };
        if settings::get().always || settings::get().library_calls.is_some() {
            start::start(guard);
        }
    });
    // musl has no start-up code that calls `__monstartup`, so do that in its place.
    if !libc::has_profiling_start_up()
        && let Some(code) = modules::instrumented_executable()
    {
        start::on_request(code as *const _);
    }
    in_place::cover_initial_modules();
    library_calls::cover_new_modules(true);
}

/// The runtime's destructor.
#[unsafe(no_mangle)]
extern "C" fn rgmon_unloading() {
    ending::finish_after_destructors();
}

/// What `__gmon_start__` goes on to.
///
/// # Safety
/// A module's start-up code has called, and `return_address` is in that code.
#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_module_starts(return_address: usize) {
    // SAFETY: as the caller promised.
    unsafe { in_place::cover_starting_module(return_address) };
    library_calls::on_library_init();
}

/// Comes before each `dlsym` and its like, while library calls are counted.
#[unsafe(no_mangle)]
extern "C" fn rgmon_before_loader_call() {
    if !guard::is_entered() {
        library_calls::cover_new_modules(false);
    }
}
