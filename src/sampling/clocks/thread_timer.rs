//! A POSIX timer on a thread's CPU clock. It fires at the kernel's tick, and sends libc's
//! cancellation signal, which no program can block.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::engine::Engine;
use crate::os::timer::{Alarm, Schedule, Timer};
use crate::os::{Errno, Result, clock, signal};
use crate::signals::{cause, timer_signal};

/// Each timer counts against `RLIMIT_SIGPENDING`. We use at most that limit divided by this.
const SHARE_OF_QUOTA: u64 = 4;

static RUNNING: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct ThreadTimer(Timer);

impl Engine for ThreadTimer {
    fn is_running(&self) -> bool {
        self.0.exists()
    }

    fn start(&self, tid: u32, schedule: Schedule) -> Result {
        self.stop();
        if RUNNING.load(Relaxed) >= signal::pending_limit() / SHARE_OF_QUOTA {
            return Err(Errno(libc::EAGAIN));
        }
        let alarm = Alarm { signal: timer_signal(), value: cause::THREAD_TICK, thread: Some(tid) };
        self.0.start(clock::of_thread(tid), alarm, schedule)?;
        RUNNING.fetch_add(1, Relaxed);
        Ok(())
    }

    fn stop(&self) {
        RUNNING.fetch_sub(self.is_running().into(), Relaxed);
        self.0.stop();
    }

    fn forget(&self) {
        RUNNING.store(0, Relaxed);
        self.0.forget();
    }
}
