//! The last profile, however the process ends.

use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{enter, fork, session};
use crate::guard::Guard;
use crate::life_cycle::Part;
use crate::os::{self, clock, fork::NewChild, libc::next::OPTIONAL};
use crate::output::files::Writer;
use crate::state::{self, Phase};
use crate::{imports, modules, sampling};

static WILL_FINISH_AT_EXIT: AtomicBool = AtomicBool::new(false);
static EXITING: AtomicBool = AtomicBool::new(false);
static DYING: AtomicBool = AtomicBool::new(false);

/// Arranges for the profile to be written after the program's destructors, so that they count.
pub fn watch() {
    extern "C" fn note_exit() {
        EXITING.store(true, SeqCst);
    }
    // Handlers run last to first. A library's precedes the one that runs the destructors, while an
    // executable's does not; there, our destructor adds another.
    let handler = if modules::runtime_is_in_executable() { note_exit } else { finish };
    WILL_FINISH_AT_EXIT.store(os::libc::at_exit(handler), SeqCst);
    os::libc::at_quick_exit(finish);
    if let Some(on_sanitizer_death) = OPTIONAL.on_sanitizer_death {
        on_sanitizer_death(finish);
    }
}

/// The destructor. A handler that is added during `exit` runs next.
pub fn finish_after_destructors() {
    if state::is_profiling() && !os::libc::at_exit(finish) {
        finish();
    }
}

/// `_mcleanup`. The call that the start-up code arranges comes too early, and is left to `watch`.
pub fn clean_up(caller: usize) {
    let is_from_exit = EXITING.load(SeqCst) || modules::is_in_shared_libc(caller);
    if !(is_from_exit && WILL_FINISH_AT_EXIT.load(SeqCst)) {
        finish();
    }
}

pub extern "C" fn finish() {
    if state::is_profiling() {
        enter(|guard| write_last(guard));
    }
    if DYING.load(SeqCst) && !state::borrows_memory() && !os::fork::memory_was_wiped() {
        // Without the profile to write, a signal would have ended the process by now.
        clock::sleep(clock::SECOND);
    }
}

pub fn before_death(guard: &Guard) {
    if !state::borrows_memory() {
        DYING.store(true, SeqCst);
        write_last(guard);
    }
}

/// For an end that may or may not follow.
pub fn write_in_case(guard: &Guard) {
    if let Some(mut session) = session(guard) {
        sampling::attribute_unsampled_time(guard);
        let _ = session.dump(guard);
    }
}

pub struct Ending;

impl Part for Ending {
    fn forked(&self, _: &Guard, _: &NewChild) {
        DYING.store(false, SeqCst);
    }
}

fn write_last(guard: &Guard) {
    let Some(mut session) = session(guard) else { return };
    sampling::clocks::stop(guard);
    sampling::attribute_unsampled_time(guard);
    if core::mem::take(&mut session.execs) > 0 {
        session.files.remove(Writer::AboutToExec);
    }
    if !fork::was_forked() && os::process::is_dynamic() {
        imports::warn_of_unmatched();
    }
    let _ = session.dump(guard);
    session.enter_phase(guard, Phase::Stopped);
}
