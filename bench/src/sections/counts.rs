//! Asks each tool how often a function was called, where the true number is known.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use crate::Bench;
use crate::grid::record_failure;
use crate::programs::output_of;
use crate::table::Table;
use crate::variant::Variant::{self, *};
use crate::workload::{Size, Workload};

const WORKLOADS: [Workload; 2] = [Workload::Tiny, Workload::Threads];
const FUNCTION: &str = "mix";

pub fn run(bench: &mut Bench) {
    let variants = [Glibc, Preloaded, Linked, Patched, Uftrace, Callgrind, Perf, Gperftools];
    let truth = Size::Small.tiny_rounds();
    let mut table = Table::new("", ["One thread", "Two threads", "Exact"]);
    for variant in bench.variants(&variants) {
        if matches!(variant, Perf | Gperftools) {
            table.row(variant.label(), ["samples only", "samples only", "no"]);
            continue;
        }
        match WORKLOADS.map(|workload| count(bench, workload, variant)) {
            [Ok(one), Ok(two)] => {
                let exact = if one == truth && two == truth { "yes" } else { "no" };
                table.row(variant.label(), [one.to_string(), two.to_string(), exact.into()]);
            }
            [Err(error), _] | [_, Err(error)] => {
                record_failure(bench, variant, "known counts", &error);
                table.row(variant.label(), ["failed"; 3]);
            }
        }
    }
    table.print(&format!("Calls reported, out of {truth}"));
}

fn count(bench: &Bench, workload: Workload, variant: Variant) -> Result<u64> {
    let programs = &bench.programs;
    let job = workload.job(programs, variant.build(), Size::Small)?;
    let outcome = variant.apply(programs, job)?.run()?;
    let read = |command: &mut Command| output_of(command.current_dir(&outcome.folder));
    let calls = match variant {
        Uftrace => column(&read(Command::new("uftrace").args(["report", "-f", "call"]))?, 0),
        Callgrind => {
            let options = ["--tree=calling", "--auto=no", "--threshold=100", "callgrind.out"];
            callgrind_calls(&read(Command::new("callgrind_annotate").args(options))?)
        }
        _ => {
            let program = workload.program(programs, variant.build())?;
            column(&read(&mut gprof(&program))?, 3)
        }
    };
    calls.with_context(|| format!("its report has no count for {FUNCTION}"))
}

fn gprof(program: &Path) -> Command {
    let mut command = Command::new("gprof");
    command.args(["-b", "-p"]).arg(program);
    command
}

/// A number from the row that ends in the function's name.
fn column(table: &str, index: usize) -> Option<u64> {
    let row = table.lines().find(|row| row.split_whitespace().last() == Some(FUNCTION))?;
    row.split_whitespace().nth(index)?.parse().ok()
}

/// Sums the rows such as `> ???:mix (1,000x)`, one for each caller.
fn callgrind_calls(tree: &str) -> Option<u64> {
    let marker = format!(":{FUNCTION} (");
    let counts = tree.lines().filter_map(|row| {
        row.split_once(&marker)?.1.split_once("x)")?.0.replace(',', "").parse::<u64>().ok()
    });
    counts.reduce(|sum, calls| sum + calls)
}
