//! What counting library calls costs, beside the tracers that can count them too.

use anyhow::Result;

use crate::Bench;
use crate::job::Job;
use crate::programs::Build;
use crate::series::{Outputs, Series, WALL, interleave, side_by_side};
use crate::table::Table;

/// Each tracer, the file that it writes, and the rounds of work that it can do in a few seconds.
const TRACERS: [(&str, &str, &str, &str); 2] = [
    ("uftrace record", "uftrace record --force --no-event", "uftrace.data", "40"),
    ("ltrace -c", "ltrace -c -o ltrace.out", "ltrace.out", "1"),
];

pub fn run(bench: &mut Bench) -> Result<()> {
    let program = bench.programs.own("library_calls", Build::Plain)?;
    let plain = |rounds: &str| Job::new(&program).arg(rounds);
    let counting = plain("400").env("LD_PRELOAD", bench.programs.runtime());
    let counting = counting.env("RGMON_LIB_CALLS", "1").writes("rgmon.pb");
    let times = side_by_side("Library calls", &[plain("400"), counting], bench.runs(5))?;
    let ratios = Series::of_ratios(&times[1], &times[0]);
    bench.targets.at_most("Library calls counted / plain", ratios.median(), 1.15);

    let mut table = Table::new("", ["Calls", "Time over the plain run"]);
    table.row("rgmon", ["35 million".into(), format!("{:.2}", ratios.median())]);
    for (name, command, file, rounds) in TRACERS {
        let jobs = vec![Ok(plain(rounds)), Ok(plain(rounds).under(command).writes(file))];
        match &interleave(name, jobs, 1, Outputs::Alike)[..] {
            [Ok(plain), Ok(traced)] => {
                let ratio = Series::of(traced, WALL).median() / Series::of(plain, WALL).median();
                let calls = 88_000 * rounds.parse::<u64>()?;
                table.row(name, [calls.to_string(), format!("{ratio:.1}")]);
            }
            _ => bench.targets.note(format!("{name} did not run, so library calls lack that peer")),
        }
    }
    table.print(
        "Counting library calls: CPU time on one core for rgmon, and wall time for the tracers",
    );
    Ok(())
}
