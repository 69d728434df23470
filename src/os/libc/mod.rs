//! All that the runtime needs from libc and that differs between libcs. No other code can ask which
//! libc it runs on.
//!
//! One build serves glibc from 2.17 on and musl. It requires only the symbols in `imports.map`,
//! refers weakly to the rest, and sees at run time which of them are there.

mod errors;
mod link_map;
pub mod loader;
pub mod next;
mod optional;
mod path_search;
mod search;
mod signals;
mod signatures;
mod threads;

use core::ffi::{c_char, c_int, c_void};
use core::ptr::null_mut;

use super::process;
pub use errors::error_text;
use optional::OPTIONAL;
pub use search::{each_module, executable_imports, is_defined_earlier};
pub use signals::*;
pub use threads::{ThreadKey, cancellable, is_single_threaded, thread_id};

pub type Callback = extern "C" fn();

unsafe extern "C" {
    safe fn __cxa_atexit(callback: Callback, argument: *mut c_void, module: *mut c_void) -> c_int;
}

fn is_musl() -> bool {
    OPTIONAL.register_atfork.is_none()
}

/// Whether linking with `-pg` adds start-up code that calls `__monstartup`.
pub fn has_profiling_start_up() -> bool {
    !is_musl()
}

/// The program's `argv`, or null. glibc gives it to a constructor, while musl gives nothing.
pub fn arguments(given_to_constructor: *const *const c_char) -> *const *const c_char {
    /// More than the kernel allows for arguments and variables, and less than the gap under them.
    const MOST_BYTES: usize = 32 << 20;
    if !is_musl() {
        return given_to_constructor;
    }
    // The first stack holds argc, argv and a null, and then the environment. An earlier
    // constructor may have moved that, and it is then no longer near the kernel's random bytes.
    let environment = process::environment();
    if process::auxiliary(libc::AT_RANDOM).wrapping_sub(environment.addr()) > MOST_BYTES {
        return core::ptr::null();
    }
    // SAFETY: the walk goes down through argv, and ends at argc, which equals the words passed.
    let count = (0..).find(|count| unsafe { (*environment.sub(count + 2)).addr() } == *count);
    environment.wrapping_sub(count.unwrap_or(0) + 1)
}

/// As `atexit`, but not tied to the unloading of our module. False if libc has no room for it, and
/// on musl, which runs no handler once the destructors have begun.
pub fn at_exit(callback: Callback) -> bool {
    !is_musl() && __cxa_atexit(callback, null_mut(), null_mut()) == 0
}

pub fn at_quick_exit(callback: Callback) {
    match (OPTIONAL.cxa_at_quick_exit, OPTIONAL.at_quick_exit) {
        (Some(register), _) => _ = register(callback, 0),
        (_, Some(register)) => _ = register(callback),
        // A static program that never calls `quick_exit`.
        _ => {}
    }
}

/// Has a sanitizer, if there is one, call back before it ends the process.
pub fn at_sanitizer_death(callback: Callback) {
    OPTIONAL.on_sanitizer_death.inspect(|register| register(callback));
}

pub fn at_fork(before: Callback, in_child: Callback) {
    match (OPTIONAL.register_atfork, OPTIONAL.pthread_atfork) {
        (Some(register), _) => _ = register(Some(before), None, Some(in_child), 0),
        (_, Some(register)) => _ = register(Some(before), None, Some(in_child)),
        _ => {}
    }
}
