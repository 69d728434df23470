//! What a profile says about its run, and the `key=value` comments that carry it.

use anyhow::{Result, bail};
use rgmon_common::format::{VERSION, note};

/// Notes that only the command writes.
const PROCESSES: &str = "processes";
const RUN_CPU_NS: &str = "run_cpu_ns";
const ESTIMATED: &str = "estimated";
const NAMED: &str = "named";

/// Bounds the tables that are sized by the number of runs.
pub const MOST_RUNS: u32 = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunInfo {
    pub command: String,
    pub pid: Option<u32>,
    /// When profiling began, since the Unix epoch; 0 if unknown.
    pub start_nanos: u64,
    pub wall_nanos: u64,
    pub user_nanos: u64,
    pub system_nanos: u64,
    /// The CPU time between samples.
    pub period_nanos: u64,
    pub samples: u64,
    /// Whether an executable was built with `-pg`.
    pub instrumented: bool,
    pub counting: bool,
    pub paused: bool,
    pub resets: u64,
    pub region: Option<String>,
    pub lost_calls: u64,
    pub shortened_samples: u64,
    /// How many profiles were summed into this one.
    pub processes: u64,
    /// The kernel's CPU time for each run of `--repeat`; empty for a single run.
    pub run_cpu_nanos: Vec<u64>,
    /// From a `gmon.out`, which has no stacks: callers' shares and totals are estimates, and the
    /// wall, user and system times are unknown.
    pub estimated: bool,
    /// Whether the command has added the names that it could find.
    pub named: bool,
}

impl RunInfo {
    /// The kernel's figure for the time profiled.
    pub fn cpu_nanos(&self) -> u64 {
        self.user_nanos.saturating_add(self.system_nanos)
    }

    pub fn runs(&self) -> usize {
        self.run_cpu_nanos.len().max(1)
    }

    pub(super) fn from_notes(comments: &[&str]) -> Result<Self> {
        let text = |key: &str| {
            comments.iter().find_map(|comment| comment.strip_prefix(key)?.strip_prefix('='))
        };
        let number = |key: &str| text(key).and_then(|value| value.parse::<u64>().ok());
        match number(note::FORMAT) {
            Some(VERSION) => {}
            Some(other) => bail!("it has format {other}, and this rgmon reads format {VERSION}"),
            None => bail!("it is a pprof profile, but rgmon did not write it"),
        }
        let run_times = text(RUN_CPU_NS).unwrap_or_default().split(',').take(MOST_RUNS as usize);
        Ok(Self {
            command: text(note::COMMAND).unwrap_or_default().into(),
            pid: text(note::PID).and_then(|pid| pid.parse().ok()),
            user_nanos: number(note::USER_NS).unwrap_or(0),
            system_nanos: number(note::SYSTEM_NS).unwrap_or(0),
            samples: number(note::SAMPLES).unwrap_or(0),
            instrumented: number(note::INSTRUMENTED) == Some(1),
            counting: number(note::COUNTING) != Some(0),
            paused: number(note::PAUSED) == Some(1),
            resets: number(note::RESETS).unwrap_or(0),
            region: text(note::REGION).map(String::from),
            lost_calls: number(note::LOST_CALLS).unwrap_or(0),
            shortened_samples: number(note::SHORTENED_SAMPLES).unwrap_or(0),
            processes: number(PROCESSES).unwrap_or(1),
            run_cpu_nanos: run_times.filter_map(|nanos| nanos.parse().ok()).collect(),
            estimated: number(ESTIMATED) == Some(1),
            named: number(NAMED) == Some(1),
            ..Self::default()
        })
    }

    /// The profile's comments.
    pub fn notes(&self) -> Vec<String> {
        let always = [
            (note::FORMAT, VERSION),
            (note::USER_NS, self.user_nanos),
            (note::SYSTEM_NS, self.system_nanos),
            (note::SAMPLES, self.samples),
            (note::INSTRUMENTED, self.instrumented.into()),
            (note::COUNTING, self.counting.into()),
            (PROCESSES, self.processes),
        ];
        let unless_zero = [
            (note::PID, self.pid.unwrap_or(0).into()),
            (note::PAUSED, self.paused.into()),
            (note::RESETS, self.resets),
            (note::LOST_CALLS, self.lost_calls),
            (note::SHORTENED_SAMPLES, self.shortened_samples),
            (ESTIMATED, self.estimated.into()),
            (NAMED, self.named.into()),
        ];
        let numbers = always.into_iter().chain(unless_zero.into_iter().filter(|note| note.1 != 0));
        let mut notes = vec![format!("{}={}", note::COMMAND, self.command)];
        notes.extend(numbers.map(|(key, value)| format!("{key}={value}")));
        notes.extend(self.region.iter().map(|name| format!("{}={name}", note::REGION)));
        if !self.run_cpu_nanos.is_empty() {
            let times: Vec<String> = self.run_cpu_nanos.iter().map(u64::to_string).collect();
            notes.push(format!("{RUN_CPU_NS}={}", times.join(",")));
        }
        notes
    }

    /// The counters that add up across profiles and subtract across dumps.
    pub(super) fn combine_counters(&mut self, other: &Self, combine: fn(u64, u64) -> u64) {
        for (ours, theirs) in [
            (&mut self.user_nanos, other.user_nanos),
            (&mut self.system_nanos, other.system_nanos),
            (&mut self.samples, other.samples),
            (&mut self.lost_calls, other.lost_calls),
            (&mut self.shortened_samples, other.shortened_samples),
        ] {
            *ours = combine(*ours, theirs);
        }
    }
}
