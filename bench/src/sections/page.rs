//! How long the HTML page takes to open a very large profile, to answer a click on it, and to follow
//! a drag over its strip.
//!
//! The profiles are generated, since real ranks would have to run for minutes each to give so many
//! different stacks.

use std::collections::BTreeMap;
use std::fs;
use std::iter;
use std::process::Command;

use anyhow::Result;
use rgmon_cli::raw::{
    Arc, Location, Mapping, RawProfile, RunInfo, SourceFrame, Span, Stack, ThreadLabel, Timeline,
};

use crate::Bench;
use crate::programs::{in_repository, output_of};
use crate::series::Series;
use crate::table::Table;

/// Functions and processes.
const SIZES: [(usize, usize); 2] = [(1_000, 10), (100_000, 1_000)];
/// The functions form a tree, in which each calls this many.
const CHILDREN: usize = 4;
/// Every rank has samples in this many functions, besides its share of all the others.
const SHARED_FUNCTIONS: usize = 400;
const MOST_MILLISECONDS_TO_OPEN: f64 = 3000.0;
const MOST_MILLISECONDS_TO_ANSWER: f64 = 500.0;
const LONGEST_FRAME_MILLISECONDS: f64 = 200.0;

/// The run that is dragged over: an hour, in which each thread is sampled twice a second, in any of
/// its stacks.
const HOUR_NANOS: u64 = 3_600_000_000_000;
const THREADS: u64 = 100;
const SAMPLES_PER_THREAD: u64 = 7200;

/// Each step's name, its milliseconds, and those of CPU time in the page's thread. Opening is first.
type Steps = Vec<(String, f64, f64)>;

pub fn run(bench: &mut Bench) -> Result<()> {
    let install = ["ci", "--ignore-scripts", "--no-audit", "--no-fund"];
    if !in_repository("cli/node_modules/playwright-core").exists() {
        output_of(Command::new("npm").args(install).current_dir(in_repository("cli")))?;
    }
    let [small, large] = SIZES.map(|(functions, ranks)| measure(bench, functions, ranks));
    let ((small, small_bytes), (large, large_bytes)) = (small?, large?);

    let headings = [
        "1,000 functions, 10 ranks",
        "100,000 functions, 1,000 ranks",
        "Growth",
        "CPU time of the larger",
    ];
    let mut table = Table::new("", headings);
    let mut slowest_answer = 0.0f64;
    for (step, (name, ..)) in large[0].iter().enumerate() {
        let cpu = Series::new(large.iter().map(|steps| steps[step].2)).in_units_of(1.0, 0);
        let [small, large] =
            [&small, &large].map(|runs| Series::new(runs.iter().map(|steps| steps[step].1)));
        let growth = format!("{:.1}", large.least() / small.least());
        table.row(name, [small.in_units_of(1.0, 0), large.in_units_of(1.0, 0), growth, cpu]);
        match step {
            0 => bench.targets.at_most("ms to open", large.least(), MOST_MILLISECONDS_TO_OPEN),
            _ => slowest_answer = slowest_answer.max(large.least()),
        }
    }
    let sizes = [small_bytes / 1e6, large_bytes / 1e6, large_bytes / small_bytes];
    let sizes = sizes.map(|size| format!("{size:.1}"));
    table.row("Size of the page (MB)", sizes.into_iter().chain([String::new()]));
    table.print("Milliseconds until Chromium has drawn the page");
    bench.targets.at_most("ms to answer a click", slowest_answer, MOST_MILLISECONDS_TO_ANSWER);
    drag_over_an_hour(bench)
}

fn drag_over_an_hour(bench: &mut Bench) -> Result<()> {
    eprintln!("making a page of an hour with {THREADS} threads");
    let (output, bytes) = browse(bench, &hour_profile(), "dragging.js")?;
    let runs: Vec<[f64; 3]> = serde_json::from_str(&output)?;
    let figures = [0, 1, 2].map(|figure| Series::new(runs.iter().map(|run| run[figure])));
    let mut table = Table::new("", [format!("An hour, {THREADS} threads")]);
    let names = ["Open", "Longest frame of a drag", "Follow the drag's end"];
    for (name, figure) in names.into_iter().zip(&figures) {
        table.row(name, [figure.in_units_of(1.0, 0)]);
    }
    table.row("Size of the page (MB)", [format!("{:.1}", bytes / 1e6)]);
    table.print("Milliseconds for the strip");
    bench.targets.at_most(
        "ms for a frame of a drag",
        figures[1].least(),
        LONGEST_FRAME_MILLISECONDS,
    );
    Ok(())
}

