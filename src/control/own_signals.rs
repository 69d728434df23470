//! What the runtime does for the signals that it has asked for itself.

use super::{dumps, enter, requests, thread};
use crate::arch::registers::Registers;
use crate::guard::Guard;
use crate::sampling::{self, clocks};
use crate::signals::cause::{self, Cause};
use crate::signals::{spare, stack};
use crate::state::{self, Phase};
use crate::threads;

/// `context` is that of the interrupted code, if the signal came to a handler.
pub fn serve(guard: &mut Guard, cause: Cause, context: Option<&mut libc::ucontext_t>) {
    match cause {
        Cause::Tick(tick) if state::is_profiling() => {
            let is_new = threads::current().is_none();
            if let Some(context) = context
                && let Ok(thread) = thread::current(guard)
            {
                stack::install_on_return(thread, context);
                sampling::tick(guard, thread, is_new, tick, Registers::interrupted(context));
            }
            dumps::write_if_due(guard);
        }
        Cause::DumpDue => dumps::wait_is_over(guard),
        Cause::Request { request, uid } => requests::answer(guard, request, uid),
        _ => {}
    }
}

/// For a signal that was taken without a handler. True if the program must not see it.
pub fn serve_if_ours(info: &libc::siginfo_t) -> bool {
    let cause = cause::of(info);
    let is_ours = state::phase() != Phase::Dormant && !cause.is_for_program();
    if is_ours {
        enter(|guard| serve(guard, cause, None));
    }
    is_ours
}

/// Moves the runtime's timers to the spare signal, so that a SIGPROF can stay pending.
pub fn give_sigprof_up() {
    if spare::uses_sigprof() && !state::borrows_memory() {
        enter(|guard| {
            if spare::leave_sigprof(guard) {
                clocks::restart(guard);
            }
            spare::add_sigprof_to_signalfds(guard);
        });
    }
}
