//! Starts profiling: at `__monstartup`, at the first call of the hook, or when the library loads.

use core::ffi::c_void;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{PARTS, SESSION, enter, thread};
use crate::guard::Guard;
use crate::os::memory;
use crate::output::files;
use crate::sampling::clocks;
use crate::state::{self, Phase};
use crate::{family, modules, sampling, settings, signals};

/// libc has set itself up, thread-local storage included, so the runtime may start. Until then the
/// archive's hook counts nothing.
#[unsafe(export_name = "rgmon_libc_is_ready")]
pub static LIBC_IS_READY: AtomicBool = AtomicBool::new(false);

/// `moncontrol(0)` came before the start.
static START_PAUSED: AtomicBool = AtomicBool::new(false);

/// The work of `monstartup`: starts profiling, or starts afresh after `_mcleanup`. `caller_code` is
/// an address in the module that asks. If that is the executable, it was built with `-pg`.
pub fn on_request(caller_code: *const c_void) {
    LIBC_IS_READY.store(true, Relaxed);
    enter(|guard| {
        start(guard);
        if modules::executable()
            .is_some_and(|executable| executable.span.contains(&caller_code.addr()))
        {
            state::INSTRUMENTED.store(true, Relaxed);
            clocks::note_linked_with_pg(guard);
        }
        let mut session = SESSION.take(guard);
        if state::phase() == Phase::Stopped && !state::borrows_memory() {
            let _ = session.reset(guard);
            session.enter_phase(guard, Phase::Running);
            clocks::start(guard);
        }
    });
}

pub fn set_paused_beforehand(paused: bool) {
    START_PAUSED.store(paused, Relaxed);
}

/// Sets up every part and starts the timers. It does nothing unless the phase is `Dormant`.
#[inline(never)]
pub fn start(guard: &mut Guard) {
    let mut session = SESSION.take(guard);
    if state::phase() != Phase::Dormant {
        return;
    }
    memory::leave_room(memory::is_limited());
    settings::load();
    settings::complain();
    // Now, before the program can drop its privileges or confine itself.
    files::make_chosen_folder();
    memory::reserve::set_aside();
    state::claim_process();
    family::start();
    modules::start(guard);
    PARTS.iter().for_each(|part| part.start(guard));

    session.recording.begin();
    let paused = settings::get().paused || START_PAUSED.load(Relaxed);
    session.enter_phase(guard, if paused { Phase::Paused } else { Phase::Running });
    signals::actions::adopt_all(guard);
    let _ = thread::current(guard);
    session.announce(guard);
    if settings::get().merge || family::parent_is_profiled() {
        sampling::start_as_one_of_many(guard);
    } else {
        clocks::start(guard);
    }
}
