//! Writes the profile before an `exec`, and takes that back if the `exec` fails.

use core::ffi::c_int;

use super::{enter, fork, session};
use crate::guard::Guard;
use crate::os::signal::{self, SignalSet};
use crate::os::{Errno, clock};
use crate::output::files::Writer;
use crate::sampling::{self, clocks};
use crate::signals::{actions, cause, masks};
use crate::state::{self, Phase};

pub fn around(exec: impl FnOnce() -> c_int) -> c_int {
    if state::phase() == Phase::Dormant {
        return exec();
    }
    let (result, error) = actions::around_exec(|| {
        let replaced_dumps = enter(prepare).flatten();
        let failure = masks::around_exec(|| (exec(), Errno::current()));
        if let Some(replaced_dumps) = replaced_dumps {
            enter(|guard| carry_on(guard, replaced_dumps));
        }
        failure
    });
    error.make_current();
    result
}

/// Says if earlier dumps were removed; `None` if there is no profile to write.
fn prepare(guard: &mut Guard) -> Option<bool> {
    let mut session = session(guard)?;
    clocks::stop(guard);
    drop_pending_tick();
    sampling::attribute_unsampled_time(guard);
    session.execs += 1;
    Some(session.write(guard, Writer::AboutToExec).is_ok() && session.files.remove(fork::role()))
}

/// A pending signal outlives `exec`, and this one would end the new program.
fn drop_pending_tick() {
    if let Ok(info) = signal::wait(SignalSet::of(libc::SIGPROF), Some(&clock::to_timespec(0)))
        && cause::of(&info) == cause::Cause::Other
    {
        let _ = signal::send_again_to_thread(&info);
    }
}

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
