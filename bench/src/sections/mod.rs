//! The parts of the benchmark. Each prints its tables and files its verdicts.

mod counts;
mod dump;
mod overhead;
mod report;
mod sampling;
mod startup;

use anyhow::Result;
use clap::ValueEnum;

use crate::Bench;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Section {
    /// Time, memory and file size beside glibc, the empty hook and the samplers
    Overhead,
    /// The same beside uftrace and callgrind, on smaller inputs
    Tracers,
    /// Which tools count calls exactly
    Counts,
    /// What sampling stacks costs
    Sampling,
    /// What start and exit add to a small program
    Startup,
    /// How long a dump stops a server
    Dump,
    /// rgmon report beside gprof
    Report,
}

impl Section {
    pub fn run(self, bench: &mut Bench) -> Result<()> {
        match self {
            Self::Overhead => overhead::beside_samplers(bench),
            Self::Tracers => overhead::beside_tracers(bench),
            Self::Counts => counts::run(bench),
            Self::Sampling => sampling::run(bench)?,
            Self::Startup => startup::run(bench)?,
            Self::Dump => dump::run(bench)?,
            Self::Report => report::run(bench)?,
        }
        Ok(())
    }
}
