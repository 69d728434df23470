//! Asks each tool how often a function was called, where the true number is known, and compares rgmon's
//! counts of real programs in each way of counting.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Bench;
use crate::grid::record_failure;
use crate::profile::Profile;
use crate::programs::output_of;
use crate::table::Table;
use crate::variant::Variant::{self, *};
use crate::workload::{Size, Workload};

const WORKLOADS: [Workload; 2] = [Workload::Tiny, Workload::Threads];
const FUNCTION: &str = "mix";

pub fn run(bench: &mut Bench) -> Result<()> {
    ask_each_tool(bench);
    compare_ways(bench)
}

/// Lua is left out, as it seeds its hashes with the time. The tests compare it, with fixed seeds.
fn compare_ways(bench: &mut Bench) -> Result<()> {
    for workload in
        bench.workloads(&[Workload::Arcs, Workload::Sqlite, Workload::Zstd, Workload::Cppcheck])
    {
        let profile = |variant: Variant| {
            let job = workload.job(&bench.programs, variant.build(), Size::Full)?;
            // What these programs call depends on their addresses, and on how their threads interleave.
            let job = if workload == Workload::Zstd {
                job.arg("--single-thread").arg("--no-asyncio")
            } else {
                job
            };
            let outcome = variant.apply(&bench.programs, job.under("setarch -R"))?.run()?;
            Profile::read(bench.programs.command()?, &[outcome.folder.path().join("rgmon.pb")])
        };
        let by_hook = profile(Preloaded)?;
        let by_hook = by_hook.counts();
        ensure!(!by_hook.is_empty(), "{} has no counts", workload.label());
        for (variant, way) in [(Patched, "patching"), (Functions, "counting in place")] {
            let other = profile(variant)?;
            let other = other.counts();
            let names: BTreeSet<_> = by_hook.keys().chain(other.keys()).collect();
            let differing = names.iter().filter(|name| by_hook.get(**name) != other.get(**name));
            let differing =
                differing.inspect(|name| eprintln!("{way} changes the count of {name}"));
            let what = format!(
                "{}: functions of {} whose count {way} changes",
                workload.label(),
                names.len()
            );
            bench.targets.at_most(what, differing.count() as f64, 0.0);
        }
    }
    Ok(())
}

fn ask_each_tool(bench: &mut Bench) {
    let variants = [
        Glibc, Preloaded, Linked, Patched, Functions, WithRoom, Uftrace, Callgrind, Perf,
        Gperftools,
    ];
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