/// The steps of each run, and the page's size in bytes.
fn measure(bench: &Bench, functions: usize, ranks: usize) -> Result<(Vec<Steps>, f64)> {
    eprintln!("making a page of {functions} functions and {ranks} ranks");
    let profile = RawProfile::sum((0..ranks).map(|rank| rank_profile(rank, functions, ranks)));
    let (output, bytes) = browse(bench, &profile, "timing.js")?;
    Ok((serde_json::from_str(&output)?, bytes))
}

/// What a script prints about the profile's page, and that page's size in bytes.
fn browse(bench: &Bench, profile: &RawProfile, script: &str) -> Result<(String, f64)> {
    let [file, page] = ["page.pb", "page.html"].map(|name| bench.programs.file(name));
    profile.write(&file)?;
    output_of(
        Command::new(bench.programs.command()?).arg("export").arg(file).arg("-o").arg(&page),
    )?;
    let mut node = Command::new("node");
    node.arg(in_repository("cli/tests/export/browser").join(script)).arg(&page);
    Ok((output_of(node.arg(bench.runs(5).to_string()))?, fs::metadata(page)?.len() as f64))
}

fn hour_profile() -> RawProfile {
    let mut profile = rank_profile(0, SIZES[0].0, SIZES[0].1);
    let stacks = std::mem::take(&mut profile.stacks);
    let nanos = 10_000_000;
    for tid in 0..THREADS {
        for (place, stack) in stacks.iter().enumerate() {
            let samples = (place as u64..SAMPLES_PER_THREAD).step_by(stacks.len());
            let starts = samples.map(|sample| sample * (HOUR_NANOS / SAMPLES_PER_THREAD));
            let mut stack = stack.clone();
            stack.thread.tid = Some(1000 + tid);
            stack.times = starts.map(|start| Span::new(start..start + nanos, nanos)).collect();
            stack.nanos = stack.times.nanos();
            profile.stacks.push(stack);
        }
    }
    let info = &mut profile.info;
    info.samples = THREADS * SAMPLES_PER_THREAD;
    (info.user_nanos, info.wall_nanos) = (info.samples * nanos, HOUR_NANOS);
    info.timeline = Some(Timeline::over(0..HOUR_NANOS));
    profile
}

fn rank_profile(rank: usize, functions: usize, ranks: usize) -> RawProfile {
    let info = RunInfo {
        command: "./tree".into(),
        pid: Some(1000 + rank as u32),
        rank: Some(rank as u32),
        host: Some(format!("host{}", rank / 64)),
        processes: 1,
        period_nanos: 1_000_000,
        counting: true,
        named: true,
        ..RunInfo::default()
    };
    let mappings = vec![Mapping { path: "/nowhere/tree".into(), ..Mapping::default() }];
    let mut profile = RawProfile { info, mappings, ..RawProfile::default() };
    let thread = ThreadLabel { process: None, tid: Some(1000 + rank as u64), name: "tree".into() };
    let mut locations = BTreeMap::new();
    let shared = (0..functions).step_by(functions / SHARED_FUNCTIONS);
    for leaf in shared.chain((rank..functions).step_by(ranks)) {
        let path = iter::successors(Some(leaf), |node| Some(node.checked_sub(1)? / CHILDREN));
        let mut frames = Vec::new();
        for node in path.collect::<Vec<_>>().into_iter().rev() {
            let location = *locations.entry(node).or_insert_with(|| {
                let (callee, calls) = (profile.locations.len(), (1 + node * (rank + 1)) as u64);
                let arc =
                    frames.last().map(|&caller| Arc { caller, callee, calls, ..Arc::default() });
                profile.arcs.extend(arc);
                profile.locations.push(location_of(node));
                callee
            });
            frames.push(location);
        }
        frames.reverse();
        // Rank 7 is the slow one.
        let nanos = (1_000_000 + (leaf * 7919 + rank) as u64 % 4_000_000) << usize::from(rank == 7);
        profile.stacks.push(Stack { frames, thread: thread.clone(), nanos, ..Stack::default() });
        profile.info.user_nanos += nanos;
        profile.info.wall_nanos += nanos;
        profile.info.samples += 1;
    }
    profile
}

fn location_of(node: usize) -> Location {
    let frame = SourceFrame {
        file: Some(format!("part{}.c", node / 1000).into()),
        line: 1 + (node % 1000) as u32,
        ..SourceFrame::without_source(format!("node{node}"))
    };
    Location { mapping: Some(0), address: 16 * node as u64, frames: vec![frame] }
}
