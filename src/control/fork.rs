//! A forked child starts from zero. It keeps the settings, the pause, the open regions, the known
//! modules and the patched code; it forgets counts, times, timers, files, locks and other threads.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use once_cell::race::OnceRef;

use super::{PARTS, SESSION, thread};
use crate::guard::{self, Guard};
use crate::os::{self, fork::NewChild, memory};
use crate::output::files::{Files, Writer};
use crate::state::{self, Phase};
use crate::{arch, modules, sampling, signals, threads};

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
    os::libc::at_fork(before, in_child);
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
        drop(SESSION.take_over(&unsafe { NewChild::new() }));
    } else if os::fork::memory_was_wiped() || state::borrows_memory() {
        guard::enter(become_child);
    }
}

/// Catches up with a fork that ran no handlers, or has not yet run ours.
#[inline]
pub fn notice(guard: &mut Guard) {
    if os::fork::memory_was_wiped() {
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
    let child = unsafe { NewChild::new() };
    threads::keep_only_current(&child);
    modules::forget_unloads(&child);
    PARTS.iter().for_each(|part| part.forked(guard, &child));
    let (mut session, was_held) = SESSION.take_over(&child);
    let parent = state::pid();
    state::claim_process();
    if parent == 1 || state::pid() == 1 {
        signals::actions::adopt_all(guard);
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
        PARTS.iter().for_each(|part| part.phase_changed(guard, state::phase()));
        let _ = thread::current(guard);
        sampling::clocks::start(guard);
    }
}
