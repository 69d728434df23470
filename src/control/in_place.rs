//! Has each `-pg` module count in place as it is loaded, before any thread runs it. For ordinary code
//! only.
//!
//! A library that is loaded later calls `__gmon_start__` before its constructors. One that does not, as
//! under musl, is covered at its first call of the hook, if the process then has one thread.

use super::{enter, start, thread};
use crate::os::elf::Image;
use crate::os::libc::{self, loader};
use crate::{imports, patching, settings};

/// For our constructor.
pub fn cover_initial_modules() {
    if settings::get().counts_in_place() {
        Image::of_executable().inspect(|executable| cover(executable, false));
        libc::each_module(&mut |module| cover(module, false));
        enter(|guard| imports::have_new_libraries_call_us(guard));
    }
}

/// # Safety
/// The caller is the start-up code of the module at `address`.
pub unsafe fn cover_starting_module(address: usize) {
    if settings::get().counts_in_place() {
        // SAFETY: the module stays loaded while its own code is running.
        let image = unsafe { loader::library_at(address).and_then(|it| Image::at(it.span.start)) };
        // The libraries' constructors, which come before the executable's, may have started threads.
        image.inspect(|image| cover(image, !image.is_executable()));
    }
}

fn cover(module: &Image, is_idle: bool) {
    if patching::may_call_hook(module) {
        enter(|guard| {
            start::start(guard);
            let _ = thread::current(guard);
            // SAFETY: the module is being loaded, or the loader's lock keeps it.
            unsafe { patching::count_in_place(guard, module.code().start, is_idle) };
        });
    }
}
