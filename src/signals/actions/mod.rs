//! Signal actions: what the program has set, and what the kernel gets in its place.
//!
//! | The program's action                               | The kernel's                      |
//! |----------------------------------------------------|-----------------------------------|
//! | A function, with no special needs                  | Our plain handler, with the program's flags and mask |
//! | Any other function, or a default that ends the process | Our full handler, on our stack with all else blocked |
//! | Anything else                                      | The program's own, unchanged      |
//!
//! Signals that the runtime itself receives always get the full handler.
//!
//! The *plain* handler runs on the stack and with the mask that the program chose, and jumps
//! straight on to the program's function. The *full* handler first decides whose signal it is. A
//! function needs that one if it has `SA_ONSTACK` or `SA_RESETHAND`, if it handles SIGABRT, or if
//! it handles or blocks a signal that can be hidden. Both are in `asm/signal.S`.

mod table;

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SA_RESTART, SA_SIGINFO, SIG_DFL, SIG_IGN};

use super::{FAULTS, carries_ours, go, masks, timer_signal};
pub use crate::arch::signal_frame::restorer;
use crate::arch::signal_frame::{full_handler, plain_handler};
use crate::guard::Guard;
use crate::os::libc::next::{__sigaction, SIGACTION, SetAction};
use crate::os::signal::{self, Action, LAST, SA_RESTORER, SignalSet, flags};
use crate::os::{self, Errno, Result, fork::NewChild};
use crate::{settings, state};
use table::{WRITER, Writer};
pub use table::{get as of_program, last_function};

const NEVER_FATAL: SignalSet = {
    use libc::*;
    SignalSet::from(&[SIGCHLD, SIGCONT, SIGURG, SIGWINCH, SIGTSTP, SIGTTIN, SIGTTOU])
};

/// What our handler blocks where the program has no handler: all but SIGSEGV and SIGBUS, which stay
/// open so that the unwinder can recover from a bad read.
pub const OWN_MASK: SignalSet =
    SignalSet::from(&[libc::SIGSEGV, libc::SIGBUS]).with(SignalSet::UNBLOCKABLE).complement();

/// The restorer that libc puts in every action, which the program can read back.
static LIBC_RESTORER: AtomicUsize = AtomicUsize::new(0);

fn is_ours(action: &Action) -> bool {
    [full_handler(), plain_handler()].contains(&action.handler)
}

/// Whether the runtime keeps this signal's action. libc's other signals are left alone.
pub fn is_managed(signal: c_int) -> bool {
    signal == timer_signal()
        || (!(SignalSet::UNBLOCKABLE | os::libc::reserved_signals())).has(signal)
}

/// Whether this signal's default action would end the process. The kernel shields PID 1 from every
/// signal that it does not catch. A fault can still end it, which is not dealt with here.
pub fn default_ends_process(signal: c_int) -> bool {
    !NEVER_FATAL.has(signal) && state::pid() != 1
}

/// The program has set a signal stack with `SS_AUTODISARM`. The kernel may start a second handler before
/// our plain one has disarmed that stack, so every action then gets our full handler.
pub static STACK_MAY_DISARM: AtomicBool = AtomicBool::new(false);

/// What the kernel should have for this action of the program's.
fn for_kernel(signal: c_int, action: Action) -> Action {
    // `abort` and a fault end the process whatever the action is.
    let ends_anyway = signal == libc::SIGABRT || FAULTS.has(signal);
    let must_see = ends_anyway || carries_ours(signal) || masks::hideable().has(signal);
    // Under Valgrind there is no stack of ours, and the flag would keep the program's from growing.
    let on_stack = if crate::arch::valgrind::is_running() { 0 } else { SA_ONSTACK };
    let full = |flags: u64, mask| {
        let flags = flags | self::flags(SA_SIGINFO | on_stack) | SA_RESTORER;
        Action { handler: full_handler(), flags, restorer: restorer(), mask }
    };
    if !action.is_function() {
        let default_matters =
            default_ends_process(signal) || settings::get().dump_signal == Some(signal);
        let is_caught = must_see || action.handler == SIG_DFL && default_matters;
        return if is_caught { full(flags(SA_RESTART), OWN_MASK) } else { action };
    }
    let touches_hidden = action.mask.intersects(masks::hideable());
    if signal == timer_signal() {
        full(flags(SA_RESTART), OWN_MASK)
    } else if must_see
        || touches_hidden
        || action.has_flag(SA_ONSTACK | SA_RESETHAND)
        || STACK_MAY_DISARM.load(Relaxed)
    {
        full(action.flags & !flags(SA_RESETHAND | SA_NODEFER), SignalSet::ALL)
    } else {
        let flags = action.flags | flags(SA_SIGINFO) | SA_RESTORER;
        Action { handler: plain_handler(), flags, restorer: restorer(), mask: action.mask }
    }
}

