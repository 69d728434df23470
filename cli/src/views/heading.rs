//! What a report says about the run as a whole.

use rgmon_common::format::mark;

use crate::model::{Function, Profile, RunInfo};
use crate::text::units::{self, counted, duration};

/// Below this, a share of 10% is uncertain by about a third of itself.
const FEW_SAMPLES: u64 = 100;
const LONGEST_COMMAND: usize = 200;
/// Start-up alone can make a shorter run look idle.
const NOTICEABLE_NANOS: u64 = 100_000_000;
const NOTICEABLE_SHARE: f64 = 0.1;

/// Two lines: what ran, and how long it took.
pub fn heading(profile: &Profile) -> [String; 2] {
    [subject(&profile.info), figures(profile)]
}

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
            self.pid.map(|pid| format!("pid {pid}")),
            (runs > 1).then(|| format!("sum of {runs} runs")),
            (self.processes > runs).then(|| format!("{} processes", units::count(self.processes))),
            (self.start_nanos > 0).then(|| units::local_time(self.start_nanos)),
        ];
        facts.into_iter().flatten().collect()
    }
}

fn figures(profile: &Profile) -> String {
    let info = &profile.info;
    let time = |nanos: u64| duration(nanos as f64);
    let mut parts = if info.estimated {
        vec![format!("{} sampled", time(profile.unfiltered_nanos))]
    } else {
        let (user, system) = (time(info.user_nanos), time(info.system_nanos));
        let cpu = format!("{} CPU ({user} user, {system} system)", time(info.cpu_nanos()));
        vec![format!("{} wall", time(info.wall_nanos)), cpu]
    };
    parts.push(counted(info.samples, "sample", "samples"));
    parts.extend(profile.calls().map(|calls| counted(calls, "call", "calls")));
    parts.join(", ")
}

/// Sentences on what could mislead a reader of this profile.
pub fn caveats(profile: &Profile) -> Vec<String> {
    let info = &profile.info;
    let time = |nanos: u64| duration(nanos as f64);
    let kept = profile.sampled_nanos as f64 / profile.unfiltered_nanos.max(1) as f64;
    let samples = (info.samples as f64 * kept).round() as u64;
    let mut caveats = Vec::new();
    if !profile.calls_match_time {
        caveats.push(format!(
            "The filter kept {} of {} ({}). Calls are still those of the whole run.",
            time(profile.sampled_nanos),
            time(profile.unfiltered_nanos),
            units::percent(kept),
        ));
    }
    if profile.sampled_nanos == 0 {
        caveats.push("Too few samples: none was taken, so there are no times.".into());
    } else if samples < FEW_SAMPLES {
        caveats.push(format!(
            "Too few samples ({samples}) for the shares to be more than rough. Profile more \
             work: a larger input, a longer time, or `rgmon run --repeat N`."
        ));
    }
    if !info.estimated && info.wall_nanos > NOTICEABLE_NANOS {
        let busy = info.cpu_nanos() as f64 / info.wall_nanos as f64;
        if busy < 0.5 {
            caveats.push(format!(
                "The program mostly waited: it was on a CPU for {} of the time. Waiting for \
                 input, locks, sleeps or a free CPU is not in this profile.",
                units::percent(busy)
            ));
        }
    }
    if info.cpu_nanos() > 5 * NOTICEABLE_NANOS && profile.unfiltered_nanos < info.cpu_nanos() / 2 {
        caveats.push(format!(
            "Samples account for only {} of {} of CPU time.",
            time(profile.unfiltered_nanos),
            time(info.cpu_nanos())
        ));
    }
    let is_nameless = |function: &&Function| {
        let module = &profile.modules[function.module];
        module.path.has_root() && function.name == format!("[{}]", module.name)
    };
    let is_large = |function: &&Function| profile.share(function.self_nanos) >= NOTICEABLE_SHARE;
    for function in profile.functions.iter().take_while(is_large).filter(is_nameless) {
        caveats.push(format!(
            "{} is code without symbols. For names, install its debug package or give an \
             unstripped copy to `--exe`.",
            function.name
        ));
    }
    let profiler = profile.functions.iter().find(|function| function.name == mark::PROFILER);
    if let Some(share) = profiler.map(|function| profile.share(function.self_nanos))
        && share >= NOTICEABLE_SHARE
        && samples >= FEW_SAMPLES
        && profile.calls().is_some()
    {
        caveats.push(format!(
            "{} is the cost of counting calls, and it swells the totals of small functions. \
             `rgmon run --no-counts` gives times without it.",
            mark::PROFILER
        ));
    }
    if info.estimated {
        caveats.push(
            "A gmon.out has no stacks and no time in libraries. Times marked ~ are estimates \
             that take all calls of a function to cost the same."
                .into(),
        );
    }
    if info.paused {
        caveats.push("Profiling was paused when this profile was written.".into());
    }
    if info.lost_calls > 0 {
        let calls = counted(info.lost_calls, "call", "calls");
        caveats.push(format!("{calls} could not be counted, for want of memory."));
    }
    if info.shortened_samples > 0 {
        let samples = counted(info.shortened_samples, "sample", "samples");
        caveats.push(format!("The stack store was full, so {samples} lack outer frames."));
    }
    caveats
}
