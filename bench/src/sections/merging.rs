//! What `RGMON_MERGE` adds to a forked worker's exit.

use anyhow::Result;

use crate::Bench;
use crate::job::Job;
use crate::programs::Build;
use crate::series::Series;
use crate::table::Table;
use crate::variant::Variant::{Merged, Preloaded};

/// The arcs of each worker, and how many workers there are.
const SIZES: [(u32, u32); 4] = [(10, 300), (1000, 300), (10_000, 100), (100_000, 20)];

pub fn run(bench: &mut Bench) -> Result<()> {
    let program = bench.programs.own("workers", Build::Instrumented)?;
    let mut table = Table::new("Arcs", ["Files of its own (ms)", "Merged (ms)", "Ratio"]);
    for (arcs, workers) in SIZES {
        let job = Job::new(&program).arg(workers.to_string()).arg(arcs.to_string());
        let apart = job.clone().env("RGMON_MERGE", "0");
        let [mut own, mut merged] = [Vec::new(), Vec::new()];
        for _ in 0..bench.runs(5) {
            for (variant, job, times) in
                [(Preloaded, &apart, &mut own), (Merged, &job, &mut merged)]
            {
                let output = variant.apply(&bench.programs, job.clone())?.run()?.output;
                times.push(String::from_utf8(output)?.trim().parse::<f64>()? / 1e3);
            }
        }
        let ratio = Series::of_ratios(&merged, &own).median();
        let times = [own, merged].map(|times| Series::new(times).median());
        table.row(arcs.to_string(), [times[0], times[1], ratio].map(|it| format!("{it:.2}")));
        bench.targets.at_most(
            format!("Exit with {arcs} arcs: merged / files of its own"),
            ratio,
            2.0,
        );
    }
    table.print("CPU time of a worker's exit: median");
    Ok(())
}
