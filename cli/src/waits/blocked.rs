//! Estimates for what share of a run all threads were blocked, in a run without `--wall`. That
//! tells a program that waits from one that a busy machine keeps from a CPU.
//!
//! At intervals, it reads how long each thread has been running or ready to run. That needs no
//! right to trace, and costs next to nothing.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::Rounds;
use super::clocks::ClockReader;
use super::family::{Family, Scope};
use super::kernel::{self, Task};
use crate::process_tree;

const GAP: Duration = Duration::from_millis(40);
/// The share of a core that the checks may take.
const BUDGET: f64 = 0.002;

pub struct BlockedTimer {
    checks: Arc<Mutex<Checks>>,
    _rounds: Option<Rounds>,
}

struct Checks {
    family: Family,
    threads: HashMap<i32, Seen>,
    last_check: Option<u64>,
    /// The time that the checks span, and the part of it in which a thread was ready to run.
    all_nanos: u64,
    ready_nanos: u64,
}

/// A thread at the last check.
struct Seen {
    ready_nanos: u64,
    /// It was new then, and ready to run.
    is_new_and_ready: bool,
}

impl BlockedTimer {
    pub fn start(scope: Scope) -> Self {
        let (family, threads) = (Family::new(scope), HashMap::default());
        let checks = Checks { family, threads, last_check: None, all_nanos: 0, ready_nanos: 0 };
        let checks = Arc::new(Mutex::new(checks));
        let shared = checks.clone();
        let round = move || {
            shared.lock().check();
            BUDGET
        };
        Self { checks, _rounds: Rounds::start(GAP, round) }
    }

    /// About what share of the time no thread was ready to run. `None` before the first check.
    pub fn finish(self) -> Option<f64> {
        let Checks { all_nanos, ready_nanos, .. } = *self.checks.lock();
        (all_nanos > 0).then(|| all_nanos.saturating_sub(ready_nanos) as f64 / all_nanos as f64)
    }
}

impl Checks {
    fn check(&mut self) {
        let now = kernel::now();
        // The first round comes at once, and would only slow the program's start.
        let Some(gap) = self.last_check.replace(now).map(|last| now - last) else { return };
        let mut earlier = std::mem::take(&mut self.threads);
        let mut longest_ready = 0;
        for &pid in self.family.search() {
            for task in process_tree::threads_of(pid).map(|tid| Task { pid, tid }) {
                let Ok(clocks) = ClockReader::new(task).read() else { continue };
                // With no scheduler statistics, a thread that is ready now stands for the whole gap.
                if clocks.queued_nanos.is_none() && task.state() == Some('R') {
                    longest_ready = longest_ready.max(gap);
                }
                let ready_nanos = clocks.ready_nanos();
                let before = earlier.remove(&task.tid).map(|seen| seen.ready_nanos);
                longest_ready = longest_ready.max(ready_nanos.saturating_sub(before.unwrap_or(0)));
                let is_new_and_ready = before.is_none() && task.state() == Some('R');
                self.threads.insert(task.tid, Seen { ready_nanos, is_new_and_ready });
            }
        }
        // A thread that was seen only once stands for all the short ones that were never seen.
        if earlier.values().any(|ended| ended.is_new_and_ready) {
            longest_ready = longest_ready.max(gap);
        }
        if !self.threads.is_empty() {
            self.all_nanos += gap;
            self.ready_nanos += longest_ready;
        }
    }
}
