//! The kernel's account of how a thread has spent its life.

use std::io;

use procfs::process::Stat;

use super::kernel::{self, ProcFile, Task};

/// The times are exact only while the thread is blocked: CPU time is updated at each tick, and time
/// on the run queue when the thread gets a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clocks {
    pub cpu_nanos: u64,
    /// `None` if the kernel keeps no scheduler statistics.
    pub queued_nanos: Option<u64>,
    /// How many times it has been given a CPU.
    pub turns: u64,
}

impl Clocks {
    pub const AT_BIRTH: Self = Self { cpu_nanos: 0, queued_nanos: Some(0), turns: 0 };

    /// The time in which the thread is known to have been running, or ready to.
    pub fn ready_nanos(self) -> u64 {
        self.cpu_nanos + self.queued_nanos.unwrap_or(0)
    }
}

pub struct ClockReader {
    task: Task,
    schedstat: ProcFile,
}

impl ClockReader {
    pub fn new(task: Task) -> Self {
        Self { task, schedstat: ProcFile::new(task.path("schedstat")) }
    }

    pub fn read(&mut self) -> io::Result<Clocks> {
        let clocks = self.schedstat.parse(parse_schedstat)?;
        // Either it has not run yet, or this kernel gives zeros for every thread.
        Ok(if clocks == Clocks::AT_BIRTH { self.read_coarsely().unwrap_or(clocks) } else { clocks })
    }

    fn read_coarsely(&self) -> Option<Clocks> {
        let (stat, (blocks, preemptions)) =
            (self.task.read::<Stat>("stat")?, self.task.switches()?);
        let cpu_nanos = (stat.utime + stat.stime) * kernel::tick_nanos();
        let turns = blocks + preemptions;
        (cpu_nanos > 0 || turns > 0).then_some(Clocks { cpu_nanos, queued_nanos: None, turns })
    }
}

fn parse_schedstat(text: &str) -> Option<Clocks> {
    let mut numbers = text.split_ascii_whitespace().map(|word| word.parse().ok());
    let mut next = || numbers.next()?;
    Some(Clocks { cpu_nanos: next()?, queued_nanos: Some(next()?), turns: next()? })
}
