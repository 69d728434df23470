//! The parts of the benchmark. Each prints its tables and files its verdicts.

mod counts;
mod distortion;
mod dump;
mod library_calls;
mod memory;
mod merging;
mod overhead;
mod page;
mod postgresql;
mod ranks;
mod redis;
mod report;
mod sampling;
mod shares;
mod startup;
mod throughput;
mod times;
mod waiting;

use anyhow::Result;
use clap::ValueEnum;

use crate::Bench;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Section {
    /// CPU time beside glibc and the empty hook, with all variants at once on one core
    Speed,
    /// Time, memory and file size beside those and the samplers, with the variants in turn
    Overhead,
    /// The same beside uftrace and callgrind, on smaller inputs
    Tracers,
    /// The throughput of PostgreSQL
    Postgresql,
    /// Its files and connections a second, with a process for each transaction
    Connections,
    /// The throughput of Redis
    Redis,
    /// What RGMON_MERGE adds to a worker's exit
    Merging,
    /// Peak memory with very many threads, arcs or regions
    Memory,
    /// How far the functions' shares of the time lie from those in a plain build
    Distortion,
    /// Which tools count calls exactly, and whether patching or counting in place changes any count
    Counts,
    /// What sampling stacks costs
    Sampling,
    /// How far the shares of periodic work lie from the truth, beside perf
    Shares,
    /// What start and exit add to a small program
    Startup,
    /// How long a dump stops a server
    Dump,
    /// What the samples' times add to a dump and to a file
    Times,
    /// rgmon report beside gprof
    Report,
    /// How soon the HTML page opens a very large profile, and answers a click
    Page,
    /// rgmon report on the files of 100 and of 1,000 ranks
    Ranks,
    /// What counting calls into libraries costs
    LibraryCalls,
    /// What --wall costs, and how close its times are
    Waiting,
}

impl Section {
    pub fn run(self, bench: &mut Bench) -> Result<()> {
        match self {
            Self::Speed => overhead::on_one_core(bench),
            Self::Overhead => overhead::beside_samplers(bench),
            Self::Tracers => overhead::beside_tracers(bench),
            Self::Postgresql => postgresql::run(bench)?,
            Self::Connections => postgresql::connections(bench)?,
            Self::Redis => redis::run(bench)?,
            Self::Merging => merging::run(bench)?,
            Self::Memory => memory::run(bench)?,
            Self::Distortion => distortion::run(bench)?,
            Self::Counts => counts::run(bench)?,
            Self::Sampling => sampling::run(bench)?,
            Self::Shares => shares::run(bench)?,
            Self::Startup => startup::run(bench)?,
            Self::Dump => dump::run(bench)?,
            Self::Times => times::run(bench)?,
            Self::Report => report::run(bench)?,
            Self::Page => page::run(bench)?,
            Self::Ranks => ranks::run(bench)?,
            Self::LibraryCalls => library_calls::run(bench)?,
            Self::Waiting => waiting::run(bench)?,
        }
        Ok(())
    }
}
