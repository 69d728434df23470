//! What `rgmon run --wall` costs, and how close its times are to the true ones.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::Bench;
use crate::job::Job;
use crate::programs::{in_repository, output_of};
use crate::series::Series;
use crate::table::Table;

/// A label, the arguments of `waiters.c`, and the most of a core that watching may take, in percent.
const CASES: [(&str, [&str; 3], f64); 2] = [
    ("20 busy threads", ["20", "0", "1200"], 3.0),
    ("1,000 idle threads", ["1", "1000", "1200"], 10.0),
];
const MOST_SLOWDOWN: f64 = 1.02;
/// The watcher's cost is measured over the second of these spans. The program outlasts both.
const WARM_UP: Duration = Duration::from_millis(600);
const MEASURED: Duration = Duration::from_millis(1500);

/// A label, and the arguments of `c-tests/command/waits.c`, which measures its own waits.
const KNOWN_WAITS: [(&str, &[&str]); 4] = [
    ("Each kind, 0.3 s once", &["kinds"]),
    ("fsync, for 1 s", &["disk"]),
    ("Sleeps of 50 µs to 1 s, in turn", &["lengths"]),
    ("Sleeps of 50 µs to 5 ms, mixed with work", &["mixed", "400"]),
];
const LARGEST_ERROR_PERCENT: f64 = 10.0;

pub fn run(bench: &mut Bench) -> Result<()> {
    cost(bench)?;
    accuracy(bench)
}

fn compile(bench: &Bench, source: &str) -> Result<PathBuf> {
    let source = in_repository(source);
    let program = bench.programs.file(&source.file_stem().unwrap_or_default().to_string_lossy());
    let mut gcc = Command::new("gcc");
    gcc.args(["-O2", "-pg", "-pthread", "-fno-optimize-sibling-calls"]).arg(source);
    output_of(gcc.args(["-ldl", "-o"]).arg(&program))?;
    Ok(program)
}

fn accuracy(bench: &mut Bench) -> Result<()> {
    let (program, runs) = (compile(bench, "c-tests/command/waits.c")?, bench.runs(1));
    let command = bench.programs.command()?.to_owned();
    let mut table = Table::new("", ["largest error of a function, %"]);
    for (label, arguments) in KNOWN_WAITS {
        let job = Job::new(&command).args(&["run", "-q", "--wall"]).arg(&program).args(arguments);
        let errors =
            (0..runs).map(|_| largest_error(&command, &job)).collect::<Result<Vec<_>>>()?;
        let errors = Series::new(errors);
        table.row(label, [errors.in_units_of(1.0, 1)]);
        bench.targets.at_most(
            format!("{label}: error in %"),
            errors.median(),
            LARGEST_ERROR_PERCENT,
        );
    }
    table.print("Waits as --wall sees them, beside the program's own measurement");
    Ok(())
}

/// In percent, over the functions for which the program printed `name seconds`.
fn largest_error(command: &Path, job: &Job) -> Result<f64> {
    let outcome = job.run()?;
    let mut report = Command::new(command);
    let report = output_of(report.args(["report", "--json"]).current_dir(&outcome.folder))?;
    let report: serde_json::Value = serde_json::from_str(&report)?;
    let seen = |name: &str| {
        let mut functions = report["functions"].as_array().into_iter().flatten();
        let function = functions.find(|function| function["name"] == name);
        function.and_then(|function| function["total_wait_seconds"].as_f64()).unwrap_or(0.0)
    };
    let printed = String::from_utf8_lossy(&outcome.output);
    let times =
        printed.lines().filter_map(|line| line.split_once(' ').filter(|it| it.1.contains('.')));
    let errors =
        times.map(|(function, seconds)| Ok((seen(function) / seconds.parse::<f64>()? - 1.0).abs()));
    Ok(100.0 * Series::new(errors.collect::<Result<Vec<_>>>()?).most())
}

fn cost(bench: &mut Bench) -> Result<()> {
    let (program, runs) = (compile(bench, "bench/programs/waiters.c")?, bench.runs(3));
    let command = bench.programs.command()?.to_owned();
    let mut table = Table::new("", ["watcher, % of a core", "run time over `rgmon run`"]);
    for (label, arguments, most_percent) in CASES {
        let job =
            |options: &[&str]| Job::new(&command).args(options).arg(&program).args(&arguments);
        let (plain, watched) = (job(&["run", "-q"]), job(&["run", "-q", "--wall"]));
        let (mut percents, mut slowdowns) = (Vec::new(), Vec::new());
        for _ in 0..runs {
            let (percent, seconds) = run_watched(&watched)?;
            percents.push(percent);
            slowdowns.push(seconds / printed_seconds(&plain.run()?.output)?);
        }
        let (percent, slowdown) = (Series::new(percents), Series::new(slowdowns));
        table.row(label, [percent.in_units_of(1.0, 1), slowdown.in_units_of(1.0, 3)]);
        bench.targets.at_most(
            format!("Watching {label}, % of a core"),
            percent.median(),
            most_percent,
        );
        bench.targets.at_most(
            format!("Watching {label}, run time"),
            slowdown.median(),
            MOST_SLOWDOWN,
        );
    }
    table.print("The cost of --wall");
    Ok(())
}

/// The percentage of a core that the command used meanwhile, and the program's own run time.
fn run_watched(job: &Job) -> Result<(f64, f64)> {
    let folder = TempDir::new()?;
    let child = job.command(folder.path()).stdout(Stdio::piped()).spawn()?;
    sleep(WARM_UP);
    let (start, before) = (Instant::now(), cpu_nanos(child.id()));
    sleep(MEASURED);
    let (elapsed, after) = (start.elapsed(), cpu_nanos(child.id()));
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "rgmon run --wall failed, {}", output.status);
    Ok((100.0 * (after? - before?) / elapsed.as_nanos() as f64, printed_seconds(&output.stdout)?))
}

/// The CPU time of a process's present threads.
fn cpu_nanos(pid: u32) -> Result<f64> {
    let of_thread = |folder: &Path| -> Result<f64> {
        let text = fs::read_to_string(folder.join("schedstat"))?;
        Ok(text.split(' ').next().unwrap_or_default().parse()?)
    };
    fs::read_dir(format!("/proc/{pid}/task"))?.map(|thread| of_thread(&thread?.path())).sum()
}

fn printed_seconds(output: &[u8]) -> Result<f64> {
    String::from_utf8_lossy(output).trim().parse().context("the program printed no time")
}
