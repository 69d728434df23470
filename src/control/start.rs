//! Loading and starting. Either may come first, as `__monstartup` often precedes constructors.

use core::ffi::{c_char, c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{SESSION, dumps, ending, enter, fork};
use crate::counting::{self, Call};
use crate::os::{libc_links, memory, process, signal::SignalSet};
use crate::output::files;
use crate::sampling::{clocks, stacks::STORE};
use crate::state::{self, Phase};
use crate::threads::guard::{self, Guard};
use crate::{modules, settings, signals, threads};

/// libc is far enough on for the runtime to start. The archive's hook waits for this.
#[unsafe(export_name = "rgmon_has_thread_storage")]
static LIBC_IS_READY: AtomicBool = AtomicBool::new(false);

/// `moncontrol(0)` came before the start.
static START_PAUSED: AtomicBool = AtomicBool::new(false);

/// The constructor, and so the one place that may register anything with libc.
#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_loaded(_: c_int, argv: *const *const c_char) {
    LIBC_IS_READY.store(true, Relaxed);
    libc_links::find_early();
    if modules::another_runtime_leads() {
        return;
    }
    fork::watch();
    ending::watch();
    enter(|guard| {
        settings::load();
        // SAFETY: libc gives constructors the program's arguments.
        unsafe { settings::remember_command(argv) };
        if settings::get().always {
            start(guard);
        }
    });
}

/// The hook's slow path, which has entered the guard.
#[unsafe(no_mangle)]
extern "C" fn rgmon_miss(call: &Call, mask: &mut SignalSet) {
    guard::inside(mask, &mut |guard| {
        fork::notice(guard);
        // The loader runs ifunc resolvers before libc has set `environ`.
        if state::phase() == Phase::Dormant
            && (LIBC_IS_READY.load(Relaxed) || !process::environment().is_null())
        {
            start(guard);
        }
        if state::is_profiling() {
            counting::miss(guard, call);
        }
    });
}

/// Starts, or starts afresh after `_mcleanup`.
pub fn on_request(caller_code: *const c_void) {
    LIBC_IS_READY.store(true, Relaxed);
    enter(|guard| {
        start(guard);
        if modules::executable()
            .is_some_and(|executable| executable.span.contains(&caller_code.addr()))
        {
            state::INSTRUMENTED.store(true, Relaxed);
        }
        let mut session = SESSION.take(guard);
        if state::phase() == Phase::Stopped && !state::borrows_memory() {
            let _ = session.reset();
            session.enter_phase(guard, Phase::Running);
            clocks::start();
        }
    });
}

pub fn set_paused_beforehand(paused: bool) {
    START_PAUSED.store(paused, Relaxed);
}

#[inline(never)]
fn start(guard: &mut Guard) {
    let mut session = SESSION.take(guard);
    if state::phase() != Phase::Dormant {
        return;
    }
    settings::load();
    settings::complain();
    // Now, before the program can drop its privileges or confine itself.
    files::make_chosen_folder();
    memory::set_reserve_aside();
    state::claim_process();
    fork::share_family_flag();
    modules::start();
    STORE.prepare();
    threads::watch_for_ends();
    dumps::start_interval();
    counting::patch::start(guard);

    session.recording.begin();
    let paused = settings::get().paused || START_PAUSED.load(Relaxed);
    session.enter_phase(guard, if paused { Phase::Paused } else { Phase::Running });
    signals::actions::adopt_all();
    let _ = threads::attach(guard);
    clocks::start();
}
