//! What `asm/signal.S` calls when a signal arrives, and when its handler returns.
//!
//! These functions may start on a small stack of the program's, so all that needs room is done
//! inside the guard.

use core::ffi::c_int;

use libc::{SIG_DFL, SIG_IGN, SIGABRT, siginfo_t, ucontext_t};

use crate::arch::signal_frame::{HandlerEntry, SignalFrame};
use crate::control::{self, dumps, ending, own_signals};
use crate::guard::{self, Guard};
use crate::os::process;
use crate::os::signal::{self, Action, SignalSet};
use crate::sampling::clocks::{self, Obstacle};
use crate::signals::cause::{self, Cause};
use crate::signals::delivery::{self, mask_of};
use crate::signals::{FAULTS, actions, masks, own_stack, restarts, waits};
use crate::{imports, patching, settings, state};

/// The body of our plain handler. Returns the address of the program's handler, for the assembly to
/// jump to. The kernel has already applied that handler's stack and mask.
///
/// # Safety
/// The arguments describe the frame of the running handler.
#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_plain_signal_arrived(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut ucontext_t,
    start: usize,
) -> usize {
    // SAFETY: as the caller promised.
    unsafe {
        delivery::clear_note(&mut *context);
        waits::take_mask(&*context);
        leave_stubs(&mut *context);
        delivery::show_to_program(SignalFrame { start, info, context }, false);
    }
    actions::last_function(signal)
}

/// The body of our full handler. Returns false if the signal has been dealt with here. Returns true
/// if the program's handler must run, and then fills in `entry` for the assembly to jump with.
///
/// # Safety
/// The arguments describe the frame of the running handler.
#[unsafe(no_mangle)]
unsafe extern "C" fn rgmon_signal_arrived(
    _: c_int,
    info: *mut siginfo_t,
    context: *mut ucontext_t,
    start: usize,
    entry: *mut HandlerEntry,
) -> bool {
    // SAFETY: as the caller promised.
    unsafe {
        delivery::clear_note(&mut *context);
        let handler = arrived(SignalFrame { start, info, context });
        if handler.is_none() {
            waits::note_unseen_signal(&*context);
            restarts::cancel_for_pending_signal(&mut *context);
        }
        handler.map(|handler| entry.write(handler)).is_some()
    }
}

/// Called by our restorer after a handler of the program's has returned, before `rt_sigreturn`.
#[unsafe(no_mangle)]
extern "C" fn rgmon_handler_returned(context: &mut ucontext_t) {
    if delivery::handler_returned(context) {
        // If `abort` raised the signal, it now ends the process where no wrapper sees it.
        control::enter(|guard| ending::write_before_possible_end(guard));
    }
}

/// Decides whose signal this is, and acts on it. Returns the program's handler, if one must run.
///
/// # Safety
/// The frame is that of the running handler.
#[inline(always)]
unsafe fn arrived(frame: SignalFrame) -> Option<HandlerEntry> {
    // SAFETY: as the caller promised. Of the context, only the kernel's part is touched.
    let (info, context) = unsafe { (&*frame.info, &mut *frame.context) };
    let (signal, cause) = (info.si_signo, cause::of(info));
    if is_fault(info) && guard::recover_from_fault(context) {
        return None;
    }
    // Only SIGSEGV and SIGBUS can interrupt the runtime, unless a sandbox refuses to block signals.
    if !is_fault(info) && (guard::is_entered() || mask_of(context).includes(actions::OWN_MASK)) {
        if cause == Cause::Program {
            block_and_send_again(info, context, SignalSet::of(signal));
        }
        return None;
    }
    let real_mask = waits::take_mask(context).unwrap_or(*mask_of(context));
    if cause != Cause::Program {
        guarded(context, &mut |guard, context| own_signals::serve(guard, cause, Some(context)));
        None
    } else if masks::hidden_by(real_mask).has(signal) && !is_fault(info) {
        hold_hidden(info, context);
        None
    } else {
        // SAFETY: as the caller promised.
        unsafe { pass_to_program(frame, masks::for_program(real_mask)) }
    }
}

/// Moves the interrupted code out of any generated code of ours, through which a handler of the
/// program's could not unwind.
///
/// # Safety
/// `context` is that of the running handler.
unsafe fn leave_stubs(context: &mut ucontext_t) {
    // SAFETY: as the caller promised.
    unsafe {
        imports::before_handler(context);
        patching::before_handler(context);
    }
}

/// Whether an instruction raised the signal, as opposed to `kill` or its like.
fn is_fault(info: &siginfo_t) -> bool {
    FAULTS.has(info.si_signo) && info.si_code > 0
}

/// Whether this is a SIGABRT sent to one thread, as `abort` sends it. If the process survives the
/// signal, `abort` still ends it, by calls that no wrapper sees.
fn may_be_abort(info: &siginfo_t) -> bool {
    info.si_signo == SIGABRT && info.si_code == libc::SI_TKILL
}

/// Runs `work` inside the guard, from a handler. A change that it makes to `guard.mask` becomes the
/// signal mask of the interrupted code.
#[inline(never)]
fn guarded(context: &mut ucontext_t, work: &mut dyn FnMut(&mut Guard, &mut ucontext_t)) {
    let mut mask = *mask_of(context);
    let mut work = |guard: &mut Guard| control::inside_guard(guard, |guard| work(guard, context));
    if guard::is_entered() || !own_stack::has_room_here() {
        guard::enter(|_| work(&mut Guard { mask: &mut mask }));
    } else {
        // SAFETY: our action blocks the program's signals, and the rest was just checked.
        unsafe { guard::enter_in_place(&mut mask, &mut work) };
    }
    *mask_of(context) = mask;
}

