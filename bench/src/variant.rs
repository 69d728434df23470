//! The ways in which a workload is run: unprofiled, on rgmon, or under a peer.

use anyhow::Result;
use clap::ValueEnum;

use crate::job::Job;
use crate::programs::{Build, Programs};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Variant {
    Plain,
    Glibc,
    Empty,
    Preloaded,
    Linked,
    Patched,
    Functions,
    WithRoom,
    Paused,
    NoCounts,
    Merged,
    OnTick,
    Hz1,
    Hz1000,
    Other,
    OtherPatched,
    Perf,
    Gperftools,
    Uftrace,
    Callgrind,
}

impl Variant {
    pub fn label(self) -> &'static str {
        match self {
            Self::Plain => "Plain build",
            Self::Glibc => "glibc",
            Self::Empty => "Empty hook",
            Self::Preloaded => "rgmon, preloaded",
            Self::Linked => "rgmon, linked",
            Self::Patched => "rgmon, patched",
            Self::Functions => "rgmon, functions",
            Self::WithRoom => "rgmon, functions, with room",
            Self::Paused => "rgmon, patched and paused",
            Self::NoCounts => "rgmon, patched, no counts",
            Self::Merged => "rgmon, merged",
            Self::OnTick => "rgmon, on the tick alone",
            Self::Hz1 => "rgmon at 1 Hz",
            Self::Hz1000 => "rgmon at 1000 Hz",
            Self::Other => "other rgmon, preloaded",
            Self::OtherPatched => "other rgmon, patched",
            Self::Perf => "perf record",
            Self::Gperftools => "gperftools",
            Self::Uftrace => "uftrace record",
            Self::Callgrind => "callgrind",
        }
    }

    pub fn is_peer(self) -> bool {
        matches!(
            self,
            Self::Glibc | Self::Perf | Self::Gperftools | Self::Uftrace | Self::Callgrind
        )
    }

    pub fn build(self) -> Build {
        match self {
            Self::Plain | Self::Perf | Self::Gperftools | Self::Callgrind => Build::Plain,
            Self::Linked => Build::Linked,
            Self::WithRoom => Build::WithRoom,
            _ => Build::Instrumented,
        }
    }

    /// Turns a job that runs this variant's build into one that runs the variant.
    pub fn apply(self, programs: &Programs, job: Job) -> Result<Job> {
        let preloaded = |job| Self::Preloaded.apply(programs, job);
        let patched = |job| Self::Patched.apply(programs, job);
        Ok(match self {
            Self::Plain => job,
            Self::Glibc => job.writes("gmon.out"),
            Self::Empty => job.env("LD_PRELOAD", programs.empty_hook()),
            Self::Preloaded => job.env("LD_PRELOAD", programs.runtime()).writes("rgmon.pb"),
            Self::Linked => job.writes("rgmon.pb"),
            Self::Patched => preloaded(job)?.env("RGMON_PATCH", "1"),
            Self::Functions | Self::WithRoom => preloaded(job)?.env("RGMON_COUNT", "functions"),
            Self::Paused => patched(job)?.env("RGMON_PAUSED", "1"),
            Self::NoCounts => patched(job)?.env("RGMON_COUNT", "0"),
            Self::Merged => preloaded(job)?.env("RGMON_MERGE", "1"),
            Self::OnTick => preloaded(job)?.env("RGMON_CLOCK", "itimer"),
            Self::Hz1 => preloaded(job)?.env("RGMON_HZ", "1"),
            Self::Hz1000 => preloaded(job)?.env("RGMON_HZ", "1000"),
            Self::Other => job.env("LD_PRELOAD", programs.other_runtime()?).writes("rgmon.pb"),
            Self::OtherPatched => Self::Other.apply(programs, job)?.env("RGMON_PATCH", "1"),
            // Stacks at rgmon's default rate. A plain build has no frame pointers to follow.
            Self::Perf => job
                .under("perf record -q -F 100 --call-graph dwarf --no-buildid-cache --")
                .writes("perf.data"),
            Self::Gperftools => job
                .env("LD_PRELOAD", programs.gperftools()?)
                .env("CPUPROFILE", "cpu.prof")
                .writes("cpu.prof"),
            Self::Uftrace => {
                job.under("uftrace record --no-libcall --no-event").writes("uftrace.data")
            }
            Self::Callgrind => job
                .under("valgrind -q --tool=callgrind --callgrind-out-file=callgrind.out")
                .writes("callgrind.out"),
        })
    }
}
