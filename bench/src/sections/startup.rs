//! What start and exit, with the writing of the files, add to a program that does nothing.

use anyhow::Result;

use crate::Bench;
use crate::grid::record_failure;
use crate::job::Job;
use crate::series::{MEMORY, Outputs, Series, WALL, interleave};
use crate::table::Table;
use crate::variant::Variant::*;

pub fn run(bench: &mut Bench) -> Result<()> {
    let variants =
        bench.variants(&[Plain, Glibc, Empty, Preloaded, Linked, Patched, Other, OtherPatched]);
    let jobs = variants.iter().map(|variant| {
        let program = bench.programs.own("tiny", variant.build())?;
        variant.apply(&bench.programs, Job::new(program).args(&["1", "1"]))
    });
    let mut results = interleave("Start and exit", jobs.collect(), bench.runs(300), Outputs::Alike);
    let plain = results.remove(0)?;
    let (plain_time, plain_memory) = (Series::of(&plain, WALL), Series::of(&plain, MEMORY));

    let mut table = Table::new("", ["Wall time (ms)", "Added (ms)", "Added memory (KiB)"]);
    table.row(Plain.label(), [plain_time.in_units_of(1e-3, 2), String::new(), String::new()]);
    for (&variant, result) in variants[1..].iter().zip(results) {
        let Ok(costs) =
            result.map_err(|error| record_failure(bench, variant, "start and exit", &error))
        else {
            continue;
        };
        let time = Series::of(&costs, WALL);
        let added_ms = (time.median() - plain_time.median()) * 1e3;
        let added_kib = (Series::of(&costs, MEMORY).median() - plain_memory.median()) / 1024.0;
        let label = variant.label();
        table.row(
            label,
            [time.in_units_of(1e-3, 2), format!("{added_ms:.2}"), format!("{added_kib:.0}")],
        );
        if matches!(variant, Preloaded | Linked | Patched) {
            bench.targets.at_most(format!("Start and exit, ms added: {label}"), added_ms, 1.0);
            bench.targets.at_most(
                format!("Small program, MiB added: {label}"),
                added_kib / 1024.0,
                1.0,
            );
        }
    }
    table.print("Start and exit; what is added is a difference of medians");
    Ok(())
}
