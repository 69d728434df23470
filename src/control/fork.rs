//! A forked child starts from zero. It keeps the settings, the pause, the open regions, the known
//! modules and the patched code; it forgets counts, times, timers, files, locks and other threads.

use core::ffi::{c_int, c_void};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceRef;

use super::{SESSION, dumps, ending};
use crate::os::memory;
use crate::output::files::{Files, Writer};
use crate::state::{self, Phase};
use crate::threads::guard::{self, Guard};
use crate::{arch, counting, sampling, signals, threads};

static HAS_FORKED: AtomicBool = AtomicBool::new(false);
static WAS_FORKED: AtomicBool = AtomicBool::new(false);
/// In memory that the family shares, so that a child can tell of a fork that its parent did not see.
static HAS_CHILDREN: OnceRef<AtomicBool> = OnceRef::new();

pub fn was_forked() -> bool {
    WAS_FORKED.load(Relaxed)
}

pub fn role() -> Writer {
    let has_children = HAS_CHILDREN.get().is_some_and(|flag| flag.load(Relaxed));
    if HAS_FORKED.load(Relaxed) || was_forked() || has_children {
        Writer::InFamily
    } else {
        Writer::Alone
    }
}

pub fn watch() {
    type Handler = Option<extern "C" fn()>;
    unsafe extern "C" {
        safe fn __register_atfork(
            before: Handler,
            parent: Handler,
            child: Handler,
            module: *mut c_void,
        ) -> c_int;
    }
    __register_atfork(Some(before), None, Some(in_child), core::ptr::null_mut());
}

pub fn share_family_flag() {
    if let Ok(page) = memory::map(0, arch::PAGE, libc::MAP_SHARED) {
        // SAFETY: the page is zeroed, and never unmapped.
        let _ = HAS_CHILDREN.set(unsafe { &*(page as *const AtomicBool) });
    }
}

pub extern "C" fn before() {
    HAS_FORKED.store(true, Relaxed);
}

pub extern "C" fn in_child() {
    guard::free_stacks_in_child();
    WAS_FORKED.store(true, Relaxed);
    if state::phase() == Phase::Dormant {
        // SAFETY: a new child has one thread.
        drop(unsafe { SESSION.take_over() });
    } else if state::memory_was_wiped() || state::borrows_memory() {
        guard::enter(become_child);
    }
}

/// Catches up with a fork that ran no handlers, or has not yet run ours.
#[inline]
pub fn notice(guard: &mut Guard) {
    if state::memory_was_wiped() {
        become_child(guard);
    }
}

#[cold]
#[inline(never)]
fn become_child(guard: &mut Guard) {
    WAS_FORKED.store(true, Relaxed);
    if let Some(flag) = HAS_CHILDREN.get() {
        flag.store(true, Relaxed);
    }
    // SAFETY: a child has one thread until `pthread_create`, which comes here first.
    let (mut session, was_held) = unsafe {
        threads::forget_in_child();
        counting::forget_in_child();
        sampling::forget_in_child();
        SESSION.take_over()
    };
    let parent = state::pid();
    state::claim_process();
    dumps::forget_in_child();
    ending::forget_in_child();
    signals::program_timer::forget_in_child();
    if parent == 1 || state::pid() == 1 {
        signals::actions::adopt_all();
    }

    let parents_files = core::mem::replace(&mut session.files, Files::new());
    if was_held {
        core::mem::forget(parents_files);
        session.recording.abandon_tallies();
    }
    session.execs = 0;
    session.recording.begin();
    session.recording.set_running(state::phase() == Phase::Running);
    if state::is_profiling() {
        counting::follow_phase(guard);
        let _ = threads::attach(guard);
        sampling::clocks::start();
    }
}
