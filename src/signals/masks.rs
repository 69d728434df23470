//! Signal masks. A thread that blocks everything must still be sampled, and still leave a profile
//! if it crashes. So those signals stay open in the kernel, and only seem blocked to the program.

use core::ffi::c_int;

use libc::{SIG_BLOCK, SIG_SETMASK, SIG_UNBLOCK, SIGPROF};

use super::{actions, spare};
use crate::guard::local;
use crate::os::Result;
use crate::os::signal::{self, AtomicSignalSet, SignalSet};
use crate::state::{self, Phase};

/// The signals that one thread has blocked and the kernel has not.
#[derive(Default)]
#[repr(C)]
pub struct Hidden {
    signals: AtomicSignalSet,
    /// Signals that were really blocked along with them. `longjmp` and a return from a handler
    /// restore a mask unseen; if these have come open, so have the hidden ones.
    witnesses: AtomicSignalSet,
}

impl Hidden {
    pub fn of(words: &[AtomicSignalSet; 2]) -> &Self {
        // SAFETY: the two types have the same layout.
        unsafe { &*core::ptr::from_ref(words).cast() }
    }

    fn beside(&self, real: SignalSet) -> SignalSet {
        if real.includes(self.witnesses.get()) { self.signals.get() } else { SignalSet::EMPTY }
    }

    fn set(&self, signals: SignalSet, witnesses: SignalSet) {
        self.signals.set(signals);
        self.witnesses.set(witnesses);
    }

    pub fn copy_from(&self, other: &Self) {
        self.set(other.signals.get(), other.witnesses.get());
    }
}

fn hidden<'a>() -> &'a Hidden {
    Hidden::of(&local::get().hidden)
}

pub fn kept_open() -> SignalSet {
    match state::phase() {
        Phase::Dormant => SignalSet::EMPTY,
        _ if spare::uses_sigprof() => actions::watched_faults() | SignalSet::of(SIGPROF),
        _ => actions::watched_faults(),
    }
}

/// Opens what a thread had blocked before the runtime met it.
pub fn hide_blocked(real: &mut SignalSet) {
    let blocked = *real & kept_open();
    if blocked != SignalSet::EMPTY && *real != SignalSet::ALL {
        let earlier = hidden().beside(*real);
        *real = *real & !blocked;
        hidden().set(earlier | blocked, *real);
    }
}

/// `sigprocmask` as the program sees it. Returns the earlier mask.
pub fn change(how: c_int, set: Option<SignalSet>) -> Result<SignalSet> {
    let (how, set) =
        set.map_or((SIG_BLOCK, SignalSet::EMPTY), |set| (how, set & !SignalSet::LIBC_OWN));
    let (hidden, earlier) = (hidden(), Hidden::default());
    earlier.copy_from(hidden);
    let to_hide = if how == SIG_UNBLOCK { SignalSet::EMPTY } else { set & kept_open() };
    let changed = |old: SignalSet, added: SignalSet| match how {
        SIG_BLOCK => old | added,
        SIG_UNBLOCK => old & !set,
        _ => added,
    };
    // A pending signal that this call opens arrives at once, and must find the books up to date.
    let witnesses =
        if to_hide == SignalSet::EMPTY { earlier.witnesses.get() } else { SignalSet::EMPTY };
    hidden.set(changed(earlier.signals.get(), to_hide), witnesses);
    let old_real =
        signal::change_mask(how, set & !to_hide).inspect_err(|_| hidden.copy_from(&earlier))?;
    let old_hidden = earlier.beside(old_real);
    let (new_real, new_hidden) = (changed(old_real, set & !to_hide), changed(old_hidden, to_hide));
    let new_real = new_real & !SignalSet::from(&[libc::SIGKILL, libc::SIGSTOP]);
    let is_older = old_hidden.includes(new_hidden);
    hidden.set(new_hidden, if is_older { new_real & earlier.witnesses.get() } else { new_real });
    Ok(old_real | old_hidden)
}

/// Runs `wait`, which sleeps under the mask that it is given, as if that were `mask`.
pub fn while_replaced<R>(mask: SignalSet, wait: impl FnOnce(SignalSet) -> R) -> R {
    let earlier = Hidden::default();
    earlier.copy_from(hidden());
    hidden().set(mask & kept_open(), SignalSet::EMPTY);
    let result = wait(mask & !kept_open());
    hidden().copy_from(&earlier);
    result
}

/// Runs `exec` with the mask that the new program should inherit.
pub fn around_exec<R>(exec: impl FnOnce() -> R) -> R {
    let real = signal::change_mask(SIG_BLOCK, SignalSet::EMPTY);
    let _ = real.and_then(|real| signal::change_mask(SIG_BLOCK, hidden().beside(real)));
    let result = exec();
    let _ = real.and_then(|real| signal::change_mask(SIG_SETMASK, real));
    result
}

/// If the program has blocked this signal, really blocks it on return and leaves it pending.
#[inline(never)]
pub fn hold_if_hidden(
    info: &libc::siginfo_t,
    context_mask: &mut SignalSet,
    give_sigprof_up: fn(),
) -> bool {
    // One that is really blocked has come because `ppoll` or the like has opened it.
    if context_mask.has(info.si_signo) || !hidden().beside(*context_mask).has(info.si_signo) {
        return false;
    }
    if info.si_signo == SIGPROF {
        give_sigprof_up();
    }
    block_until_return(info.si_signo, context_mask);
    let for_any_thread =
        info.si_code != libc::SI_TKILL && signal::send_again_to_process(info).is_ok();
    if !for_any_thread {
        let _ = signal::send_again_to_thread(info);
    }
    true
}

/// Blocks a signal for the rest of a handler, and in the code that it interrupted.
pub fn block_until_return(signal: c_int, context_mask: &mut SignalSet) {
    let _ = signal::change_mask(SIG_BLOCK, SignalSet::of(signal));
    *context_mask = *context_mask | SignalSet::of(signal);
}
