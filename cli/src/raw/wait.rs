//! What a thread was doing when its stack was sampled: running, waiting, or queued for a CPU.

use std::fmt;

use rgmon_common::format::mark;

use super::{Location, RawProfile, SourceFrame, Stack, Text, ThreadLabel, Times};

/// The only frame of CPU time that was seen from outside, in a process that gave no profile.
pub const NOT_SAMPLED: &str = "[not sampled]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum State {
    /// On a CPU.
    #[default]
    Running,
    /// Blocked in the kernel.
    Waiting(Wait),
    /// Ready to run, but without a CPU. Such time has a thread, but no real stack.
    Queued,
}

/// Why a thread was blocked.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Wait {
    pub kind: WaitKind,
    /// What it waited for, such as a file, a socket or another thread. Empty if unknown.
    pub target: Text,
}

/// `docs/waiting.md` lists the system calls of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum WaitKind {
    Lock,
    Condition,
    Sleep,
    Read,
    Write,
    Poll,
    Disk,
    Child,
    Thread,
    Fault,
    Other,
}

/// Each kind with its name in files and reports, in the order of the enum.
const KINDS: [(WaitKind, &str); 11] = [
    (WaitKind::Lock, "lock"),
    (WaitKind::Condition, "condition"),
    (WaitKind::Sleep, "sleep"),
    (WaitKind::Read, "read"),
    (WaitKind::Write, "write"),
    (WaitKind::Poll, "poll"),
    (WaitKind::Disk, "disk"),
    (WaitKind::Child, "child"),
    (WaitKind::Thread, "thread"),
    (WaitKind::Fault, "fault"),
    (WaitKind::Other, "other"),
];

impl WaitKind {
    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// A name that only a later version knows gives `Other`.
    pub fn from_name(name: &str) -> Self {
        KINDS.iter().find(|known| known.1 == name).map_or(Self::Other, |known| known.0)
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &*self.target {
            "" => out.write_str(self.kind.name()),
            target => write!(out, "{}: {target}", self.kind.name()),
        }
    }
}

impl RawProfile {
    /// Records how long each of these threads was ready to run without having a CPU.
    pub fn add_queued_time(
        &mut self,
        threads: impl IntoIterator<Item = (ThreadLabel, u64, Times)>,
    ) {
        self.add_time_without_stacks(mark::RUN_QUEUE, &State::Queued, threads);
    }

    /// Records time of which only the thread is known, under a mark with this name.
    pub fn add_time_without_stacks(
        &mut self,
        name: &'static str,
        state: &State,
        threads: impl IntoIterator<Item = (ThreadLabel, u64, Times)>,
    ) {
        let mut mark = None;
        for (thread, nanos, times) in threads.into_iter().filter(|(_, nanos, _)| *nanos > 0) {
            let mark = *mark.get_or_insert_with(|| {
                let frames = vec![SourceFrame::without_source(name)];
                self.locations.push(Location { frames, ..Location::default() });
                self.locations.len() - 1
            });
            let (frames, state) = (vec![mark], state.clone());
            self.stacks.push(Stack { frames, thread, nanos, times, state, ..Stack::default() });
        }
    }
}
