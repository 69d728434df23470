//! The last profile, however the process ends.

use core::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use super::{enter, followers, fork, session};
use crate::guard::Guard;
use crate::life_cycle::Part;
use crate::os::{self, clock, fork::NewChild};
use crate::output::files::Writer;
use crate::state::{self, Phase};
use crate::{imports, modules, sampling};

/// Threads that call `exit` at once share out its handlers, and the first to find none left ends the
/// process. So ours is registered this many times, and each thread that gets it puts one back.
const EXIT_HANDLERS: usize = 8;

/// How many may be put back, so that `exit` ends even where the profile cannot be written.
static SPARE_HANDLERS: AtomicU32 = AtomicU32::new(4096);
/// Our exit handler is registered, so `exit` will write the profile.
static WILL_FINISH_AT_EXIT: AtomicBool = AtomicBool::new(false);
/// `exit` has begun to run its handlers. This is tracked only where the archive is linked in.
static EXITING: AtomicBool = AtomicBool::new(false);
/// A thread has caught a fatal signal, and will end the process once the profile is written.
static DYING: AtomicBool = AtomicBool::new(false);

/// Arranges for the profile to be written after the program's destructors, so that they count.
pub fn watch() {
    extern "C" fn note_exit() {
        EXITING.store(true, SeqCst);
    }
    // Exit handlers run in reverse order of registration, and one of them runs the destructors. The
    // shared library registers before that one, so `finish` comes after the destructors. In an
    // executable we register after it, so our destructor must register `finish` instead.
    let is_registered = match modules::runtime_is_in_executable() {
        true => os::libc::at_exit(note_exit),
        false => register_finish(),
    };
    WILL_FINISH_AT_EXIT.store(is_registered, SeqCst);
    os::libc::at_quick_exit(finish);
    os::libc::at_sanitizer_death(finish);
}

/// Called by our destructor. It registers `finish` as one more exit handler, which `exit` runs once
/// the remaining destructors are done.
pub fn finish_after_destructors() {
    if state::is_profiling() && !register_finish() {
        finish();
    }
}

fn register_finish() -> bool {
    extern "C" fn finish_at_exit() {
        let take_spare = || SPARE_HANDLERS.fetch_update(SeqCst, SeqCst, |it| it.checked_sub(1));
        if state::is_profiling() && !state::borrows_memory() && take_spare().is_ok() {
            os::libc::at_exit(finish_at_exit);
        }
        finish();
    }
    (0..EXIT_HANDLERS).take_while(|_| os::libc::at_exit(finish_at_exit)).count() > 0
}

/// `_mcleanup`, called from the address `caller`. The `-pg` start-up code has `exit` call it before
/// the destructors. That call is ignored, as [`watch`] has arranged a later write.
pub fn clean_up(caller: usize) {
    let is_from_exit = EXITING.load(SeqCst) || os::libc::loader::is_in_shared_libc(caller);
    if !(is_from_exit && WILL_FINISH_AT_EXIT.load(SeqCst)) {
        finish();
    }
}

/// Writes the last profile and stops profiling, at an ordinary end of the process.
pub extern "C" fn finish() {
    if state::is_profiling() {
        enter(|guard| write_last(guard));
    }
    if DYING.load(SeqCst) && !state::borrows_memory() && !os::fork::memory_was_wiped() {
        // Another thread has caught a fatal signal, which without us would have ended the process
        // by now. Give it time to, so that the wait status is that signal's.
        clock::sleep(clock::SECOND);
    }
}

/// Writes the last profile, in the handler of a signal that is about to end the process.
pub fn before_death(guard: &Guard, signal: i32) {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    if !state::borrows_memory() {
        DYING.store(true, SeqCst);
        let crashes = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];
        state::CRASHED.fetch_or(crashes.contains(&signal), SeqCst);
        write_last(guard);
    }
}

/// Writes the profile and goes on profiling. It is for a SIGABRT, after which the process may or
/// may not end where no wrapper sees it.
pub fn write_before_possible_end(guard: &Guard) {
    if let Some(mut session) = session(guard) {
        sampling::attribute_unsampled_time(guard);
        let _ = session.dump(guard);
    }
}

pub struct Ending;

impl Part for Ending {
    fn forked(&self, _: &Guard, _: &NewChild) {
        DYING.store(false, SeqCst);
        state::CRASHED.store(false, SeqCst);
    }
}

fn write_last(guard: &Guard) {
    let Some(mut session) = session(guard) else { return };
    sampling::clocks::stop(guard);
    // The program has had all the memory that it needs.
    os::memory::leave_room(false);
    sampling::attribute_unsampled_time(guard);
    if core::mem::take(&mut session.execs) > 0 {
        session.files.remove(Writer::AboutToExec);
    }
    if !fork::was_forked() && os::process::is_dynamic() {
        imports::warn_of_unmatched();
    }
    followers::hand_in(guard, &mut session, false);
    let _ = session.finish(guard);
    session.enter_phase(guard, Phase::Stopped);
}