/// Makes a signal pending again, with `blocked` blocked here and in the interrupted code.
fn block_and_send_again(info: &siginfo_t, context: &mut ucontext_t, blocked: SignalSet) {
    let _ = signal::change_mask(libc::SIG_BLOCK, blocked);
    *mask_of(context) = *mask_of(context) | blocked;
    let _ = signal::send_again(info);
}

/// Leaves pending a signal that the program has blocked and the kernel has not.
#[inline(never)]
fn hold_hidden(info: &siginfo_t, context: &mut ucontext_t) {
    masks::stop_hiding();
    guarded(context, &mut |guard, _| {
        clocks::give_way(guard, Obstacle::SigprofInUse);
        clocks::follow_mask(guard, true);
        if may_be_abort(info) {
            ending::write_before_possible_end(guard);
        }
    });
    let hidden = masks::hidden_by(*mask_of(context));
    if info.si_signo <= libc::SIGSYS {
        return block_and_send_again(info, context, hidden);
    }
    guarded(context, &mut |_, _| signal::send_again_in_order(info));
    *mask_of(context) = *mask_of(context) | hidden;
}

/// Delivers a signal as the kernel would under the action that the program has set. `mask` is the
/// signal mask as the program sees it. Returns the program's handler, if one must run.
///
/// # Safety
/// The frame is that of the running handler.
#[inline(never)]
unsafe fn pass_to_program(frame: SignalFrame, mask: SignalSet) -> Option<HandlerEntry> {
    loop {
        // SAFETY: as the caller promised.
        let (info, context) = unsafe { (&*frame.info, &mut *frame.context) };
        let signal = info.si_signo;
        let mut action = actions::of_program(signal);
        if is_fault(info) && (mask.has(signal) || !action.is_function()) {
            die(info, context);
            return None;
        }
        if action.has_flag(libc::SA_RESETHAND) {
            guarded(context, &mut |guard, _| {
                action = actions::take_for_one_delivery(guard, signal)
            });
        }
        if !action.is_function() {
            act_without_handler(&action, info, context);
            return None;
        }

        // SAFETY: as the caller promised.
        unsafe { leave_stubs(context) };
        let may_be_abort = may_be_abort(info);
        // SAFETY: as the caller promised. Our action has SA_ONSTACK.
        if let Some(frame) = unsafe { delivery::place_frame(frame, &action) } {
            // SAFETY: this is the frame or its copy.
            unsafe { delivery::show_to_program(frame, may_be_abort) };
            let itself = SignalSet::of(if action.has_flag(libc::SA_NODEFER) { 0 } else { signal });
            let mask = masks::for_kernel(mask | action.mask | itself).bits();
            return Some(HandlerEntry { frame, handler: action.handler, mask, signal });
        }
        // A frame that does not fit raises SIGSEGV, which is fatal if that was the signal.
        if signal == libc::SIGSEGV {
            die(info, context);
            return None;
        }
        // SAFETY: as the caller promised, and the borrows above have ended.
        unsafe {
            frame.info.write_bytes(0, 1);
            ((*frame.info).si_signo, (*frame.info).si_code) = (libc::SIGSEGV, libc::SI_KERNEL);
        }
    }
}

/// Carries out the program's `SIG_IGN` or `SIG_DFL` for a signal that our handler caught.
fn act_without_handler(action: &Action, info: &siginfo_t, context: &mut ucontext_t) {
    let signal = info.si_signo;
    match action.handler {
        SIG_IGN if may_be_abort(info) => {
            guarded(context, &mut |guard, _| ending::write_before_possible_end(guard));
        }
        SIG_DFL if signal == libc::SIGPROF && clocks::is_harmless_tick(info) => {}
        SIG_DFL if settings::get().dump_signal == Some(signal) => {
            guarded(context, &mut |guard, _| dumps::ask(guard));
        }
        SIG_DFL if actions::default_ends_process(signal) => die(info, context),
        // The program has just given up its handler, and the kernel must do the stopping.
        SIG_DFL if [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&signal) => {
            let _ = signal::send_again_to_thread(info);
        }
        _ => {}
    }
}

/// Writes the profile, and lets the signal strike again where it first did, so that the wait status
/// and a core dump are as they would have been.
#[inline(never)]
fn die(info: &siginfo_t, context: &mut ucontext_t) {
    let signal = info.si_signo;
    guarded(context, &mut |guard, _| ending::before_death(guard, signal));
    let _ = signal::change_mask(libc::SIG_BLOCK, SignalSet::ALL);
    signal::restore_default(signal);
    *mask_of(context) = !SignalSet::of(signal);
    // After a trap or a refused system call, the instruction does not run again.
    let will_recur = is_fault(info) && ![libc::SIGTRAP, libc::SIGSYS].contains(&signal);
    // PID 1 would ignore a signal that is only sent.
    let was_sent = state::pid() != 1 && signal::send_again_to_thread(info).is_ok();
    if !was_sent && !will_recur {
        process::exit(128 + signal);
    }
}
