//! Signal actions. Where the kernel has the runtime's handler, the program's action is kept here.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::*};

use libc::{SIG_DFL, SIG_IGN, SIGABRT, SIGPROF};

use super::{FAULTS, masks};
use crate::os::libc::next::{__sigaction, SIGACTION};
use crate::os::signal::{self, Action, AtomicSignalSet, LAST, SignalSet};
use crate::os::{Errno, Result};
use crate::settings;
use crate::state::{self, Phase};

const NEVER_FATAL: SignalSet = {
    use libc::*;
    SignalSet::from(&[SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU])
};
const UNCATCHABLE: SignalSet = SignalSet::from(&[libc::SIGKILL, libc::SIGSTOP, 32, 33]);

struct Kept {
    handler: AtomicUsize,
    flags: AtomicU64,
    mask: AtomicSignalSet,
    /// What was taken out of the mask of a handler that the kernel calls directly.
    unmasked: AtomicSignalSet,
}

static KEPT: [Kept; LAST as usize] = [const {
    let (mask, unmasked) = (AtomicSignalSet::new(), AtomicSignalSet::new());
    Kept { handler: AtomicUsize::new(SIG_DFL), flags: AtomicU64::new(0), mask, unmasked }
}; LAST as usize];

/// The faults that the runtime catches, as the program leaves them at their default.
static WATCHED_FAULTS: AtomicSignalSet = AtomicSignalSet::new();
static RESTORER: AtomicUsize = AtomicUsize::new(0);

fn kept(signal: c_int) -> &'static Kept {
    &KEPT[(signal - 1) as usize % KEPT.len()]
}

fn ours() -> usize {
    unsafe extern "C" {
        fn rgmon_on_signal();
    }
    rgmon_on_signal as unsafe extern "C" fn() as usize
}

pub fn watched_faults() -> SignalSet {
    WATCHED_FAULTS.get()
}

/// Where libc has a signal handler return to.
pub fn restorer() -> usize {
    RESTORER.load(Relaxed)
}

/// Meaningful while the kernel has the runtime's handler.
pub fn of_program(signal: c_int) -> Action {
    let kept = kept(signal);
    let handler = kept.handler.load(Acquire);
    Action { handler, flags: kept.flags.load(Relaxed), restorer: restorer(), mask: kept.mask.get() }
}

/// The kernel shields PID 1 from signals that it does not catch.
pub fn ends_process(signal: c_int, is_fault: bool) -> bool {
    !NEVER_FATAL.has(signal) && (is_fault || state::pid() != 1)
}

fn must_intercept(signal: c_int, action: &Action) -> bool {
    let default_matters =
        ends_process(signal, FAULTS.has(signal)) || settings::get().dump_signal == Some(signal);
    match action.handler {
        _ if signal == SIGPROF => true,
        SIG_DFL => default_matters,
        // `abort` and SA_RESETHAND both go back to the default where no wrapper sees it.
        _ if signal == SIGABRT => true,
        // The kernel ends the process for a real fault even so.
        SIG_IGN => FAULTS.has(signal),
        _ => action.has_flag(libc::SA_RESETHAND) && default_matters,
    }
}

/// The action for work of the runtime's own.
pub fn own_action() -> Action {
    // SA_NODEFER, because a blocked SIGPROF would go to a sleeping thread and wake it.
    let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART | libc::SA_NODEFER;
    Action {
        handler: ours(),
        flags: flags as u64,
        restorer: restorer(),
        mask: !SignalSet::of(SIGPROF),
    }
}

/// Notes the program's action, and returns what the kernel should have for it.
fn translate(signal: c_int, action: Action) -> Action {
    let kept = kept(signal);
    let unmasked = action.mask & masks::kept_open();
    WATCHED_FAULTS.put(signal, FAULTS.has(signal) && action.handler == SIG_DFL);
    if !must_intercept(signal, &action) {
        kept.unmasked.set(unmasked);
        return Action { mask: action.mask & !unmasked, ..action };
    }
    kept.flags.store(action.flags, Relaxed);
    kept.mask.set(action.mask);
    kept.handler.store(action.handler, Release);
    if signal == SIGPROF || [SIG_DFL, SIG_IGN].contains(&action.handler) {
        return own_action();
    }
    let flags = action.flags & !u64::from(libc::SA_RESETHAND as u32) | libc::SA_SIGINFO as u64;
    Action { handler: ours(), flags, mask: action.mask & !unmasked, ..action }
}

