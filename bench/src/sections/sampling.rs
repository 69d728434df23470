//! What sampling stacks costs. At 1 Hz a run of under a second has no sample, so it is the baseline.

use anyhow::Result;

use crate::Bench;
use crate::series::{Series, side_by_side};
use crate::table::Table;
use crate::variant::Variant::{self, *};
use crate::workload::{Size, Workload::*};

pub fn run(bench: &mut Bench) -> Result<()> {
    let workloads = bench.workloads(&[Tiny, Lua, Sqlite]);
    let mut table = Table::new("", workloads.iter().map(|workload| workload.label()));
    for (variant, rate, limit) in [(Preloaded, "100 Hz", 1.01), (Hz1000, "1000 Hz", 1.04)] {
        let mut cells = Vec::new();
        for workload in &workloads {
            let job = |variant: Variant| {
                let job = workload.job(&bench.programs, variant.build(), Size::Full)?;
                variant.apply(&bench.programs, job)
            };
            let times = side_by_side(workload.label(), &[job(Hz1)?, job(variant)?], bench.runs(7))?;
            let ratios = Series::of_ratios(&times[1], &times[0]);
            let (low, high) = ratios.middle_half();
            cells.push(format!("{:.3} ({low:.3} to {high:.3})", ratios.median()));
            let what = format!("{}: stacks at {rate} / none", workload.label());
            bench.targets.at_most(what, ratios.median(), limit);
        }
        table.row(rate, cells);
    }
    table.print("CPU time with stacks, against none: median and middle half");
    Ok(())
}