/// Calls one implementation of `sigaction`, and returns the earlier action.
fn through(set_action: SetAction, signal: c_int, new: Option<Action>) -> Result<Action> {
    let (new, mut old) = (new.map(Action::to_libc), Action::default().to_libc());
    let new = new.as_ref().map_or(core::ptr::null(), core::ptr::from_ref);
    // SAFETY: both pointers are valid, and the handler is the runtime's or the program's choice.
    match unsafe { set_action(signal, new, &raw mut old) } {
        0 => Ok(Action::from_libc(&old)),
        _ => Err(Errno::current()),
    }
}

/// Calls the `sigaction` that the program would have called without us.
pub fn through_next(signal: c_int, new: Option<Action>) -> Result<Action> {
    through(SIGACTION.get().unwrap_or(__sigaction), signal, new)
}

/// Records the program's action, and gives the kernel ours for it.
fn install(guard: &Guard, writer: &mut Writer, signal: c_int, action: Action) -> Result {
    if action.is_function() && action.has_flag(SA_ONSTACK) {
        go::notice_handler(guard, action.handler);
    }
    writer.set(signal, action);
    // SAFETY: the handler is the runtime's with its restorer, or no function.
    unsafe { signal::set_action(signal, for_kernel(signal, action)) }
}

/// The action as the program sees it.
fn current(signal: c_int) -> Result<Action> {
    signal::action(signal).map(|real| if is_ours(&real) { of_program(signal) } else { real })
}

/// If the signal's action was changed without passing a wrapper, records the new one as the
/// program's, and installs our handler in front of it.
pub fn adopt(guard: &Guard, signal: c_int) {
    if signal::action(signal).is_ok_and(|real| !is_ours(&real) || real.restorer != restorer()) {
        readopt(guard, signal);
    }
}

/// The same without the check, so our handler is also chosen afresh for an unchanged action.
fn readopt(guard: &Guard, signal: c_int) {
    let mut writer = WRITER.take(guard);
    let Ok(real) = signal::action(signal) else { return };
    let action = if is_ours(&real) { of_program(signal) } else { real };
    // Setting an action of ignoring once more would discard a pending signal.
    if is_ours(&real) || is_ours(&for_kernel(signal, action)) {
        let _ = install(guard, &mut writer, signal, action);
    }
}

/// Takes over all actions: at the start, and when what they should be has changed.
pub fn adopt_all(guard: &Guard) {
    (1..=LAST).filter(|signal| is_managed(*signal)).for_each(|signal| readopt(guard, signal));
    // libc adds its restorer to any action that passes through it.
    if let Ok(real) = signal::action(libc::SIGPROF)
        && through(__sigaction, libc::SIGPROF, Some(real)).is_ok()
    {
        LIBC_RESTORER.store(signal::action(libc::SIGPROF).map_or(0, |it| it.restorer), Relaxed);
        readopt(guard, libc::SIGPROF);
    }
}

/// `rt_sigaction` as the program sees it. Returns the earlier action.
pub fn change(guard: &Guard, signal: c_int, new: Option<Action>) -> Result<Action> {
    let mut writer = WRITER.take(guard);
    let old = current(signal)?;
    match new.map(Action::as_kernel_keeps_it) {
        None => {}
        // The program has read our action past the wrappers, and is putting it back.
        Some(new) if is_ours(&new) => install(guard, &mut writer, signal, of_program(signal))?,
        Some(new) => {
            if new.handler == SIG_IGN || new.handler == SIG_DFL && signal == libc::SIGURG {
                // SAFETY: it is no function. The kernel discards the signal if it is pending.
                unsafe { signal::set_action(signal, new) }?;
            }
            install(guard, &mut writer, signal, new)?;
        }
    }
    Ok(old)
}

