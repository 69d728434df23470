//! How a report grows with the number of ranks in a job.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::Bench;
use crate::job::Job;
use crate::series::{CPU, MEMORY, Outputs, Series, interleave};
use crate::table::Table;
use crate::variant::Variant;

const RANKS: [usize; 2] = [100, 1000];
/// Each function of the tree has one caller.
const ARCS: usize = 10_000;
const MOST_GROWTH: f64 = 12.0;
const MOST_MEGABYTES: f64 = 1000.0;

/// Labels, options, and whether the input is the saved sum and not the ranks' own files.
const READERS: [(&str, &[&str], bool); 4] = [
    ("report", &["report"], false),
    ("report --processes", &["report", "--processes"], false),
    ("export of the sum", &["export", "-o", "sum.pb"], false),
    ("report --processes on the sum", &["report", "--processes"], true),
];

pub fn run(bench: &mut Bench) -> Result<()> {
    let files = profile_ranks(bench)?;
    let command =
        |words: &[&str]| Ok::<_, anyhow::Error>(Job::new(bench.programs.command()?).args(words));
    let mut jobs = Vec::new();
    for ranks in RANKS {
        let on_files = |job: Job| files[..ranks].iter().fold(job, Job::arg);
        let sum = bench.programs.file(&format!("sum{ranks}.pb"));
        on_files(command(&["export", "-o"])?.arg(&sum)).run()?;
        jobs.extend(READERS.map(|(_, words, reads_sum)| {
            command(words).map(|job| if reads_sum { job.arg(&sum) } else { on_files(job) })
        }));
    }
    let costs = interleave("Reports on ranks", jobs, bench.runs(3), Outputs::Differ);
    let costs = costs.into_iter().collect::<Result<Vec<_>>>()?;
    let (few, many) = costs.split_at(READERS.len());

    let mut table =
        Table::new("", ["100 ranks (s)", "1,000 ranks (s)", "Growth", "Peak memory (MB)"]);
    for (((label, ..), few), many) in READERS.iter().zip(few).zip(many) {
        let ([small, large], memory) =
            ([few, many].map(|it| Series::of(it, CPU)), Series::of(many, MEMORY));
        let growth = large.least() / small.least();
        let times = [&small, &large].map(|series| series.in_units_of(1.0, 2));
        table.row(
            label,
            times.into_iter().chain([format!("{growth:.1}"), memory.in_units_of(1e6, 0)]),
        );
        bench.targets.at_most(
            format!("Growth over 10 times the ranks: {label}"),
            growth,
            MOST_GROWTH,
        );
        bench.targets.at_most(
            format!("MB on 1,000 ranks: {label}"),
            memory.most() / 1e6,
            MOST_MEGABYTES,
        );
    }
    table.print("CPU time on the profiles of ranks that have 10,000 arcs each");
    Ok(())
}

/// Runs a program once for each rank, and returns the files that the runtime wrote.
fn profile_ranks(bench: &Bench) -> Result<Vec<PathBuf>> {
    let programs = &bench.programs;
    let program = programs.tree(ARCS, Variant::Hz1000.build())?;
    let run = |rank: usize| {
        // Ranks differ in their counts, as real ones do.
        let job = Job::new(&program)
            .arg((100 + rank % 100).to_string())
            .env("PMI_RANK", rank.to_string());
        let outcome = Variant::Hz1000.apply(programs, job)?.run()?;
        let kept = programs.file(&format!("rank{rank}.pb"));
        let bytes = fs::copy(outcome.folder.path().join("rgmon.pb"), &kept)?;
        ensure!(bytes > 10 * ARCS as u64, "the profile of rank {rank} lacks its arcs");
        Ok(kept)
    };
    (0..RANKS[1]).map(run).collect()
}
