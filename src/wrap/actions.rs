//! Wrappers of `sigaction` and its older relatives. `signals::actions` keeps what they set.

use core::ffi::c_int;

use libc::{SIG_BLOCK, SIG_ERR, SIG_IGN, SIG_UNBLOCK, SIGPROF, sighandler_t};

use super::{give, masks::change_one};
use crate::control::{self, dumps, own_signals};
use crate::os::signal::{self, Action, AtomicSignalSet, SignalSet};
use crate::os::{Errno, Result, to_c};
use crate::sampling::clocks::Obstacle;
use crate::signals::{FINE_SIGNAL, actions, timer_signal};
use crate::state::{self, Phase};

const SIG_HOLD: sighandler_t = 2;

/// The signals for which `signal` leaves `SA_RESTART` out.
static INTERRUPTING: AtomicSignalSet = AtomicSignalSet::new();

/// Changes the action of a signal that the runtime manages, and returns the earlier one. If the new
/// handler needs a clock's signal, the sampler first stops using that clock. `prepare` turns
/// the action into what the kernel would receive, as libc does by adding its restorer.
pub(super) fn change_managed(
    signal: c_int,
    new: Option<Action>,
    prepare: fn(&crate::guard::Guard, c_int, Action) -> Action,
) -> Result<Action> {
    if state::borrows_memory() {
        return actions::change_in_kernel_only(signal, new);
    }
    if new.is_some_and(|new| actions::blocks(signal, &new, SIGPROF)) {
        own_signals::give_way(Obstacle::SigprofInUse);
    }
    if signal == FINE_SIGNAL && new.is_some_and(|new| new.is_function()) {
        own_signals::give_way(Obstacle::SigurgInUse);
    }
    let changed = control::enter(|guard| {
        let old = actions::change(guard, signal, new.map(|new| prepare(guard, signal, new)));
        dumps::start_if_exit_is_unseen(guard);
        old
    });
    changed.unwrap_or_else(|| actions::change_in_kernel_only(signal, new))
}

/// libc's `sigaction` as the program sees it. Returns the earlier action.
fn change(signal: c_int, new: Option<Action>) -> Result<Action> {
    if state::phase() == Phase::Dormant || !actions::is_managed(signal) || signal == timer_signal()
    {
        return actions::through_next(signal, new);
    }
    if !actions::has_interposer() || state::borrows_memory() {
        return change_managed(signal, new, actions::as_libc_passes_it);
    }
    // Another library, such as a sanitizer, wraps `sigaction` behind us and must see each handler.
    // So a handler goes through that library, and only `SIG_DFL` and `SIG_IGN` are set directly.
    let old = actions::of_interposer(signal);
    let handler = new.filter(Action::is_function);
    let ours = change_managed(signal, new.xor(handler), actions::as_libc_passes_it)?;
    if handler.is_some() {
        own_signals::give_way(Obstacle::SigprofInUse);
        if signal == FINE_SIGNAL {
            own_signals::give_way(Obstacle::SigurgInUse);
        }
        // The other library may install a handler of its own, which we take for the program's.
        actions::through_next(signal, handler)?;
        control::enter(|guard| actions::adopt(guard, signal));
    }
    Ok(old.unwrap_or(ours))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: each is null or valid. They may be the same, so the first is copied first.
    unsafe {
        let new = new.as_ref().map(Action::from_libc);
        to_c(change(signal, new).map(|earlier| give(old.as_mut(), earlier.to_libc())))
    }
}

fn set_handler(
    signal: c_int,
    handler: sighandler_t,
    flags: c_int,
    mask: SignalSet,
) -> Result<sighandler_t> {
    if handler == SIG_ERR {
        return Err(Errno::INVALID);
    }
    let action = Action { handler, flags: signal::flags(flags), restorer: 0, mask };
    change(signal, Some(action)).map(|earlier| earlier.handler)
}

fn handler_to_c(result: Result<sighandler_t>) -> sighandler_t {
    result.inspect_err(|error| error.make_current()).unwrap_or(SIG_ERR)
}

/// `signal` as in BSD: the handler stays installed, and its signal is blocked while it runs.
fn set_lasting_handler(signal: c_int, handler: sighandler_t) -> sighandler_t {
    let flags = if INTERRUPTING.get().has(signal) { 0 } else { libc::SA_RESTART };
    handler_to_c(set_handler(signal, handler, flags, SignalSet::of(signal)))
}

/// `signal` as in System V: the action goes back to the default when the handler starts.
fn set_one_time_handler(signal: c_int, handler: sighandler_t) -> sighandler_t {
    handler_to_c(set_handler(
        signal,
        handler,
        libc::SA_RESETHAND | libc::SA_NODEFER,
        SignalSet::EMPTY,
    ))
}

#[unsafe(no_mangle)]
extern "C" fn sigignore(signal: c_int) -> c_int {
    to_c(set_handler(signal, SIG_IGN, 0, SignalSet::EMPTY).map(|_| 0))
}

#[unsafe(no_mangle)]
extern "C" fn sigset(signal: c_int, handler: sighandler_t) -> sighandler_t {
    let (earlier, how) = match handler {
        SIG_HOLD => (change(signal, None).map(|action| action.handler), SIG_BLOCK),
        _ => (set_handler(signal, handler, 0, SignalSet::EMPTY), SIG_UNBLOCK),
    };
    handler_to_c(earlier.and_then(|earlier| {
        let was_held = change_one(how, signal)?.has(signal);
        Ok(if was_held { SIG_HOLD } else { earlier })
    }))
}

#[unsafe(no_mangle)]
extern "C" fn siginterrupt(signal: c_int, interrupts: c_int) -> c_int {
    to_c(change(signal, None).and_then(|action| {
        INTERRUPTING.put(signal, interrupts != 0);
        let restart = libc::SA_RESTART as u64;
        let flags = if interrupts != 0 { action.flags & !restart } else { action.flags | restart };
        change(signal, Some(Action { flags, ..action })).map(|_| 0)
    }))
}

#[unsafe(no_mangle)]
extern "C" fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    set_lasting_handler(signal, handler)
}

#[unsafe(no_mangle)]
extern "C" fn bsd_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    set_lasting_handler(signal, handler)
}

#[unsafe(no_mangle)]
extern "C" fn ssignal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    set_lasting_handler(signal, handler)
}

#[unsafe(no_mangle)]
extern "C" fn sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    set_one_time_handler(signal, handler)
}

#[unsafe(no_mangle)]
extern "C" fn __sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    set_one_time_handler(signal, handler)
}
