//! A forked child starts from zero. It keeps the settings, the pause, the open regions, the known
//! modules and the patched code; it forgets counts, times, timers, files, locks and other threads.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{PARTS, SESSION, enter, followers, library_calls, thread};
use crate::guard::{self, Guard};
use crate::os::{self, fork::NewChild};
use crate::output::files::{Files, Writer};
use crate::state::{self, Phase};
use crate::{family, modules, sampling, settings, signals, threads};

static HAS_FORKED: AtomicBool = AtomicBool::new(false);
static WAS_FORKED: AtomicBool = AtomicBool::new(false);

pub fn was_forked() -> bool {
    WAS_FORKED.load(Relaxed)
}

/// Whether this process is alone or in a family, which decides the names of its files.
pub fn role() -> Writer {
    let has_children = family::shared().is_some_and(|it| it.has_children.load(Relaxed) != 0);
    if HAS_FORKED.load(Relaxed) || was_forked() || has_children || settings::get().rank.is_some() {
        Writer::InFamily
    } else {
        Writer::Alone
    }
}

/// Registers [`before`] and [`in_child`] with `pthread_atfork`.
pub fn watch() {
    os::libc::at_fork(before, in_child);
}

/// Runs in the parent, before a fork.
pub extern "C" fn before() {
    if !HAS_FORKED.swap(true, Relaxed) && settings::get().merge {
        enter(|_| family::note_first_fork());
    }
    if followers::exist() {
        enter(|guard| followers::forget_those_gone(guard));
    }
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
    if let Some(shared) = family::shared() {
        shared.has_children.store(1, Relaxed);
    }
    // SAFETY: a child has one thread until `pthread_create`, which comes here first.
    let child = unsafe { NewChild::new() };
    threads::keep_only_current(&child);
    modules::forget_unloads(&child);
    library_calls::forked(&child);
    PARTS.iter().for_each(|part| part.forked(guard, &child));
    let (mut session, was_held) = SESSION.take_over(&child);
    state::claim_process();
    // Most signals cannot end PID 1, so it needs other handlers than any other process.
    if state::parent() == 1 || state::pid() == 1 {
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
        sampling::start_as_one_of_many(guard);
    }
}