/// Goes straight to libc, so that no sanitizer takes the runtime's handler for the program's.
fn install(signal: c_int, action: Action) -> Result {
    // SAFETY: the handler is the runtime's, or one that the program has installed.
    match unsafe { __sigaction(signal, &action.to_libc(), core::ptr::null_mut()) } {
        0 => Ok(()),
        _ => Err(Errno::current()),
    }
}

fn through_next(signal: c_int, new: Option<Action>) -> Result<Action> {
    let (new, mut old) = (new.map(Action::to_libc), Action::default().to_libc());
    let new = new.as_ref().map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: both pointers are valid, and the handler is the program's choice.
    match unsafe { SIGACTION.get().unwrap_or(__sigaction)(signal, new, &raw mut old) } {
        0 => Ok(Action::from_libc(&old)),
        _ => Err(Errno::current()),
    }
}

fn in_kernel_as_program_sees_it(signal: c_int) -> Option<Action> {
    let action = signal::action(signal).ok()?;
    Some(if action.handler == ours() {
        of_program(signal)
    } else {
        Action { mask: action.mask | kept(signal).unmasked.get(), ..action }
    })
}

/// Takes over from whatever the kernel has for a signal.
fn adopt(signal: c_int) {
    if let Some(action) = in_kernel_as_program_sees_it(signal) {
        let wanted = translate(signal, action);
        if signal::action(signal)
            .is_ok_and(|now| (now.handler, now.mask) != (wanted.handler, wanted.mask))
        {
            let _ = install(signal, wanted);
        }
    }
}

pub fn adopt_all() {
    let catchable = || (1..=LAST).filter(|signal| !UNCATCHABLE.has(*signal));
    // Faults come first, as they decide what is taken out of the masks of the others.
    catchable().filter(|signal| FAULTS.has(*signal)).for_each(adopt);
    catchable().filter(|signal| !FAULTS.has(*signal)).for_each(adopt);
    RESTORER.store(signal::action(SIGPROF).map_or(0, |action| action.restorer), Relaxed);
}

/// `sigaction` as the program sees it. Returns the earlier action.
pub fn change(signal: c_int, new: Option<Action>) -> Result<Action> {
    if state::phase() == Phase::Dormant || !(!UNCATCHABLE).has(signal) {
        return through_next(signal, new);
    }
    let old = if signal::action(signal).is_ok_and(|action| action.handler == ours()) {
        of_program(signal)
    } else {
        let old = through_next(signal, None)?;
        Action { mask: old.mask | kept(signal).unmasked.get(), ..old }
    };
    match new {
        None => {}
        // The program got the runtime's handler past the wrappers, and is putting it back.
        Some(new) if new.handler == ours() => install(signal, new)?,
        Some(new) if state::borrows_memory() => drop(through_next(signal, Some(new))?),
        Some(new) => match translate(signal, new) {
            intercepting if intercepting.handler == ours() => install(signal, intercepting)?,
            direct => drop(through_next(signal, Some(direct))?),
        },
    }
    Ok(old)
}

/// Does for `SA_RESETHAND` what the kernel would.
pub fn reset_to_default(signal: c_int, action: Action) {
    if state::borrows_memory() {
        return signal::restore_default(signal);
    }
    let errno = Errno::current();
    let _ = install(signal, translate(signal, Action { handler: SIG_DFL, ..action }));
    errno.make_current();
}

/// Runs `exec` with the actions that the new program should inherit.
pub fn around_exec<R>(exec: impl FnOnce() -> R) -> R {
    // The command signals only a process that catches SIGSTKFLT, so this turns requests away too.
    let mut lent = SignalSet::EMPTY;
    for signal in 1..=LAST {
        let handler = of_program(signal).handler;
        if (handler == SIG_IGN || handler == SIG_DFL && signal == libc::SIGSTKFLT)
            && signal::action(signal).is_ok_and(|now| now.handler == ours())
            && install(signal, Action { handler, ..Action::default() }).is_ok()
        {
            lent = lent | SignalSet::of(signal);
        }
    }
    let result = exec();
    for signal in (1..=LAST).filter(|signal| lent.has(*signal)) {
        let _ = install(signal, own_action());
    }
    result
}
