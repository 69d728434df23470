//! What profiling costs a program while it runs.

use clap::ValueEnum;

use crate::Bench;
use crate::grid::{Grid, Unit};
use crate::series::{CPU, FILES, MEMORY};
use crate::variant::Variant::*;
use crate::workload::Size;
use crate::workload::Workload::{self, *};

pub fn beside_samplers(bench: &mut Bench) {
    #[rustfmt::skip]
    let variants = [
        Plain, Glibc, Empty, Preloaded, Linked, Patched, Paused, NoCounts, Other, OtherPatched,
        Perf, Gperftools,
    ];
    let Some(grid) = Grid::measure(bench, Workload::value_variants(), &variants, Size::Full, 15)
    else {
        return;
    };
    print_costs(&grid, "");

    grid.judge(bench, (Preloaded, Empty), &[Tiny, Threads], 1.2);
    grid.judge(bench, (Preloaded, Empty), &[Lua, Sqlite, Zstd], 1.15);
    grid.judge(bench, (Patched, Empty), &[Tiny], 0.9);
    grid.judge(bench, (Patched, Empty), &[Lua, Sqlite], 1.0);
    grid.judge(bench, (Paused, Plain), &[Tiny, Lua], 1.1);
    grid.judge(bench, (NoCounts, Plain), &[Tiny, Lua], 1.1);
    for variant in [Preloaded, Patched] {
        grid.judge(bench, (variant, Glibc), &[Arcs], 1.0);
        let time = |workload| grid.series(workload, variant, CPU);
        if let (Some(two), Some(one)) = (time(Threads), time(Tiny)) {
            let what = format!("Time per call, two threads / one: {}", variant.label());
            bench.targets.at_most(what, two.least() / one.least(), 1.1);
        }
    }
}

pub fn beside_tracers(bench: &mut Bench) {
    let workloads = [Tiny, Lua, Sqlite, Zstd, Cppcheck];
    let variants = [Plain, Glibc, Preloaded, Patched, Uftrace, Callgrind];
    if let Some(grid) = Grid::measure(bench, &workloads, &variants, Size::Small, 3) {
        print_costs(&grid, ", on small inputs");
    }
}

fn print_costs(grid: &Grid, suffix: &str) {
    grid.print(&format!("CPU time{suffix}"), CPU, Unit::time_of(Plain));
    let unit = Unit { variant: Plain, name: "MiB", size: 1024.0 * 1024.0 };
    grid.print(&format!("Peak memory{suffix}"), MEMORY, unit);
    let unit = Unit { variant: Glibc, name: "KiB", size: 1024.0 };
    grid.print(&format!("Size of all files written{suffix}"), FILES, unit);
}
