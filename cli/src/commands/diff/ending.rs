//! How the two runs ended. One that was cut short did less work, which is not being faster.

use std::fmt;

use crate::model::RunInfo;

/// The signals by which people and service managers stop a program that would run on.
const REQUESTS_TO_STOP: [&str; 3] = ["SIGINT", "SIGTERM", "SIGHUP"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending<'a> {
    /// As in a dump, or a profile from another tool or an earlier version.
    Unknown,
    Success,
    Failure(u8),
    Stopped(&'a str),
    Killed(&'a str),
}

pub struct Endings {
    pub is_worse: bool,
    /// A clause that says how they differ, if they do.
    pub difference: Option<String>,
}

impl Endings {
    pub fn of(old_run: &RunInfo, new_run: &RunInfo) -> Self {
        let (old, new) = (Ending::of(old_run), Ending::of(new_run));
        let is_worse = new.is_worse_than(old);
        if let Some(difference) = worse_process(old_run, new_run).filter(|_| !is_worse) {
            return Self { is_worse: true, difference: Some(difference) };
        }
        let difference = match (old, new) {
            _ if old == new => None,
            (Ending::Unknown, Ending::Success) | (Ending::Success, Ending::Unknown) => None,
            (Ending::Unknown, _) => Some(format!("the new run {new}")),
            _ => Some(format!("the new run {new}, and the old one {old}")),
        };
        Self { is_worse, difference }
    }
}

/// A clause on a process of the new run that ended as none of the old one did.
fn worse_process(old: &RunInfo, new: &RunInfo) -> Option<String> {
    let first_new = |old: &[u32], new: &[u32]| new.first().copied().filter(|_| old.is_empty());
    let describe = |pid, what| format!("process {pid} of the new run {what}");
    // Only `rgmon run` knows which were cut short.
    let cut_short = first_new(&old.cut_short, &new.cut_short);
    let cut_short = cut_short.filter(|_| Ending::of(old) != Ending::Unknown);
    let crashed = first_new(&old.crashed, &new.crashed).filter(|_| old.signal.is_none());
    (crashed.map(|pid| describe(pid, "crashed, and none of the old one did")))
        .or(cut_short.map(|pid| describe(pid, "was cut short, and none of the old one was")))
}

impl<'a> Ending<'a> {
    fn of(run: &'a RunInfo) -> Self {
        match (run.signal.as_deref(), run.exit_status) {
            (Some(signal), _) if REQUESTS_TO_STOP.contains(&signal) => Self::Stopped(signal),
            (Some(signal), _) => Self::Killed(signal),
            (None, Some(0)) => Self::Success,
            (None, Some(status)) => Self::Failure(status),
            (None, None) => Self::Unknown,
        }
    }

    /// Some programs always fail, or are always stopped, so only a new way of failing counts.
    fn is_worse_than(self, old: Self) -> bool {
        match (old, self) {
            (_, Self::Unknown | Self::Success) => false,
            (Self::Stopped(_), Self::Stopped(_)) => false,
            (Self::Killed(_) | Self::Unknown, Self::Failure(_) | Self::Stopped(_)) => false,
            _ => old != self,
        }
    }
}

impl fmt::Display for Ending<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown => write!(out, "does not say how it ended"),
            Self::Success => write!(out, "exited with status 0"),
            Self::Failure(status) => write!(out, "exited with status {status}"),
            Self::Stopped(signal) | Self::Killed(signal) => write!(out, "was ended by {signal}"),
        }
    }
}
