//! Answers the `rgmon` command. `rgmon_common::request` describes the exchange.

use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use rgmon_common::request::{self, Action, Reply, Request};

use super::{SESSION, Session, dumps, followers};
use crate::guard::Guard;
use crate::os::signal::{self, SignalSet};
use crate::os::{Errno, Result, process, socket::Connection};
use crate::signals::timer_signal;
use crate::state;

/// The latest requests that were answered. The command repeats its signal until we connect, so a
/// request may arrive twice, and must be carried out only once.
static ANSWERED: [AtomicU64; 16] = [const { AtomicU64::new(0) }; 16];
static NEXT_ANSWERED: AtomicUsize = AtomicUsize::new(0);

/// Carries out a request, and replies on the command's socket. `uid` is that of the signal's
/// sender. A request that finds the runtime busy is dropped, and the command sends it again.
#[inline(never)]
pub fn answer(guard: &Guard, request: Request, uid: u32) {
    if process::is_privileged() || state::borrows_memory() {
        return;
    }
    let answer = |session: &mut Session| {
        let _ = answer_once(guard, session, request, uid);
    };
    if matches!(request.action, Action::Dump | Action::Follow) {
        // The cost is measured in CPU time. This dump waits for no disk, so wall time would only
        // make it seem costly on a busy machine.
        dumps::within_budget(guard, libc::CLOCK_THREAD_CPUTIME_ID, answer);
    } else if let Some(mut session) = SESSION.try_take(guard) {
        answer(&mut session);
    }
}

fn answer_once(guard: &Guard, session: &mut Session, request: Request, uid: u32) -> Result {
    if ANSWERED.iter().any(|word| word.load(Relaxed) == request.to_word()) {
        return Ok(());
    }
    let asker = Connection::to_user(&request.socket_name(), uid)?;
    ANSWERED[NEXT_ANSWERED.fetch_add(1, Relaxed) % ANSWERED.len()]
        .store(request.to_word(), Relaxed);
    let (mut profile, mut token) = (None, 0);
    let outcome = match request.action {
        _ if !state::is_profiling() => Err(Errno(libc::ESHUTDOWN)),
        Action::Dump | Action::Follow => {
            if request.action == Action::Follow {
                token = followers::add(session, request, uid).unwrap_or(0);
            }
            session.in_memory(guard, false).map(|file| profile = Some(file))
        }
        Action::Pause | Action::Resume => {
            session.set_paused(guard, request.action == Action::Pause);
            Ok(())
        }
        Action::Reset => session.reset(guard),
    };
    let status = outcome.err().map_or(0, |error| error.0);
    asker.send(&Reply { status, token }.to_bytes(), profile.as_ref())
}

/// The program has blocked SIGURG at some time. That is the usual signal for requests, so the
/// command may be sending them as the timer signal instead.
pub static HAS_BLOCKED_SIGURG: AtomicBool = AtomicBool::new(false);

/// Call just before an `exec` with this mask, when no new request can start.
///
/// A request that the command has begun to send as the timer signal would end the next program. If
/// there may be one, that signal is ignored from now on, and its earlier action is returned.
pub fn defuse_if_under_way(mask: SignalSet) -> Option<signal::Action> {
    if !mask.has(libc::SIGURG) && !HAS_BLOCKED_SIGURG.load(Relaxed) || state::borrows_memory() {
        return None;
    }
    // The command listens on this socket for as long as it may send the timer signal.
    let marker = Connection::to(&request::marker_name(state::pid()));
    // A full queue of connections shows a listener too.
    if !matches!(marker, Ok(_) | Err(Errno(libc::EAGAIN))) {
        return None;
    }
    let earlier = signal::action(timer_signal()).ok()?;
    let ignoring = signal::Action { handler: libc::SIG_IGN, ..signal::Action::default() };
    // SAFETY: it is no function.
    unsafe { signal::set_action(timer_signal(), ignoring) }.ok().map(|()| earlier)
}

/// Undoes [`defuse_if_under_way`] after a failed `exec`.
pub fn rearm(earlier: Option<signal::Action>) {
    // SAFETY: this is the action that the kernel had.
    let _ = earlier.map(|earlier| unsafe { signal::set_action(timer_signal(), earlier) });
}
