//! Peak memory with very many threads, arcs or regions.

use anyhow::Result;

use crate::Bench;
use crate::job::{Job, Outcome};
use crate::programs::Build;
use crate::table::Table;
use crate::variant::Variant::{self, *};

/// A label, the arguments of `scale.c`, and the most megabytes that rgmon may take in all.
const CASES: [(&str, &[&str], f64); 3] = [
    ("1,000 threads of 5,000 arcs", &["threads", "1000", "5000"], 150.0),
    ("A million arcs", &["arcs", "1000000"], 100.0),
    ("100 regions beside 100,000 arcs", &["regions", "100", "100000"], 100.0),
];
const CROWD: u32 = 20_000;

pub fn run(bench: &mut Bench) -> Result<()> {
    let headings = CASES.iter().map(|case| case.0).chain(["Threads started, of 20,000"]);
    let mut table = Table::new("", headings);
    for variant in bench.variants(&[Empty, Preloaded, Patched, Other]) {
        let is_judged = matches!(variant, Preloaded | Patched);
        let mut cells = Vec::new();
        for (label, arguments, limit) in CASES {
            let megabytes = scale(bench, variant, arguments)?.cost.peak_bytes / 1e6;
            cells.push(format!("{megabytes:.0}"));
            if is_judged {
                bench.targets.at_most(
                    format!("{label}, MB: {}", variant.label()),
                    megabytes,
                    limit,
                );
            }
        }
        let output = scale(bench, variant, &["crowd", &CROWD.to_string()])?.output;
        let started: u32 = String::from_utf8(output)?.trim().parse()?;
        cells.push(started.to_string());
        if is_judged {
            let what = format!("Threads of 20,000 that do not start: {}", variant.label());
            bench.targets.at_most(what, (CROWD - started).into(), 0.0);
        }
        table.row(variant.label(), cells);
    }
    table.print("Peak memory at scale, in MB");
    Ok(())
}

fn scale(bench: &Bench, variant: Variant, arguments: &[&str]) -> Result<Outcome> {
    let job = Job::new(bench.programs.own("scale", Build::Instrumented)?).args(arguments);
    variant.apply(&bench.programs, job)?.run()
}
