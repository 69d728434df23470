//! Handles the runtime's own signals: ticks, delayed dumps and requests. It also lets wrappers tell
//! the sampler that the program needs a timer or signal that the sampler is using.

use super::{dumps, enter, requests, thread};
use crate::guard::Guard;
use crate::os::{self, Errno, Result};
use crate::sampling::clocks::{self, Obstacle};
use crate::signals::cause::{self, Cause, Source};
use crate::signals::own_stack;
use crate::state::{self, Phase};
use crate::{patching, sampling, settings, threads};

/// Acts on one of our signals. `context` is that of the interrupted code, if the signal came to a
/// handler. Without it, no sample is taken.
pub fn serve(guard: &mut Guard, cause: Cause, context: Option<&mut libc::ucontext_t>) {
    match cause {
        Cause::Sample(source) if state::is_profiling() => {
            let is_new = threads::current().is_none();
            if let Some(context) = context
                && let Ok(thread) = thread::current(guard)
            {
                own_stack::install_on_return(guard, thread, context);
                sampling::on_signal(guard, thread, is_new, source, context);
            }
            if source == Source::ProcessTimer && !os::libc::is_single_threaded() {
                clocks::give_way(guard, Obstacle::Threads);
            }
            dumps::write_if_due(guard);
        }
        Cause::DumpDue => dumps::wait_is_over(guard),
        Cause::Request { request, uid } => requests::answer(guard, request, uid),
        _ => {}
    }
}

/// Acts on a signal that `sigwait` or its like has dequeued, if it is ours. Returns true if so, and
/// the program must then not see it.
pub fn serve_if_ours(info: &libc::siginfo_t) -> bool {
    let cause = cause::of(info);
    let is_ours = state::phase() != Phase::Dormant && cause != Cause::Program;
    if is_ours {
        enter(|guard| serve(guard, cause, None));
    }
    is_ours
}

/// Tells the sampler that the program is about to do something for which a clock is unfit, so that it
/// can change to another. For ordinary code. Only the first call has any cost.
pub fn give_way(obstacle: Obstacle) {
    if state::phase() != Phase::Dormant && !clocks::has_met(obstacle) {
        enter(|guard| {
            clocks::give_way(guard, obstacle);
            // It may forbid us to put the hook back for a later thread.
            if matches!(obstacle, Obstacle::Sandbox) {
                patching::expect_thread(guard);
            }
        });
    }
}

/// Call before a function with which libc may start threads of its own. For ordinary code.
pub fn expect_libc_threads() {
    give_way(Obstacle::Threads);
    if settings::get().counts_in_place() {
        enter(|guard| patching::expect_unseen_thread(guard));
    }
}

/// Tells the sampler that the calling thread is about to block the fine clock's signal, or has
/// unblocked it. For ordinary code.
pub fn follow_mask(blocks: bool) {
    if state::is_profiling() && clocks::must_follow_mask(blocks) {
        enter(|guard| clocks::follow_mask(guard, blocks));
    }
}

/// Makes a call that needs room under `RLIMIT_SIGPENDING`. If it fails with `EAGAIN`, one of our
/// timers is deleted to make room, and the call is tried once more.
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
