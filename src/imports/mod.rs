//! `RGMON_LIB_CALLS`: counts the calls that modules make through their import tables.
//!
//! Each import slot is pointed at a stub of its own. The stub has the hook count an ordinary arc,
//! from the caller's return address to the stub's [`Import`] record, and then jumps to the function.
//! It keeps every register and leaves the return address alone, so `setjmp`, `vfork`, exceptions and
//! `dlopen` work as before.

mod marks;
mod names;
mod pages;
mod redirect;
mod slots;
mod stubs;

use core::sync::atomic::Ordering::Relaxed;

use crate::arch::import;
use crate::arch::registers::Registers;
use crate::guard::{Guard, Lock};
use crate::life_cycle::Part;
use crate::modules::{self, Frame};
use crate::os::{elf::Image, fork::NewChild};
pub use marks::{is_uncounted, newest_if_unfinished};
pub use names::warn_of_unmatched;
use pages::ModuleWriter;
pub use stubs::{Import, is_stub};

static STUBS: Lock<stubs::Stubs> = Lock::new(stubs::Stubs::new());

/// Starts to count a module's calls, unless that has been done. `is_idle` says that no other thread
/// can be running the module's code.
///
/// # Safety
/// The module is relocated, and stays loaded during the call.
pub unsafe fn count_calls_of(guard: &Guard, module: &Image, is_idle: bool) {
    let mut stubs = STUBS.take(guard);
    // SAFETY: as the caller promised, and the lock keeps other threads from doing the same.
    if let Err(error) = unsafe { redirect::redirect(guard, &mut stubs, module, is_idle) } {
        warn_once!("cannot count the library calls of a module: {error}");
    }
}

/// Has each library that is loaded from now on call our `__gmon_start__`.
pub fn have_new_libraries_call_us(guard: &Guard) {
    let _stubs = STUBS.take(guard);
    if let Some(executable) = Image::of_executable() {
        // If this fails, they reveal themselves later.
        let _ =
            redirect::redirect_start_up_symbol(&executable, &mut ModuleWriter::new(&executable));
    }
}

/// The record that an arc's callee stands for, if the arc is a library call.
pub fn of_callee(callee: Frame) -> Option<&'static Import> {
    (callee.module() == modules::NONE).then(|| stubs::record_at(callee.address())).flatten()
}

/// Notes which module each import leads into. Lazy binding decides that only at the first call, so
/// this is done before a profile is written, and before a library may go. Each target is located
/// only once: after its library has gone, another library may be loaded at that address.
pub fn locate_targets(guard: &Guard) {
    let _stubs = STUBS.take(guard);
    for import in stubs::all() {
        let target = import.target.load(Relaxed);
        if import.located.load(Relaxed) != target
            // SAFETY: a module that imports the target keeps the target's library loaded. Before
            // that module goes, its `dlclose` waits for the lock and locates all its targets.
            && let Some(module) = unsafe { modules::find(guard, target) }
        {
            import.set_callee(Frame::inside(Some(module), target));
            import.located.store(target, Relaxed);
        }
    }
}

/// Moves a thread that was interrupted in a stub on to code that has unwind information.
///
/// # Safety
/// `context` is that of the signal that the calling thread has just received.
pub unsafe fn before_handler(context: &mut libc::ucontext_t) {
    let pc = Registers::interrupted(context).pc();
    if is_stub(pc)
        && let Some(record) =
            stubs::record_at(pc / import::STRIDE * import::STRIDE + import::RECORD_DISTANCE)
    {
        // SAFETY: as the caller promised, and this is that stub's record.
        unsafe { import::finish_stub(context, core::ptr::from_ref(record).addr(), record.entry()) };
    }
}

pub struct Imports;

impl Part for Imports {
    fn forked(&self, _: &Guard, child: &NewChild) {
        let (mut stubs, was_held) = STUBS.take_over(child);
        if was_held {
            core::mem::forget(core::mem::replace(&mut *stubs, stubs::Stubs::new()));
        }
    }

    fn unload_begins(&self, guard: &Guard) {
        locate_targets(guard);
    }
}
