//! The life of a profile: its start, pauses, dumps and end, and what fork and exec do to it.

mod checkpoints;
pub mod dumps;
pub mod ending;
pub mod exec;
mod followers;
pub mod fork;
pub mod in_place;
pub mod library_calls;
pub mod own_signals;
mod parts;
pub mod requests;
pub mod start;
pub mod thread;
pub mod unload;

use crate::guard::{self, Guard, Held, Lock};
use crate::os::file::{self, Descriptor};
use crate::os::{Errno, Result};
use crate::output::files::{Files, Writer};
use crate::output::hand_in;
use crate::profile::{Profile, Recording};
use crate::settings;
use crate::state::{self, Phase};
use parts::PARTS;

/// Whoever changes the phase, or reads the tables, holds this.
static SESSION: Lock<Session> =
    Lock::new(Session { recording: Recording::new(), files: Files::new(), execs: 0 });

pub struct Session {
    pub recording: Recording,
    files: Files,
    /// How many threads are inside an `exec` whose files have been written.
    execs: u32,
}

/// Enters the guard from ordinary code. `None` if the thread is inside it already.
pub fn enter<R>(work: impl FnOnce(&mut Guard) -> R) -> Option<R> {
    guard::enter(|guard| inside_guard(guard, work))
}

/// Runs `work`, after resetting the runtime if the process has forked unnoticed. Every way into the
/// guard must come through here, or a child could use its parent's state.
pub fn inside_guard<R>(guard: &mut Guard, work: impl FnOnce(&mut Guard) -> R) -> R {
    fork::notice(guard);
    let result = work(guard);
    hand_in::send_new_modules(guard);
    result
}

/// Locks the session. `None` unless this process is being profiled.
fn session(guard: &Guard) -> Option<Held<'static, Session>> {
    (!state::borrows_memory()).then(|| SESSION.take(guard)).filter(|_| state::is_profiling())
}

/// For the C API, whose calls do nothing where no profile is being taken.
pub fn with_session(work: impl FnOnce(&mut Session, &Guard) -> Result) -> Result {
    if !state::is_profiling() {
        return Ok(());
    }
    enter(|guard| session(guard).map_or(Ok(()), |mut session| work(&mut session, guard)))
        .unwrap_or(Err(Errno(libc::EBUSY)))
}

impl Session {
    fn enter_phase(&mut self, guard: &Guard, phase: Phase) {
        let previous = state::phase();
        if phase == Phase::Running && previous != Phase::Running {
            PARTS.iter().for_each(|part| part.resuming(guard));
        }
        self.recording.set_running(phase == Phase::Running);
        state::set_phase(phase);
        PARTS.iter().for_each(|part| part.phase_changed(guard, previous));
    }

    pub fn set_paused(&mut self, guard: &Guard, paused: bool) {
        let phase = if paused { Phase::Paused } else { Phase::Running };
        if state::phase() != phase {
            self.enter_phase(guard, phase);
        }
    }

    pub fn reset(&mut self, guard: &Guard) -> Result {
        PARTS.iter().for_each(|part| part.reset(guard));
        self.recording.reset(guard)?;
        // Otherwise a checkpoint from before the reset could stand as the result.
        if settings::get().run.is_some() && self.files.has_written() {
            let _ = self.dump(guard);
        }
        Ok(())
    }

    /// Writes the files, unless those of an `exec` already hold the profile.
    pub fn dump(&mut self, guard: &Guard) -> Result {
        if self.execs > 0 {
            return Ok(());
        }
        self.write(guard, fork::role(), true)
    }

    /// Writes the files for the last time.
    fn finish(&mut self, guard: &Guard) -> Result {
        self.write(guard, fork::role(), false)
    }

    /// The profile so far, as an `rgmon.pb` in a memfd.
    fn in_memory(&mut self, guard: &Guard, is_before_exec: bool) -> Result<Descriptor> {
        let mut file = Err(Errno::MISSING);
        self.recording.visit(guard, false, |main| {
            file = hand_in::in_memory(guard, Profile { is_before_exec, ..main });
            Ok(())
        })?;
        file
    }

    /// Hands `rgmon run` the empty profile, so that it knows of this process if no other comes.
    fn announce(&mut self, guard: &Guard) {
        if let Some(run) = &settings::get().run {
            let _ = self.recording.visit(guard, false, |main| {
                hand_in::send_profile(guard, run, Profile { is_dump: true, ..main })
            });
        }
    }

    fn write(&mut self, guard: &Guard, writer: Writer, is_dump: bool) -> Result {
        let mut written = Ok(());
        let mut write = || written = self.write_files(guard, writer, is_dump);
        // SAFETY: the guard blocks signals, and no thread's id goes into the files.
        unsafe { file::with_a_free_descriptor(&mut write) };
        written
    }

    fn write_files(&mut self, guard: &Guard, writer: Writer, is_dump: bool) -> Result {
        let written = self.recording.visit(guard, true, |profile| {
            // After a reset, even an empty profile must replace what was written before.
            let is_due = !fork::was_forked() || profile.resets > 0 && self.files.has_written();
            let is_before_exec = writer == Writer::AboutToExec;
            if profile.contents.is_empty() && !is_due {
                // It is worth no file, but its CPU time and its ending belong to the run.
                let has_ended = !is_dump && !is_before_exec && profile.region.is_none();
                if let Some(run) = settings::get().run.as_ref().filter(|_| has_ended) {
                    let _ = hand_in::send_profile(guard, run, profile);
                }
                return Ok(());
            }
            self.files.write(guard, Profile { is_before_exec, is_dump, ..profile }, writer)
        });
        if written == Err(Errno::NO_MEMORY) {
            warn_once!("cannot write the profile: {}", Errno::NO_MEMORY);
        }
        written
    }
}
