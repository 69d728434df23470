//! The first lines of every report: what ran, and how long it took.

use crate::model::{Profile, RunInfo};
use crate::text::units::{self, counted, duration};

const LONGEST_COMMAND: usize = 200;

/// Two lines: what ran, and how long it took.
pub fn heading(profile: &Profile) -> [String; 2] {
    [subject(&profile.info), figures(profile)]
}

/// The first line: the command, and in brackets the facts that identify the run.
fn subject(info: &RunInfo) -> String {
    let mut command: String = info.command.chars().take(LONGEST_COMMAND).collect();
    if command.len() < info.command.len() {
        command.push('…');
    }
    let facts = info.facts();
    if facts.is_empty() { command } else { format!("{command}  ({})", facts.join(", ")) }
}

impl RunInfo {
    /// What tells this run from others of the same command.
    pub fn facts(&self) -> Vec<String> {
        let runs = self.runs() as u64;
        let facts = [
            self.region.as_ref().map(|name| format!("region {name}")),
            self.rank.map(|rank| format!("rank {rank}")),
            self.pid.map(|pid| format!("pid {pid}")),
            (runs > 1).then(|| format!("sum of {runs} runs")),
            (self.processes > runs).then(|| format!("{} processes", units::count(self.processes))),
            (self.start_nanos > 0).then(|| units::local_time(self.start_nanos)),
            self.timeline
                .filter(|it| it.lacks_older_times())
                .map(|it| format!("timeline from {} s", it.seconds(it.start))),
        ];
        facts.into_iter().flatten().collect()
    }
}

/// The second line: times, samples and calls, as far as the profile has them.
fn figures(profile: &Profile) -> String {
    let info = &profile.info;
    let time = |nanos: u64| duration(nanos as f64);
    let mut parts = if info.estimated {
        // A `gmon.out` has no wall, user or system time.
        vec![format!("{} sampled", time(profile.unfiltered_nanos))]
    } else if !info.has_cpu_time() {
        vec![format!("{} wall, CPU time not recorded", time(info.wall_nanos))]
    } else {
        let (user, system) = (time(info.user_nanos), time(info.system_nanos));
        let cpu = format!("{} CPU ({user} user, {system} system)", time(info.cpu_nanos()));
        vec![format!("{} wall", time(info.wall_nanos)), cpu]
    };
    // With `--wall`: the time that threads were blocked, and the time that they were ready to run
    // but had no CPU.
    if info.watched {
        parts.push(format!("{} waiting", time(profile.wait_nanos)));
        parts.push(format!("{} queued", time(profile.queued_nanos)));
    }
    parts.push(counted(info.samples, "sample", "samples"));
    parts.extend(profile.calls().map(|calls| counted(calls, "call", "calls")));
    // A smaller share would be rounded to nothing.
    if info.samples > 0 && profile.profiler_nanos > 0 && profile.profiler_share() >= 0.0005 {
        parts.push(format!("{} of CPU in the profiler", units::percent(profile.profiler_share())));
    }
    parts.join(", ")
}
