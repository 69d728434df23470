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
/// Set by each child, in a page that the family shares. It tells a parent of a fork that ran none
/// of its handlers.
static HAS_CHILDREN: OnceRef<AtomicBool> = OnceRef::new();

pub fn was_forked() -> bool {
    WAS_FORKED.load(Relaxed)
}

/// Whether this process is alone or in a family, which decides the names of its files.
pub fn role() -> Writer {
    let has_children = HAS_CHILDREN.get().is_some_and(|flag| flag.load(Relaxed));
    if HAS_FORKED.load(Relaxed) || was_forked() || has_children {
        Writer::InFamily
    } else {
        Writer::Alone
    }
}

/// Registers [`before`] and [`in_child`] with `pthread_atfork`.
pub fn watch() {
    os::libc::at_fork(before, in_child);
}

/// Maps the shared page of `HAS_CHILDREN`.
pub fn share_family_flag() {
    if let Ok(page) = memory::map(0, arch::PAGE, libc::MAP_SHARED) {
        // SAFETY: the page is zeroed, and never unmapped.
        let _ = HAS_CHILDREN.set(unsafe { &*(page as *const AtomicBool) });
    }
}

/// Runs in the parent, before a fork.
pub extern "C" fn before() {
    HAS_FORKED.store(true, Relaxed);
}

/// Runs in the child, right after a fork.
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

/// Resets the runtime if this is a forked child that has not been reset yet: the fork ran no
/// handlers, or has not yet run ours. The kernel's wiping of `MADV_WIPEONFORK` memory reveals that.
#[inline]
pub fn notice(guard: &mut Guard) {
    if os::fork::memory_was_wiped() {
        become_child(guard);
    }
}

/// Drops what the parent recorded, and starts this process's own profile.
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
    // Most signals cannot end PID 1, so it needs other handlers than any other process.
    if parent == 1 || state::pid() == 1 {
        signals::actions::adopt_all(guard);
    }

    let parents_files = core::mem::replace(&mut session.files, Files::new());
    // Another of the parent's threads was changing these, so it is not safe to free them.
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
