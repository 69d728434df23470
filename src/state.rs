//! The few facts about the process that every part reads. Only `control` changes them.

use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, Ordering::*};

use crate::os::{memory::Pages, process};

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

/// True in the process that set it, and false after any kind of fork.
static UNFORKED: AtomicPtr<AtomicBool> = AtomicPtr::new(core::ptr::null_mut());

/// The executable was compiled or linked with `-pg`.
pub static INSTRUMENTED: AtomicBool = AtomicBool::new(false);

pub fn phase() -> Phase {
    [Phase::Dormant, Phase::Running, Phase::Paused, Phase::Stopped][PHASE.load(SeqCst) as usize & 3]
}

pub fn set_phase(phase: Phase) {
    PHASE.store(phase as u8, SeqCst);
}

pub fn is_profiling() -> bool {
    matches!(phase(), Phase::Running | Phase::Paused)
}

/// Known even where a sandbox refuses to tell.
pub fn pid() -> u32 {
    PID.load(Relaxed)
}

/// Makes the calling process the one that the runtime's memory describes.
pub fn claim_process() {
    if let Ok(pid) = process::pid() {
        PID.store(pid, Relaxed);
    }
    match unforked() {
        Some(flag) => flag.store(true, Relaxed),
        None => {
            if let Ok(page) = Pages::wiped_on_fork(1) {
                let flag = page.leak().cast::<AtomicBool>();
                // SAFETY: the page is zeroed, and never unmapped.
                unsafe { &*flag }.store(true, Relaxed);
                UNFORKED.store(flag, Release);
            }
        }
    }
}

fn unforked() -> Option<&'static AtomicBool> {
    // SAFETY: null, or the leaked page of `claim_process`.
    unsafe { UNFORKED.load(Acquire).as_ref() }
}

/// True in a forked child until `claim_process`, also where the fork ran no handlers.
pub fn memory_was_wiped() -> bool {
    unforked().is_some_and(|flag| !flag.load(Relaxed))
}

/// True in a `vfork` child, which must change nothing.
pub fn borrows_memory() -> bool {
    !memory_was_wiped() && process::pid().is_ok_and(|own| own != pid())
}
