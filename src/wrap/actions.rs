//! `sigaction`, its older relatives, and `sigaltstack`.

use core::ffi::c_int;

use libc::{SIG_BLOCK, SIG_ERR, SIG_IGN, SIG_UNBLOCK, sighandler_t};

use super::give;
use crate::os::signal::{Action, AtomicSignalSet, SignalSet};
use crate::os::{Errno, Result, to_c};
use crate::signals::{actions, masks, stack};

const SIG_HOLD: sighandler_t = 2;

/// The signals for which `signal` leaves `SA_RESTART` out.
static INTERRUPTING: AtomicSignalSet = AtomicSignalSet::new();

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: each is null or valid. They may be the same, so the first is copied first.
    unsafe {
        let new = new.as_ref().map(Action::from_libc);
        to_c(actions::change(signal, new).map(|earlier| give(old.as_mut(), earlier.to_libc())))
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
    let action = Action { handler, flags: (flags as u32).into(), restorer: 0, mask };
    actions::change(signal, Some(action)).map(|earlier| earlier.handler)
}

fn handler_to_c(result: Result<sighandler_t>) -> sighandler_t {
    result.inspect_err(|error| error.make_current()).unwrap_or(SIG_ERR)
}

fn set_lasting_handler(signal: c_int, handler: sighandler_t) -> sighandler_t {
    let flags = if INTERRUPTING.get().has(signal) { 0 } else { libc::SA_RESTART };
    handler_to_c(set_handler(signal, handler, flags, SignalSet::of(signal)))
}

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
        SIG_HOLD => (actions::change(signal, None).map(|action| action.handler), SIG_BLOCK),
        _ => (set_handler(signal, handler, 0, SignalSet::EMPTY), SIG_UNBLOCK),
    };
    handler_to_c(earlier.and_then(|earlier| {
        let was_held = masks::change(how, Some(SignalSet::of(signal)))?.has(signal);
        Ok(if was_held { SIG_HOLD } else { earlier })
    }))
}

#[unsafe(no_mangle)]
extern "C" fn siginterrupt(signal: c_int, interrupts: c_int) -> c_int {
    to_c(actions::change(signal, None).and_then(|action| {
        INTERRUPTING.put(signal, interrupts != 0);
        let restart = libc::SA_RESTART as u64;
        let flags = if interrupts != 0 { action.flags & !restart } else { action.flags | restart };
        actions::change(signal, Some(Action { flags, ..action })).map(|_| 0)
    }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    // SAFETY: each is null or valid, and the program answers for its own stack.
    unsafe {
        to_c(stack::change_for_program(new.as_ref()).map(|earlier| give(old.as_mut(), earlier)))
    }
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
