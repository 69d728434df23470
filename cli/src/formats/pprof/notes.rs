//! The `key=value` comments of an `rgmon.pb`, which describe the run as a whole.

use anyhow::{Result, bail};
use rgmon_common::format::{VERSION, note};

use super::{processes, times};
use crate::raw::{MOST_RUNS, RunInfo};

/// Notes that only the command writes.
const RUN_CPU_NS: &str = "run_cpu_ns";
const ESTIMATED: &str = "estimated";
const NAMED: &str = "named";
const FOREIGN: &str = "foreign";
const WAIT_SAMPLES: &str = "wait_samples";
const BLOCKED_NS: &str = "blocked_ns";
const SKIPPED_NS: &str = "skipped_ns";
const EXIT_STATUS: &str = "exit_status";
const SIGNAL: &str = "signal";
const CUT_SHORT: &str = "cut_short";

impl RunInfo {
    pub(super) fn from_notes(comments: &[&str]) -> Result<Self> {
        let text = |key: &str| values(comments, key).next();
        let number = |key: &str| text(key).and_then(|value| value.parse::<u64>().ok());
        match number(note::FORMAT) {
            Some(VERSION) => {}
            Some(other) => bail!("it has format {other}, and this rgmon reads format {VERSION}"),
            None => bail!("it is a pprof profile, but rgmon did not write it"),
        }
        let run_times = text(RUN_CPU_NS).unwrap_or_default().split(',').take(MOST_RUNS as usize);
        let id = |key: &str| text(key).and_then(|value| value.parse::<u32>().ok());
        let list = |key: &str| text(key).unwrap_or_default().split(',');
        let pids = |key: &str| {
            let pids = values(comments, key).flat_map(|list| list.split(','));
            pids.filter_map(|pid| pid.parse().ok()).collect()
        };
        let members = processes::from_notes(comments);
        Ok(Self {
            command: text(note::COMMAND).unwrap_or_default().into(),
            pid: id(note::PID),
            parent: id(note::PARENT),
            rank: id(note::RANK),
            host: text(note::HOST).map(String::from),
            started_nanos: number(note::STARTED_NS),
            skipped_nanos: number(SKIPPED_NS).unwrap_or(0),
            ends_in_exec: number(note::EXEC) == Some(1),
            is_running: number(note::RUNNING) == Some(1),
            exit_status: text(EXIT_STATUS).and_then(|status| status.parse().ok()),
            signal: text(SIGNAL).map(String::from),
            cut_short: pids(CUT_SHORT),
            crashed: pids(note::CRASHED),
            missing: pids(note::MISSING),
            timeline: times::timeline_from_notes(text),
            user_nanos: number(note::USER_NS).unwrap_or(0),
            system_nanos: number(note::SYSTEM_NS).unwrap_or(0),
            samples: number(note::SAMPLES).unwrap_or(0),
            instrumented: number(note::INSTRUMENTED) == Some(1),
            counting: number(note::COUNTING) != Some(0),
            functions_only: number(note::FUNCTIONS_ONLY) == Some(1),
            paused: number(note::PAUSED) == Some(1),
            resets: number(note::RESETS).unwrap_or(0),
            region: text(note::REGION).map(String::from),
            lost_calls: number(note::LOST_CALLS).unwrap_or(0),
            shortened_samples: number(note::SHORTENED_SAMPLES).unwrap_or(0),
            processes: number(note::PROCESSES).unwrap_or(1).max(members.len() as u64),
            members,
            run_cpu_nanos: run_times.filter_map(|nanos| nanos.parse().ok()).collect(),
            merge_ids: list(note::MERGE_ID).filter_map(|id| id.parse().ok()).collect(),
            estimated: number(ESTIMATED) == Some(1),
            named: number(NAMED) == Some(1),
            foreign: number(FOREIGN) == Some(1),
            lib_calls: text(note::LIB_CALLS).map(String::from),
            wait_samples: number(WAIT_SAMPLES).unwrap_or(0),
            blocked_nanos: number(BLOCKED_NS),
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
            (note::PROCESSES, self.processes),
        ];
        let unless_zero = [
            (note::PID, self.pid.unwrap_or(0).into()),
            (note::FUNCTIONS_ONLY, self.functions_only.into()),
            (note::PAUSED, self.paused.into()),
            (note::RESETS, self.resets),
            (note::LOST_CALLS, self.lost_calls),
            (note::SHORTENED_SAMPLES, self.shortened_samples),
            (SKIPPED_NS, self.skipped_nanos),
            (note::EXEC, self.ends_in_exec.into()),
            (WAIT_SAMPLES, self.wait_samples),
            (ESTIMATED, self.estimated.into()),
            (NAMED, self.named.into()),
            (FOREIGN, self.foreign.into()),
        ];
        let if_known = [
            (note::PARENT, self.parent.map(u64::from)),
            (note::RANK, self.rank.map(u64::from)),
            (note::STARTED_NS, self.started_nanos),
            (BLOCKED_NS, self.blocked_nanos),
            (EXIT_STATUS, self.exit_status.map(u64::from)),
        ];
        let numbers = (always.into_iter())
            .chain(unless_zero.into_iter().filter(|note| note.1 != 0))
            .chain(if_known.into_iter().filter_map(|(key, value)| Some((key, value?))));
        let mut notes = vec![format!("{}={}", note::COMMAND, self.command)];
        notes.extend(numbers.map(|(key, value)| format!("{key}={value}")));
        notes.extend(self.region.iter().map(|name| format!("{}={name}", note::REGION)));
        notes.extend(self.lib_calls.iter().map(|list| format!("{}={list}", note::LIB_CALLS)));
        notes.extend(self.host.iter().map(|name| format!("{}={name}", note::HOST)));
        notes.extend(self.signal.iter().map(|name| format!("{SIGNAL}={name}")));
        notes.extend(list_note(CUT_SHORT, &self.cut_short));
        notes.extend(list_note(note::CRASHED, &self.crashed));
        notes.extend(list_note(note::MISSING, &self.missing));
        notes.extend(list_note(RUN_CPU_NS, &self.run_cpu_nanos));
        notes.extend(list_note(note::MERGE_ID, &self.merge_ids));
        notes.extend(self.timeline.into_iter().flat_map(times::notes));
        notes.extend(processes::notes(&self.members));
        notes
    }
}

fn values<'a>(comments: &[&'a str], key: &str) -> impl Iterator<Item = &'a str> {
    comments.iter().filter_map(move |comment| comment.strip_prefix(key)?.strip_prefix('='))
}

/// `None` if the list is empty.
fn list_note(key: &str, list: &[impl ToString]) -> Option<String> {
    let items: Vec<String> = list.iter().map(ToString::to_string).collect();
    (!items.is_empty()).then(|| format!("{key}={}", items.join(",")))
}
