//! How far the shares of periodic work lie from the truth: with the fine clock, on the tick alone,
//! and under `perf`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{hint, thread};

use anyhow::{Context, Result};

use crate::Bench;
use crate::job::{Job, Outcome};
use crate::profile::Profile;
use crate::programs::{Build, output_of};
use crate::table::Table;
use crate::workload::{Size, Workload};

const STEPS: [&str; 3] = ["input", "physics", "render"];
/// A label, and the arguments of `frames.c`. Each has a little over 2 s of work, and so 2,000 samples.
const LOOPS: [(&str, [&str; 4]); 6] = [
    ("1 ms", ["1000", "600", "3700", "0"]),
    ("4 ms", ["4000", "2500", "900", "0"]),
    ("10 ms", ["10000", "6000", "370", "0"]),
    ("16.67 ms", ["16667", "9000", "250", "0"]),
    ("20 ms", ["20000", "10000", "220", "0"]),
    ("20 ms, 4 threads", ["20000", "2500", "220", "4"]),
];
const MOST_POINTS: f64 = 3.0;

pub fn run(bench: &mut Bench) -> Result<()> {
    let command = bench.programs.command()?.to_owned();
    let program = bench.programs.own("frames", Build::Plain)?;
    let mut table = Table::new("Period", ["rgmon", "On a busy machine", "On the tick", "perf"]);
    for (label, arguments) in LOOPS {
        let job = Job::new(&program).args(&arguments);
        let (idle, _) = error_of_rgmon(&command, &job, "auto")?;
        let (busy, _) = while_busy(|| error_of_rgmon(&command, &job, "auto"))?;
        let (on_tick, is_marked) = error_of_rgmon(&command, &job, "thread")?;
        let of_perf =
            error_of_perf(&job).inspect_err(|error| bench.targets.note(format!("{error:#}")));
        let mark = if is_marked { ", marked" } else { "" };
        let of_perf = of_perf.map(|error| format!("{error:.1}")).unwrap_or_default();
        table.row(
            label,
            [format!("{idle:.1}"), format!("{busy:.1}"), format!("{on_tick:.1}{mark}"), of_perf],
        );
        bench.targets.at_most(
            format!("Period of {label}: points off"),
            idle.max(busy),
            MOST_POINTS,
        );
        if !is_marked {
            let what = format!("Period of {label}, on the tick and not marked: points off");
            bench.targets.at_most(what, on_tick, MOST_POINTS);
        }
    }
    table.print("Three steps of a loop: the largest gap from a true share, in percentage points");

    for workload in bench.workloads(&[Workload::Lua, Workload::Sqlite]) {
        let job = workload.job(&bench.programs, Build::Plain, Size::Full)?;
        let (_, profile) = profile(&command, &job, "thread")?;
        let what = format!("{}, on the tick: threads marked as in step", workload.label());
        bench.targets.at_most(what, profile.threads_in_step() as f64, 0.0);
    }
    Ok(())
}

fn profile(command: &Path, job: &Job, clock: &str) -> Result<(Outcome, Profile)> {
    let wrapper = Job::new(command).args(&["run", "-q", "--hz", "1000"]);
    let outcome = job.clone().behind(wrapper).env("RGMON_CLOCK", clock).run()?;
    let profile = Profile::read(command, &[outcome.folder.path().join("rgmon.pb")])?;
    Ok((outcome, profile))
}

/// Also says whether the shares are marked as estimates.
fn error_of_rgmon(command: &Path, job: &Job, clock: &str) -> Result<(f64, bool)> {
    let (outcome, profile) = profile(command, job, clock)?;
    Ok((largest_error(&outcome, &profile.shares())?, profile.threads_in_step() > 0))
}

fn error_of_perf(job: &Job) -> Result<f64> {
    let outcome = job.clone().under("perf record -q -e cpu-clock:u -F 1000 -N --").run()?;
    let mut script = Command::new("perf");
    let samples = output_of(script.args(["script", "-F", "ip,sym"]).current_dir(&outcome.folder))?;
    let mut counts = BTreeMap::new();
    for name in samples.lines().filter_map(|line| line.split_whitespace().nth(1)) {
        *counts.entry(name).or_default() += 1.0;
    }
    largest_error(&outcome, &counts)
}

/// `sampled` has each function's time, in any unit. The program has printed the true times.
fn largest_error(outcome: &Outcome, sampled: &BTreeMap<&str, f64>) -> Result<f64> {
    let printed = String::from_utf8_lossy(&outcome.output);
    let mut truth = [0.0; STEPS.len()];
    for (seconds, step) in truth.iter_mut().zip(STEPS) {
        let line = printed.lines().find_map(|line| line.strip_prefix(step));
        *seconds = line.context("a step's time is missing")?.trim().parse()?;
    }
    let sampled = STEPS.map(|step| sampled.get(step).copied().unwrap_or(0.0));
    let shares =
        |times: [f64; 3]| times.map(|time| 100.0 * time / times.iter().sum::<f64>().max(1e-9));
    let gaps =
        shares(truth).into_iter().zip(shares(sampled)).map(|(one, other)| (one - other).abs());
    Ok(gaps.fold(0.0, f64::max))
}

/// Runs `work` while a thread spins for each core.
fn while_busy<R>(work: impl FnOnce() -> R) -> R {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    hint::spin_loop();
                }
            });
        }
        let result = work();
        is_done.store(true, Relaxed);
        result
    })
}
