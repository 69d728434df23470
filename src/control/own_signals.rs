//! What the runtime does for the signals that it has asked for itself.

use super::{dumps, enter, requests, thread};
use crate::arch::registers::Registers;
use crate::guard::Guard;
use crate::os::{self, Errno, Result};
use crate::sampling::clocks::{self, Obstacle};
use crate::signals::cause::{self, Cause, Tick};
use crate::signals::own_stack;
use crate::state::{self, Phase};
use crate::{sampling, threads};

/// `context` is that of the interrupted code, if the signal came to a handler.
pub fn serve(guard: &mut Guard, cause: Cause, context: Option<&mut libc::ucontext_t>) {
    match cause {
        Cause::Tick(tick) if state::is_profiling() => {
            let is_new = threads::current().is_none();
            if let Some(context) = context
                && let Ok(thread) = thread::current(guard)
            {
                own_stack::install_on_return(guard, thread, context);
                sampling::tick(guard, thread, is_new, tick, Registers::interrupted(context));
            }
            if tick == Tick::Process && !os::libc::is_single_threaded() {
                clocks::give_way(guard, Obstacle::Threads);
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
    let is_ours = state::phase() != Phase::Dormant && cause != Cause::Program;
    if is_ours {
        enter(|guard| serve(guard, cause, None));
    }
    is_ours
}

/// Tells the sampler of an obstacle, from ordinary code. This is cheap once it knows.
pub fn give_way(obstacle: Obstacle) {
    if state::phase() != Phase::Dormant && !clocks::has_met(obstacle) {
        enter(|guard| clocks::give_way(guard, obstacle));
    }
}

/// Makes a call that needs room in the user's quota of queued signals. If there is none, and one of
/// our timers is using some, the program gets that.
pub fn within_quota<R>(call: impl Fn() -> Result<R>) -> Result<R> {
    let may_release = || state::is_profiling() && !state::borrows_memory();
    match call() {
        Err(Errno(libc::EAGAIN))
            if may_release() && enter(|guard| clocks::release_one_timer(guard)) == Some(true) =>
        {
            call()
        }
        outcome => outcome,
    }
}
