//! The runtime's one signal handler. It may start on a small stack of the program's, so all that
//! needs room is in other functions.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use libc::{SIG_DFL, SIG_IGN, SIGABRT, SIGPROF, siginfo_t, ucontext_t};

use crate::control::{self, dumps, ending, own_signals};
use crate::guard::{self, Guard, local};
use crate::os::process;
use crate::os::signal::{self, Action, Handler, SignalSet};
use crate::signals::cause::{self, Cause, SPARE_SIGNAL};
use crate::signals::{FAULTS, actions, masks, spare, stack};
use crate::{sampling, settings, state};

#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, and they are this call's alone.
    let (info, context) = unsafe { (&mut *info, &mut *context.cast::<ucontext_t>()) };
    stack::note(&context.uc_stack);
    let cause = cause::of(info);
    let is_fault = FAULTS.has(signal) && info.si_code > 0;

    if local::get().busy.load(Relaxed) && !is_fault {
        match cause {
            Cause::Tick(tick) => sampling::postpone(tick),
            // The command repeats it.
            Cause::Request { .. } => {}
            _ => {
                masks::block_until_return(signal, mask_of(context));
                let _ = signal::send_again_to_thread(info);
            }
        }
    } else if !cause.is_for_program() {
        guarded(context, &mut |guard, context| own_signals::serve(guard, cause, Some(context)));
    } else if signal == SPARE_SIGNAL {
        call(spare::libc_handler(), info, context);
    } else if is_fault
        || !masks::hold_if_hidden(info, mask_of(context), own_signals::give_sigprof_up)
    {
        pass_to_program(cause, is_fault, info, context);
    }
}

fn mask_of(context: &mut ucontext_t) -> &mut SignalSet {
    SignalSet::inside_mut(&mut context.uc_sigmask)
}

#[inline(never)]
fn guarded(context: &mut ucontext_t, work: &mut dyn FnMut(&mut Guard, &mut ucontext_t)) {
    let mut mask = *mask_of(context);
    let mut work = |guard: &mut Guard| control::inside_guard(guard, |guard| work(guard, context));
    if local::get().busy.load(Relaxed) || !stack::has_room_here() {
        guard::enter(|_| work(&mut Guard { mask: &mut mask }));
    } else {
        // SAFETY: the runtime's action blocks the program's signals, and the rest was just checked.
        unsafe { guard::enter_in_place(&mut mask, &mut work) };
    }
    *mask_of(context) = mask;
}

#[inline(never)]
fn pass_to_program(cause: Cause, is_fault: bool, info: &mut siginfo_t, context: &mut ucontext_t) {
    let (signal, action) = (info.si_signo, actions::of_program(info.si_signo));
    match action.handler {
        // The program set its timer for the sake of glibc's runtime.
        SIG_DFL if cause == Cause::ProgramTick => {}
        SIG_DFL if settings::get().dump_signal == Some(signal) => {
            guarded(context, &mut |guard, _| dumps::ask(guard))
        }
        SIG_DFL if actions::ends_process(signal, is_fault) => die(info, context),
        SIG_DFL => {}
        SIG_IGN if is_fault => die(info, context),
        _ => {
            if cause == Cause::ProgramTick {
                info.si_code = libc::SI_KERNEL;
            }
            run_handler(action, info, context);
            if signal == SIGABRT && info.si_code == libc::SI_TKILL {
                // If this was `abort`, it now ends the process past the wrappers.
                control::enter(|guard| ending::write_in_case(guard));
            }
        }
    }
}

fn run_handler(action: Action, info: &mut siginfo_t, context: &mut ucontext_t) {
    let signal = info.si_signo;
    if action.has_flag(libc::SA_RESETHAND) && action.handler != SIG_IGN {
        actions::reset_to_default(signal, action);
    }
    if signal == SIGPROF {
        let itself = if action.has_flag(libc::SA_NODEFER) {
            SignalSet::EMPTY
        } else {
            SignalSet::of(signal)
        };
        let _ = signal::change_mask(
            libc::SIG_SETMASK,
            *mask_of(context) | action.mask & !SignalSet::LIBC_OWN | itself,
        );
    }
    call(action.handler, info, context);
}

fn call(handler: usize, info: &mut siginfo_t, context: &mut ucontext_t) {
    if handler != SIG_DFL && handler != SIG_IGN {
        // SAFETY: it was installed as a handler. One that takes a single argument ignores the rest.
        unsafe {
            core::mem::transmute::<usize, Handler>(handler)(
                info.si_signo,
                info,
                core::ptr::from_mut(context).cast(),
            )
        };
    }
}

/// Writes the profile, and lets the signal strike again where it first did, so that the wait status
/// and a core dump are as they would have been.
#[inline(never)]
fn die(info: &siginfo_t, context: &mut ucontext_t) {
    let signal = info.si_signo;
    guarded(context, &mut |guard, _| ending::before_death(guard));
    let _ = signal::change_mask(libc::SIG_BLOCK, SignalSet::ALL);
    signal::restore_default(signal);
    *mask_of(context) = !SignalSet::of(signal);
    let strikes_by_itself =
        info.si_code > 0 && FAULTS.has(signal) && ![libc::SIGTRAP, libc::SIGSYS].contains(&signal);
    // PID 1 would ignore a signal that is only sent.
    if strikes_by_itself && state::pid() == 1 {
        return;
    }
    if (state::pid() == 1 || signal::send_again_to_thread(info).is_err()) && !strikes_by_itself {
        process::exit(128 + signal);
    }
}
