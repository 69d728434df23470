//! What profiling costs a program while it runs.

use anyhow::Result;
use clap::ValueEnum;

use crate::Bench;
use crate::grid::{Grid, Unit};
use crate::series::{CPU, FILES, MEMORY, Series, side_by_side};
use crate::table::Table;
use crate::variant::Variant::{self, *};
use crate::workload::Size;
use crate::workload::Workload::{self, *};

const ONE_CORE_WORKLOADS: [Workload; 6] = [Tiny, Arcs, Lua, Sqlite, Zstd, Cppcheck];

/// A further build of the others would take minutes.
const BUILT_WITH_ROOM: [Workload; 3] = [Tiny, Lua, Sqlite];

/// A variant, the one that it is held against, the workloads, and the highest ratio that is a pass.
const ONE_CORE_TARGETS: [(Variant, Variant, &[Workload], f64); 8] = [
    (Functions, Plain, &[Lua], 1.05),
    (Functions, Plain, &[Sqlite, Cppcheck], 1.06),
    (WithRoom, Plain, &[Lua, Sqlite], 1.08),
    (Patched, Plain, &[Lua], 1.16),
    (Patched, Plain, &[Sqlite], 1.15),
    (Patched, Preloaded, &ONE_CORE_WORKLOADS, 1.02),
    // Two copies of one library come out up to about 2% apart.
    (Preloaded, Other, &ONE_CORE_WORKLOADS, 1.02),
    (Patched, OtherPatched, &ONE_CORE_WORKLOADS, 1.02),
];

pub fn on_one_core(bench: &mut Bench) {
    let workloads = bench.workloads(&ONE_CORE_WORKLOADS);
    let variants = bench.variants(&[
        Plain,
        Glibc,
        Empty,
        Preloaded,
        Patched,
        Functions,
        WithRoom,
        Other,
        OtherPatched,
    ]);
    let mut rows = vec![Vec::new(); variants.len()];
    for &workload in &workloads {
        let mut measured = variants.clone();
        measured.retain(|it| *it != WithRoom || BUILT_WITH_ROOM.contains(&workload));
        let measure = || {
            let job = |it: &Variant| {
                it.apply(&bench.programs, workload.job(&bench.programs, it.build(), Size::Full)?)
            };
            side_by_side(
                workload.label(),
                &measured.iter().map(job).collect::<Result<Vec<_>>>()?,
                bench.runs(5),
            )
        };
        let times = measure().unwrap_or_else(|error| {
            bench.targets.fault(format!("{} on one core: {error:#}", workload.label()));
            Vec::new()
        });
        let ratios = |variant, against| {
            let times_of = |wanted| times.get(measured.iter().position(|it| *it == wanted)?);
            Some(Series::of_ratios(times_of(variant)?, times_of(against)?))
        };
        for (row, &variant) in rows.iter_mut().zip(&variants) {
            let cell =
                |it: Series| format!("{:.2} (±{:.2})", it.median(), (it.most() - it.least()) / 2.0);
            let missing = if measured.contains(&variant) { "failed" } else { "" };
            row.push(ratios(variant, Plain).map_or(missing.into(), cell));
        }
        for (variant, against, judged, limit) in ONE_CORE_TARGETS {
            if let Some(ratios) = ratios(variant, against).filter(|_| judged.contains(&workload)) {
                let what = format!(
                    "{}, at once: {} / {}",
                    workload.label(),
                    variant.label(),
                    against.label()
                );
                bench.targets.at_most(what, ratios.median(), limit);
            }
        }
    }
    let mut table = Table::new("", workloads.iter().map(|workload| workload.label()));
    variants.iter().zip(rows).skip(1).for_each(|(variant, row)| table.row(variant.label(), row));
    table.print(
        "CPU time over the plain build's, all at once on one core: median and half the range",
    );
}

pub fn beside_samplers(bench: &mut Bench) {
    let variants = [
        Plain, Glibc, Empty, Preloaded, Linked, Patched, Functions, Paused, NoCounts, Perf,
        Gperftools,
    ];
    let Some(grid) = Grid::measure(bench, Workload::value_variants(), &variants, Size::Full, 5)
    else {
        return;
    };
    print_costs(&grid, ", in turn");

    grid.judge(bench, (Patched, Plain), &[Tiny], 1.3);
    grid.judge(bench, (Patched, Plain), &[Cppcheck], 1.2);
    grid.judge(bench, (Preloaded, Empty), &[Tiny, Threads, Lua, Sqlite, Zstd], 1.14);
    for idle in [Paused, NoCounts] {
        grid.judge(bench, (idle, Plain), &[Tiny, Lua], 1.1);
        grid.judge(bench, (idle, Plain), &[Arcs], 1.4);
    }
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
    if let Some(grid) = Grid::measure(bench, &workloads, &variants, Size::Small, 2) {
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
