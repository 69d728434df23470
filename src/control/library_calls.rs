//! Finds the modules whose library calls are not counted yet, and has them counted.
//!
//! `dlopen` is not wrapped, since it resolves `$ORIGIN` by its caller's address. A new library
//! reveals itself in two other ways: its start-up code calls `__gmon_start__` before its
//! constructors, and the program looks up its functions with `dlsym`.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{enter, start};
use crate::os::libc::{self, loader};
use crate::os::{elf::Image, fork::NewChild, process};
use crate::state::{self, Phase};
use crate::{imports, modules, settings};

/// A module that the parent had loaded but not yet covered, if the loader's lock may be held for
/// good in this child. Only a library that the child itself loads shows that it is not.
static INHERITED: AtomicUsize = AtomicUsize::new(0);

/// What a library's start-up code calls. Our own constructor may not have run yet.
pub fn on_library_init() {
    // SAFETY: the environment is like argv, and only constructors have run.
    let is_asked_for = || unsafe {
        process::strings(process::environment()).any(|it| it.starts_with(b"RGMON_LIB_CALLS="))
    };
    if !settings::are_loaded() && is_asked_for() && !modules::another_runtime_leads() {
        enter(|guard| {
            settings::load();
            if settings::get().library_calls.is_some() {
                start::start(guard);
            }
        });
    }
    cover_new_modules(true);
}

/// Starts to count the library calls of each module that is new since the last call. For ordinary
/// code only.
///
/// `loader_is_held` says that the caller is a constructor, and so runs under the loader's lock.
/// Every listed module is then relocated, and no other thread knows of a new one.
pub fn cover_new_modules(loader_is_held: bool) {
    if settings::get().library_calls.is_none() || state::phase() == Phase::Dormant {
        return;
    }
    if !process::is_dynamic() {
        return warn_once!("RGMON_LIB_CALLS has no effect: a static program has no import table");
    }
    if !has_new_modules() {
        return;
    }
    let is_alone = loader_is_held || libc::is_single_threaded();
    // The loader's lock comes first. Waiting for it inside the guard would keep signals blocked.
    libc::each_module(&mut |module| {
        if imports::is_uncounted(module) && (is_alone || loader::is_known_to_be_relocated(module)) {
            // SAFETY: it is relocated, and the loader unloads nothing during this walk.
            enter(|guard| unsafe { imports::count_calls_of(guard, module, is_alone) });
        }
    });
}

/// A walk over the modules takes a lock that `dlsym` does not. So it is made only after a library has
/// been loaded, for which the loader took that lock too.
fn has_new_modules() -> bool {
    if Image::of_executable().is_some_and(|executable| imports::is_uncounted(&executable)) {
        return true;
    }
    let Some(newest) = imports::newest_if_unfinished() else {
        INHERITED.store(0, Relaxed);
        return false;
    };
    // Entering the guard reveals a fork that ran no handlers.
    enter(|_| INHERITED.load(Relaxed)) != Some(newest)
}

pub fn forked(child: &NewChild) {
    if settings::get().library_calls.is_some() && loader::lock_may_be_stuck(child) {
        INHERITED.store(imports::newest_if_unfinished().unwrap_or(0), Relaxed);
    }
}
