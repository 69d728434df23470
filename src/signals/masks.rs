//! Signal masks. The kernel has the very mask that the program set, with one exception.
//!
//! Servers often block all signals in their threads. A crash there would end the process with no
//! handler and no profile. So when a mask blocks (nearly) everything, the fault signals stay open in
//! the kernel, and only seem blocked to the program: they are *hidden*. If one is then sent rather
//! than raised by a fault, the handler really blocks it and makes it pending again.
//!
//! libc saves and restores masks where no wrapper sees it: in `siglongjmp`, `swapcontext` and
//! `pthread_create`. So the fact that a mask hides signals is written in the mask itself, as a
//! pattern that no program would set: the faults and two obscure signals are open, while a long
//! row of real-time signals around one of those is blocked.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK};

use super::{FAULTS, FINE_SIGNAL};
use crate::os::signal::{self, AtomicSignalSet, SignalSet};
use crate::os::{self, Result};
use crate::settings::{self, Clock};

/// The pattern's open signals and its blocked ones.
const PATTERN_OPEN: SignalSet = FAULTS.with(SignalSet::from(&[libc::SIGSTKFLT, 53]));
const PATTERN_BLOCKED: SignalSet =
    SignalSet::from(&[42, 43, 44, 45, 46, 47, 48, 49, 50, 51, 52, 54, 55, 56, 57, 58, 59, 60]);

/// The signals that a mask with the pattern hides. It is set once, when profiling starts.
static HIDDEN: AtomicSignalSet = AtomicSignalSet::new();
/// Cleared once a hidden signal has been sent. It would otherwise wake each thread that hides it.
static MAY_HIDE: AtomicBool = AtomicBool::new(false);

pub(super) fn start() {
    let mut hidden = PATTERN_OPEN;
    if !os::libc::abort_unblocks_before_raising() {
        hidden = hidden | SignalSet::of(libc::SIGABRT);
    }
    // So that the clock reaches a thread that blocks everything.
    let of_clock = match settings::get().clock {
        Clock::Auto => SignalSet::of(FINE_SIGNAL),
        Clock::Itimer => SignalSet::of(libc::SIGPROF),
        Clock::Thread => SignalSet::EMPTY,
    };
    HIDDEN.set(hidden | of_clock);
    MAY_HIDE.store(os::libc::masks_are_wrapped(), Relaxed);
}

/// The signals that can be hidden, and so must reach the runtime before any handler.
pub fn hideable() -> SignalSet {
    HIDDEN.get()
}

/// The signals that this mask of the kernel's hides.
pub fn hidden_by(real: SignalSet) -> SignalSet {
    let has_pattern = real & (PATTERN_OPEN | PATTERN_BLOCKED) == PATTERN_BLOCKED;
    if has_pattern { hideable() } else { SignalSet::EMPTY }
}

/// What a mask of the kernel's means to the program.
pub fn for_program(real: SignalSet) -> SignalSet {
    real | hidden_by(real)
}

/// The mask that the kernel should have for this mask of the program's.
pub fn for_kernel(mask: SignalSet) -> SignalSet {
    let can_hide = MAY_HIDE.load(Relaxed) && mask.includes(hideable() | PATTERN_BLOCKED);
    if can_hide { mask & !hideable() } else { mask }
}

pub fn stop_hiding() {
    MAY_HIDE.store(false, Relaxed);
}

/// What the kernel should be told, for a change that the program asks of `sigprocmask`.
pub fn translate_change(how: c_int, set: SignalSet) -> Result<(c_int, SignalSet)> {
    let touches_pattern =
        hideable() != SignalSet::EMPTY && set.intersects(hideable() | PATTERN_BLOCKED);
    // A handler that comes before the change leaves the mask as it found it.
    let now = || signal::change_mask(SIG_BLOCK, SignalSet::EMPTY).map(for_program);
    Ok(match how {
        SIG_SETMASK => (how, for_kernel(set)),
        SIG_BLOCK if touches_pattern => (SIG_SETMASK, for_kernel(now()? | set)),
        SIG_UNBLOCK if touches_pattern => (SIG_SETMASK, for_kernel(now()? & !set)),
        _ => (how, set),
    })
}

/// Runs `work` with nothing hidden, for a new program to inherit the mask that this one set.
pub fn while_unhidden<R>(work: impl FnOnce(SignalSet) -> R) -> R {
    let real = signal::change_mask(SIG_BLOCK, SignalSet::EMPTY).unwrap_or_default();
    match hidden_by(real) {
        SignalSet::EMPTY => work(real),
        hidden => signal::while_blocked(hidden, || work(real | hidden)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(2048))]

        #[test]
        fn a_mask_reads_back_as_it_was_set(open in prop::collection::vec(1..=64, 0..12), bits: u64) {
            start();
            for mask in [!SignalSet::from(&open), SignalSet::from_bits(bits)] {
                prop_assert_eq!(for_program(for_kernel(mask)), mask);
            }
            prop_assert!(!for_kernel(SignalSet::ALL).intersects(FAULTS));
        }
    }
}
