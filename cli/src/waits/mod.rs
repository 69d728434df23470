//! Records where threads wait, by watching them from outside. `docs/architecture.md` has the method.
//!
//! For a blocked thread, `/proc` gives the system call, its arguments, the stack pointer and the
//! program counter, and the stack can be copied. No thread is stopped, signalled or woken.
//!
//! `family` finds the threads, and `observer` looks at them in rounds. For one look, `kernel`
//! reads `/proc`, `unwind` walks the stack, `reason` names the wait and `ledger` weighs it. In the
//! end `record` makes a raw profile of it all.

mod births;
mod blocked;
mod clocks;
mod descriptors;
mod family;
mod kernel;
mod ledger;
mod missed;
mod observer;
mod reason;
mod record;
mod refusal;
mod restarted;
mod thread;
mod trail;
mod unwind;

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

use crate::binary::Symbolizer;
use crate::raw::RawProfile;
pub use blocked::BlockedTimer;
pub use family::Scope;
use observer::Observer;

/// Rounds are this far apart, unless that would cost more than the budget.
const SHORTEST_GAP: Duration = Duration::from_millis(1);

/// Watches processes from a thread of its own, until it is dropped.
pub struct Watcher {
    observer: Arc<Mutex<Observer>>,
    rounds: Option<Rounds>,
}

/// What a [`Watcher`] saw in some span of time.
pub struct Watched {
    /// Waiting with names, queued time, and CPU time without stacks. `None` if no process could be watched.
    pub profile: Option<RawProfile>,
    /// A sentence for each cause that kept processes from being watched, with the remedy.
    pub refusals: Vec<String>,
}

impl Watcher {
    /// The new thread inherits the caller's signal mask.
    pub fn start(scope: Scope) -> Self {
        crate::files::allow_many_descriptors();
        let mut observer = Observer::new(scope);
        // The first round is slow, as every process is new to it. Do it before a program starts.
        observer.look_at_all();
        let observer = Arc::new(Mutex::new(observer));
        let shared = observer.clone();
        let rounds = Rounds::start(SHORTEST_GAP, move || shared.lock().look_around());
        Self { observer, rounds }
    }

    /// Waits until some thread has been watched. If that is refused for all, says why.
    pub fn refusal_of_all(&self) -> Option<String> {
        loop {
            let mut observer = self.observer.lock();
            observer.look_at_all();
            if !observer.awaits_first_look() {
                return observer.refusal_of_all();
            }
            drop(observer);
            std::thread::sleep(5 * SHORTEST_GAP);
        }
    }

    /// Ends the rounds. What was seen up to now can still be taken.
    pub fn stop(&mut self) {
        if self.rounds.take().is_some() {
            self.observer.lock().look_at_all();
        }
    }

    /// What was seen since the start, or since the last call.
    pub fn take(&self, symbolizer: &mut Symbolizer) -> Watched {
        let mut observer = self.observer.lock();
        if self.rounds.is_some() {
            observer.look_at_all();
        }
        let (record, refusals) = observer.take();
        drop(observer);
        Watched { profile: record.map(|record| record.into_profile(symbolizer)), refusals }
    }
}

/// A thread that calls a function again and again, until this is dropped.
struct Rounds {
    stop: Option<mpsc::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Rounds {
    /// `round` returns its budget: the share of a core that the thread may use. The gaps between
    /// rounds grow to keep to that. They are random, so as not to fall in step with the program.
    fn start(
        shortest_gap: Duration,
        mut round: impl FnMut() -> f64 + Send + 'static,
    ) -> Option<Self> {
        let (stop, stopped) = mpsc::channel();
        let run = move || {
            // With the usual slack, our timer would often fire together with one of the program's.
            let _ = rustix::thread::set_current_timer_slack(std::num::NonZeroU64::new(1));
            kernel::ask_for_short_turns();
            let mut cost = Cost::default();
            loop {
                let budget = round();
                let gap = cost.of_a_round().div_f64(budget).max(shortest_gap);
                let gap = gap.mul_f64(0.5 + fastrand::f64());
                if stopped.recv_timeout(gap) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
        };
        let thread = std::thread::Builder::new().name("watcher".into()).spawn(run).ok()?;
        Some(Self { stop: Some(stop), thread: Some(thread) })
    }
}

impl Drop for Rounds {
    fn drop(&mut self) {
        drop(self.stop.take());
        if let Some(thread) = self.thread.take() {
            // A panic has been printed already, and what was seen before it is still good.
            let _ = thread.join();
        }
    }
}

/// A moving average of the CPU time that a round takes, waking up included.
#[derive(Default)]
struct Cost {
    used: Duration,
    average: Duration,
}

impl Cost {
    const ROUNDS_AVERAGED: u32 = 32;

    fn of_a_round(&mut self) -> Duration {
        let used = kernel::own_cpu_time();
        // Loading a library takes long once, and should not thin out the samples that follow.
        let most = 8 * self.average + Duration::from_micros(100);
        let latest = (used - std::mem::replace(&mut self.used, used)).min(most);
        self.average =
            (self.average * (Self::ROUNDS_AVERAGED - 1) + latest) / Self::ROUNDS_AVERAGED;
        self.average
    }
}
