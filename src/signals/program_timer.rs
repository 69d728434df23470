//! The program's own `ITIMER_PROF`. The real one is the sampler's, so a POSIX timer stands in.

use libc::itimerval;

use super::cause;
use crate::os::timer::{Alarm, Schedule, Timer};
use crate::os::{Errno, Result, clock};

static TIMER: Timer = Timer::new();

pub fn get() -> itimerval {
    let schedule = TIMER.schedule().unwrap_or_default();
    itimerval {
        it_value: clock::to_timeval(schedule.first),
        it_interval: clock::to_timeval(schedule.period),
    }
}

pub fn set(setting: &itimerval) -> Result {
    let nanos = |time: libc::timeval| {
        let is_valid = time.tv_sec >= 0 && (0..1_000_000).contains(&time.tv_usec);
        is_valid.then(|| clock::from_timeval(time)).ok_or(Errno::INVALID)
    };
    let schedule =
        Schedule { first: nanos(setting.it_value)?, period: nanos(setting.it_interval)? };
    if schedule.first == 0 {
        TIMER.stop();
        return Ok(());
    }
    let alarm = Alarm { signal: libc::SIGPROF, value: cause::PROGRAM_TICK, thread: None };
    TIMER.start(libc::CLOCK_PROCESS_CPUTIME_ID, alarm, schedule)
}

pub fn forget() {
    TIMER.forget();
}