/// The action that libc's `sigaction` would hand to the kernel. It also lets libc take note of the
/// handler: musl reports `EINTR` from some calls only once it has seen one without `SA_RESTART`.
pub fn as_libc_passes_it(_: &Guard, signal: c_int, action: Action) -> Action {
    if action.is_function() && !is_ours(&action) && os::libc::watches_handlers() {
        let _ = signal::action(signal).and_then(|real| {
            let restarts = action.flags & flags(SA_RESTART);
            let harmless = Action { flags: restarts | flags(SA_SIGINFO | SA_ONSTACK), ..real };
            let harmless = Action { handler: full_handler(), mask: SignalSet::ALL, ..harmless };
            through(__sigaction, signal, Some(harmless))?;
            // SAFETY: this is the action that the kernel had.
            unsafe { signal::set_action(signal, real) }
        });
    }
    Action { flags: action.flags | SA_RESTORER, restorer: LIBC_RESTORER.load(Relaxed), ..action }
}

/// Whether another library, such as a sanitizer, wraps `sigaction` behind us. It must then see each
/// handler, and we adopt what it installs.
pub fn has_interposer() -> bool {
    os::libc::sigaction_is_interposed()
}

/// The action that the library behind us says the program has set.
pub fn of_interposer(signal: c_int) -> Option<Action> {
    let has_function = current(signal).is_ok_and(|action| action.is_function());
    has_function.then(|| through_next(signal, None).ok()).flatten().filter(|it| !is_ours(it))
}

/// `sigaction` in a `vfork` child, which shares the table with its parent and must leave it alone.
pub fn change_in_kernel_only(signal: c_int, new: Option<Action>) -> Result<Action> {
    let old = current(signal)?;
    new.map_or(Ok(old), |new| through(__sigaction, signal, Some(new)).map(|_| old))
}

/// Does for `SA_RESETHAND` what the kernel would. Returns the action from before.
pub fn take_for_one_delivery(guard: &Guard, signal: c_int) -> Action {
    let mut writer = WRITER.take(guard);
    let action = of_program(signal);
    if state::borrows_memory() {
        signal::restore_default(signal);
    } else if action.is_function() && action.has_flag(SA_RESETHAND) {
        let _ = install(guard, &mut writer, signal, Action { handler: SIG_DFL, ..action });
    }
    action
}

/// Removes our handler for each of these signals, and leaves what a new program would inherit:
/// ignoring, or else the default. Returns the signals that had our handler.
pub fn hand_over(signals: SignalSet) -> SignalSet {
    let is_handed = |signal: &c_int| {
        let handler = if of_program(*signal).handler == SIG_IGN { SIG_IGN } else { SIG_DFL };
        signal::action(*signal).is_ok_and(|real| is_ours(&real))
            // SAFETY: it is no function.
            && unsafe { signal::set_action(*signal, Action { handler, ..Action::default() }) }.is_ok()
    };
    signals.iter().filter(is_handed).collect()
}

/// Undoes [`hand_over`].
pub fn take_back(guard: &Guard, signals: SignalSet) {
    for signal in signals.iter() {
        let _ = install(guard, &mut WRITER.take(guard), signal, of_program(signal));
    }
}

/// Whether this action for `signal` is a handler that really blocks `blocked`, or handles it.
pub fn blocks(signal: c_int, action: &Action, blocked: c_int) -> bool {
    action.is_function() && (signal == blocked || masks::for_kernel(action.mask).has(blocked))
}

/// Whether any handler of the program's handles this signal, or blocks it while it runs.
pub fn any_blocks(blocked: c_int) -> bool {
    (1..=LAST).any(|signal| blocks(signal, &of_program(signal), blocked))
}

/// The signals that the program ignores. A new program inherits that only if the kernel knows.
pub fn ignored() -> SignalSet {
    (1..=LAST).filter(|signal| of_program(*signal).handler == SIG_IGN).collect()
}

pub(super) fn release_lock(child: &NewChild) {
    drop(WRITER.take_over(child));
}
