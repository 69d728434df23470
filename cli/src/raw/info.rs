//! What a profile says about its run as a whole.

use super::{Process, Timeline};

/// Bounds the tables that are sized by the number of runs.
pub const MOST_RUNS: u32 = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunInfo {
    pub command: String,
    pub pid: Option<u32>,
    pub parent: Option<u32>,
    /// A sum has these two if all its processes agree on them.
    pub rank: Option<u32>,
    pub host: Option<String>,
    /// When the process's profiling started. Unlike `start_nanos`, a reset does not change it.
    pub started_nanos: Option<u64>,
    /// See [`super::Part`] for these two.
    pub skipped_nanos: u64,
    pub ends_in_exec: bool,
    /// The process was going on when it wrote this, as at a dump. A sum does not say.
    pub is_running: bool,
    /// How the program ended, where that is known: by an exit, or by a signal such as `SIGKILL`.
    pub exit_status: Option<u8>,
    pub signal: Option<String>,
    /// The PIDs of the processes that ended without a last profile, so that an earlier one stands in.
    pub cut_short: Vec<u32>,
    /// The PIDs of the processes that a fault or an `abort` ended.
    pub crashed: Vec<u32>,
    /// The PIDs of forked processes that could not leave their last profile. Their family reports them.
    pub missing: Vec<u32>,
    /// When profiling began, since the Unix epoch; 0 if unknown.
    pub start_nanos: u64,
    pub wall_nanos: u64,
    /// `None` if the stacks have no times.
    pub timeline: Option<Timeline>,
    pub user_nanos: u64,
    pub system_nanos: u64,
    /// The CPU time between samples.
    pub period_nanos: u64,
    pub samples: u64,
    /// Whether an executable was built with `-pg`.
    pub instrumented: bool,
    pub counting: bool,
    /// Some process ran under `RGMON_COUNT=functions`, so the arcs only add up to each function's calls.
    pub functions_only: bool,
    pub paused: bool,
    pub resets: u64,
    pub region: Option<String>,
    pub lost_calls: u64,
    pub shortened_samples: u64,
    /// How many processes were summed into this profile.
    pub processes: u64,
    /// Those that a sum keeps apart. The rest are its *pool*. See [`Self::process_list`].
    pub members: Vec<Process>,
    /// The ids of the runtime's sums that the pool came from.
    pub merge_ids: Vec<u64>,
    /// The kernel's CPU time for each run of `--repeat`; empty for a single run.
    pub run_cpu_nanos: Vec<u64>,
    /// From a `gmon.out`, which has no stacks: callers' shares and totals are estimates, and the
    /// wall, user and system times are unknown.
    pub estimated: bool,
    /// Whether the command has added the names that it could find.
    pub named: bool,
    /// Another tool wrote it. It has no call counts, and its modules may lack their build ids.
    pub foreign: bool,
    /// Whether waiting was recorded too, with `--wall`.
    pub watched: bool,
    /// If calls into libraries were counted: `1`, or the list of names that was asked for.
    pub lib_calls: Option<String>,
    /// How many times a thread was seen waiting.
    pub wait_samples: u64,
    /// Without `--wall`: about how long all threads were blocked at once. Only `rgmon run` knows.
    pub blocked_nanos: Option<u64>,
}

impl RunInfo {
    /// The kernel's figure for the time profiled.
    pub fn cpu_nanos(&self) -> u64 {
        self.user_nanos.saturating_add(self.system_nanos)
    }

    /// Whether the kernel's CPU times are known. A `gmon.out` lacks them, and so do the waits that
    /// version 0.2.0 saw in a process without rgmon.
    pub fn has_cpu_time(&self) -> bool {
        let is_known =
            !self.has_only_waits() || self.members.iter().any(|it| it.cpu_nanos.is_some());
        !self.estimated && is_known
    }

    /// Whether its only stacks are those of waits, as no process gave a profile of its own.
    pub fn has_only_waits(&self) -> bool {
        self.watched && self.period_nanos == 0 && !self.estimated
    }

    /// CPU time over wall time, which is above 1 when threads ran at once. `None` if unknown.
    pub fn busy_share(&self) -> Option<f64> {
        (self.has_cpu_time() && self.wall_nanos > 0)
            .then(|| self.cpu_nanos() as f64 / self.wall_nanos as f64)
    }

    pub fn runs(&self) -> usize {
        self.run_cpu_nanos.len().max(1)
    }

    /// The index of a sample's run, kept within the runs that there are.
    pub fn run_index(&self, run: u32) -> usize {
        (run as usize).min(self.runs() - 1)
    }

    /// The counters that add up across profiles and subtract across dumps.
    pub(super) fn combine_counters(&mut self, other: &Self, combine: fn(u64, u64) -> u64) {
        for (ours, theirs) in [
            (&mut self.user_nanos, other.user_nanos),
            (&mut self.system_nanos, other.system_nanos),
            (&mut self.samples, other.samples),
            (&mut self.wait_samples, other.wait_samples),
            (&mut self.lost_calls, other.lost_calls),
            (&mut self.shortened_samples, other.shortened_samples),
        ] {
            *ours = combine(*ours, theirs);
        }
    }
}
