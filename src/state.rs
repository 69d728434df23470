//! The few facts about the process that every part reads.

use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, Ordering::*};

use crate::os::{fork, process};
use crate::settings::{self, Count};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Loaded, but no `-pg` code has run. Every wrapper just passes on.
    Dormant,
    Running,
    Paused,
    /// The last profile has been written.
    Stopped,
}

static PHASE: AtomicU8 = AtomicU8::new(Phase::Dormant as u8);
static PID: AtomicU32 = AtomicU32::new(0);
static PARENT: AtomicU32 = AtomicU32::new(0);

/// The executable was compiled or linked with `-pg`. Whoever learns that sets it.
pub static INSTRUMENTED: AtomicBool = AtomicBool::new(false);
/// A fault or an `abort` is about to end the process.
pub static CRASHED: AtomicBool = AtomicBool::new(false);

pub fn phase() -> Phase {
    [Phase::Dormant, Phase::Running, Phase::Paused, Phase::Stopped][PHASE.load(SeqCst) as usize & 3]
}

/// Only `control` calls it, while it holds the session.
pub fn set_phase(phase: Phase) {
    PHASE.store(phase as u8, SeqCst);
}

pub fn is_profiling() -> bool {
    matches!(phase(), Phase::Running | Phase::Paused)
}

pub fn is_counting() -> bool {
    phase() == Phase::Running && settings::get().count != Count::None
}

/// The process's id as of its start or fork, so it is known even if a sandbox later refuses `getpid`.
pub fn pid() -> u32 {
    PID.load(Relaxed)
}

/// The process that started or forked this one, even if that has ended since. 0 if unknown.
pub fn parent() -> u32 {
    PARENT.load(Relaxed)
}

/// Makes the calling process the one that the runtime's memory describes.
pub fn claim_process() {
    let forked_from = Some(pid()).filter(|pid| *pid != 0);
    PARENT.store(forked_from.or_else(|| process::parent().ok()).unwrap_or(0), Relaxed);
    if let Ok(pid) = process::pid() {
        PID.store(pid, Relaxed);
    }
    fork::mark_this_process();
}

/// True in a `vfork` child. It runs in its parent's memory, and so must change nothing there. Its
/// PID differs from the recorded one, although no fork has wiped the memory.
pub fn borrows_memory() -> bool {
    !fork::memory_was_wiped() && process::pid().is_ok_and(|own| own != pid())
}
