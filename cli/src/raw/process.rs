//! The processes whose calls and time a profile holds.

use std::borrow::Cow;

use super::RunInfo;

/// In files that do not mark an `exec`: how soon after one profile ends the next must begin for
/// both to be taken for one process.
const LONGEST_EXEC_NANOS: u64 = 1_000_000_000;

/// What tells a process from all others, and its place in a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub parent: Option<u32>,
    pub rank: Option<u32>,
    pub host: Option<String>,
    /// When its profiling started, since the Unix epoch; 0 if unknown.
    pub started_nanos: u64,
    /// The kernel's figure. `None` if only its waits were seen.
    pub cpu_nanos: Option<u64>,
    /// After an `exec`, the last one.
    pub command: String,
    /// The files that it was summed from. Empty if a sum does not say, as one by `RGMON_MERGE`.
    pub parts: Vec<Part>,
}

/// The stretch of a process's life that one of its files covers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Part {
    /// When profiling started in this program. That is later than the process's after an `exec`.
    pub started_nanos: u64,
    pub resets: u64,
    /// How much wall time had been profiled since the last reset when the stretch began. Only a
    /// window, as from `dump --seconds`, has more than 0.
    pub skipped_nanos: u64,
    /// When the stretch began, since the Unix epoch.
    pub start_nanos: u64,
    pub wall_nanos: u64,
    pub system_nanos: u64,
    pub samples: u64,
    /// Which of `rgmon run --repeat`'s runs, from 0.
    pub run: u32,
    pub ends_in_exec: bool,
    pub region: Option<String>,
}

/// The name of a command's program, without a folder. A server that rewrites its command line mostly
/// keeps that name in front, with a colon.
pub fn program_of(command: &str) -> &str {
    let word = command.split(' ').next().unwrap_or_default();
    word.rsplit('/').next().unwrap_or_default().trim_end_matches(':')
}

impl Part {
    /// Whether two parts with one host and PID hold some of the same calls and samples. Two
    /// different regions are taken not to.
    pub fn overlaps(&self, other: &Self) -> bool {
        let end = |part: &Self| part.skipped_nanos.saturating_add(part.wall_nanos);
        (self.started_nanos, self.resets) == (other.started_nanos, other.resets)
            && (self.region == other.region || self.region.is_none() || other.region.is_none())
            && (self.skipped_nanos == other.skipped_nanos
                || self.skipped_nanos < end(other) && other.skipped_nanos < end(self))
    }

    pub fn end_nanos(&self) -> u64 {
        self.start_nanos.saturating_add(self.wall_nanos)
    }
}

impl Process {
    /// Whether profiling started at this moment in the process, or in a program that it went on to.
    pub fn started_at(&self, nanos: u64) -> bool {
        self.started_nanos == nanos || self.parts.iter().any(|part| part.started_nanos == nanos)
    }

    /// Whether `later`, which did not start before this, is more of the same process.
    pub(super) fn goes_on_as(&self, later: &Self) -> bool {
        if (self.pid, &self.host) != (later.pid, &later.host) {
            return false;
        }
        let last = self.parts.iter().max_by_key(|part| (part.started_nanos, part.ends_in_exec));
        let follows = |(last, next): (&Part, &Part)| match self.host {
            // A program that is not profiled may run in between, and may be the process's last.
            Some(_) => {
                let is_soon =
                    next.start_nanos.saturating_sub(last.end_nanos()) < LONGEST_EXEC_NANOS;
                last.ends_in_exec && (is_soon || self.parent == later.parent)
            }
            // A file with no host is of the first release. It has no mark of an `exec`, and its
            // start is that of the last reset.
            None => (next.start_nanos.checked_sub(last.end_nanos()))
                .is_some_and(|gap| gap < LONGEST_EXEC_NANOS || next.resets > last.resets),
        };
        self.started_at(later.started_nanos) || last.zip(later.parts.first()).is_some_and(follows)
    }

    /// Adds more of the same process.
    pub(super) fn join(&mut self, later: Self) {
        if !self.parts.iter().any(|part| part.started_nanos > later.started_nanos) {
            self.command = later.command;
        }
        self.parent = self.parent.or(later.parent);
        self.rank = self.rank.or(later.rank);
        self.cpu_nanos =
            self.cpu_nanos.into_iter().chain(later.cpu_nanos).reduce(u64::saturating_add);
        self.parts.extend(later.parts);
    }
}

impl RunInfo {
    /// The processes that are kept apart: those of a sum, or the one that wrote the file.
    pub fn process_list(&self) -> Cow<'_, [Process]> {
        let Some(pid) = self.pid.filter(|_| self.members.is_empty() && self.processes <= 1) else {
            return Cow::Borrowed(&self.members);
        };
        let started_nanos = self.started_nanos.unwrap_or(self.start_nanos);
        let part = Part {
            started_nanos,
            resets: self.resets,
            skipped_nanos: self.skipped_nanos,
            start_nanos: self.start_nanos,
            wall_nanos: self.wall_nanos,
            system_nanos: self.system_nanos,
            samples: self.samples,
            run: 0,
            ends_in_exec: self.ends_in_exec,
            region: self.region.clone(),
        };
        Cow::Owned(vec![Process {
            pid,
            parent: self.parent,
            rank: self.rank,
            host: self.host.clone(),
            started_nanos,
            cpu_nanos: self.has_cpu_time().then(|| self.cpu_nanos()),
            command: self.command.clone(),
            parts: vec![part],
        }])
    }

    /// How many processes are summed with nothing to tell them apart.
    pub fn pooled(&self) -> u64 {
        self.processes.saturating_sub(self.process_list().len() as u64)
    }

    /// The index of the process that has the samples which name none. That is 0 if there is only
    /// one process. Otherwise they are the pool's.
    pub fn sole_process(&self) -> Option<u32> {
        (self.processes <= 1 && self.process_list().len() == 1).then_some(0)
    }

    /// Makes `members` the processes that are kept apart, beside a pool of this many.
    pub(super) fn set_members(&mut self, members: Vec<Process>, pooled: u64) {
        fn common<T: PartialEq>(mut values: impl Iterator<Item = Option<T>>) -> Option<T> {
            let first = values.next()?;
            values.all(|value| value == first).then_some(first)?
        }
        self.processes = pooled.saturating_add(members.len() as u64);
        let sole = members.first().filter(|_| self.processes == 1);
        self.parent = sole.and_then(|it| it.parent);
        self.started_nanos = sole.map(|it| it.started_nanos);
        self.rank = common(members.iter().map(|it| it.rank));
        self.host = common(members.iter().map(|it| it.host.clone()));
        // The members' parts have these.
        (self.skipped_nanos, self.ends_in_exec) = (0, false);
        self.members = members;
    }
}
