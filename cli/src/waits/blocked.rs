//! Tells a program that waits from one that is kept from a CPU, in a run without `--wall`.
//!
//! A few times a second, it checks whether any thread is ready to run. That needs no right to
//! trace, and costs next to nothing.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Rounds;
use super::family::{self, Family, Scope};
use super::kernel::Task;

const GAP: Duration = Duration::from_millis(40);
/// The share of a core that the checks may take.
const BUDGET: f64 = 0.002;

#[derive(Default)]
struct Checks {
    all: u32,
    blocked: u32,
}

pub struct BlockedTimer {
    checks: Arc<Mutex<Checks>>,
    _rounds: Option<Rounds>,
}

impl BlockedTimer {
    pub fn start(scope: Scope) -> Self {
        let checks = Arc::<Mutex<Checks>>::default();
        let (shared, mut family, mut is_first) = (checks.clone(), Family::new(scope), true);
        let check = move || {
            // The first round comes at once, and would only slow the program's start.
            if !std::mem::take(&mut is_first) {
                let is_ready = |&pid: &i32| {
                    family::threads_of(pid).any(|tid| Task { pid, tid }.state() == Some('R'))
                };
                let is_blocked = !family.search().iter().any(is_ready);
                let mut checks = shared.lock();
                checks.all += 1;
                checks.blocked += u32::from(is_blocked);
            }
            BUDGET
        };
        Self { checks, _rounds: Rounds::start(GAP, check) }
    }

    /// The share of the time in which no thread was ready to run. `None` before the first check.
    pub fn finish(self) -> Option<f64> {
        let checks = self.checks.lock();
        (checks.all > 0).then(|| f64::from(checks.blocked) / f64::from(checks.all))
    }
}
