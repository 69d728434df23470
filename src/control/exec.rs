//! Starting another program, which must inherit the program's signal state and nothing of ours.
//!
//! Before an `exec` the profile is written. If the `exec` fails, that is taken back.

use core::ffi::c_int;

use super::{enter, followers, fork, requests, session};
use crate::guard::Guard;
use crate::os::Errno;
use crate::os::signal::SignalSet;
use crate::output::files::Writer;
use crate::sampling::{self, clocks};
use crate::settings;
use crate::signals::{actions, masks, timer_signal};
use crate::state::{self, Phase};

/// Calls `exec`, after writing the profile and giving the kernel the program's own signal state. If
/// `exec` returns, it has failed, and both are undone. Its result and `errno` are passed on.
pub fn around(exec: impl FnOnce() -> c_int) -> c_int {
    if state::phase() == Phase::Dormant {
        return exec();
    }
    let replaced_dumps = enter(|guard| prepare(guard)).flatten();
    let (result, error) = masks::while_unhidden(|mask| {
        // The kernel must know which signals the program ignores, for the next one to inherit that.
        // Our handler for SIGSTKFLT goes too: the command sends requests only to a process that
        // catches it, and a request could end the next program.
        let handed_over = actions::hand_over(actions::ignored() | SignalSet::of(libc::SIGSTKFLT));
        let defused = requests::defuse_if_under_way(mask);
        let failure = (exec(), Errno::current());
        if !state::borrows_memory() {
            enter(|guard| {
                actions::take_back(guard, handed_over);
                requests::rearm(defused);
            });
        }
        failure
    });
    if let Some(replaced_dumps) = replaced_dumps {
        enter(|guard| carry_on(guard, replaced_dumps));
    }
    error.make_current();
    result
}

/// Calls `posix_spawn` or its like with the program's own mask and ignored signals in the kernel,
/// for the child to inherit. This program goes on, so no profile is written.
pub fn around_spawn<R>(spawn: impl FnOnce() -> R) -> R {
    if state::phase() == Phase::Dormant {
        return spawn();
    }
    masks::while_unhidden(|_| {
        let handed_over = actions::hand_over(actions::ignored() & !SignalSet::of(timer_signal()));
        let result = spawn();
        if !state::borrows_memory() {
            enter(|guard| {
                actions::take_back(guard, handed_over);
                SAVED_BY_SYSTEM.iter().for_each(|signal| actions::adopt(guard, signal));
            });
        }
        result
    })
}

/// `system` saves these actions and puts them back, with libc's restorer in place of ours.
const SAVED_BY_SYSTEM: SignalSet = SignalSet::from(&[libc::SIGINT, libc::SIGQUIT]);

/// Stops the timers, and writes the profile under the names for an `exec`. Those files replace this
/// program's earlier dumps, and the result says if there were any. `None` if there is no profile.
fn prepare(guard: &Guard) -> Option<bool> {
    let mut session = session(guard)?;
    clocks::stop(guard);
    sampling::attribute_unsampled_time(guard);
    followers::hand_in(guard, &mut session, true);
    session.execs += 1;
    let is_written = session.write(guard, Writer::AboutToExec, false).is_ok();
    // `rgmon run` keeps only the latest, and must learn if the process goes on.
    Some(is_written && (session.files.remove(fork::role()) || settings::get().run.is_some()))
}

/// Goes on profiling after a failed `exec`.
fn carry_on(guard: &Guard, replaced_dumps: bool) {
    let Some(mut session) = session(guard) else { return };
    session.execs = session.execs.saturating_sub(1);
    if session.execs == 0 {
        session.files.remove(Writer::AboutToExec);
        clocks::start(guard);
        if replaced_dumps {
            let _ = session.dump(guard);
        }
    }
}
