//! How long a report takes on a program with very many functions.

use anyhow::Result;

use crate::Bench;
use crate::job::Job;
use crate::series::{CPU, MEMORY, Outputs, Series, interleave};
use crate::table::Table;
use crate::variant::Variant;

const SIZES: [usize; 2] = [10_000, 100_000];

/// Labels and options. Each of ours also has the index of the gprof view that it is held against.
const GPROF: [(&str, &str); 2] = [("gprof, flat", "-p"), ("gprof, graph", "-q")];
const OURS: [(&str, &[&str], usize); 3] = [
    ("rgmon report", &["rgmon.pb"], 0),
    ("rgmon report --graph", &["rgmon.pb", "--graph"], 1),
    ("rgmon report gmon.out", &["gmon.out"], 0),
];

pub fn run(bench: &mut Bench) -> Result<()> {
    let [small, large] = SIZES.map(|functions| measure(bench, functions));
    let (small, large) = (small?, large?);
    let headings = ["10,000 functions (s)", "100,000 functions (s)", "Growth", "Peak memory (MiB)"];
    let mut table = Table::new("", headings);
    let growth = |index: usize| large[index].0.least() / small[index].0.least();
    let labels = GPROF.iter().map(|reader| reader.0).chain(OURS.iter().map(|reader| reader.0));
    for (index, label) in labels.enumerate() {
        let time = |size: &[(Series, Series)]| size[index].0.in_units_of(1.0, 3);
        let memory = large[index].1.in_units_of(1024.0 * 1024.0, 0);
        table.row(label, [time(&small), time(&large), format!("{:.1}", growth(index)), memory]);
    }
    table.print("CPU time of a report that lists every function");

    for (index, (label, _, peer)) in (GPROF.len()..).zip(OURS) {
        for (functions, size) in SIZES.iter().zip([&small, &large]) {
            let what = format!("{functions} functions: {label} / {}", GPROF[peer].0);
            bench.targets.at_most(what, size[index].0.least() / size[peer].0.least(), 1.0);
        }
        bench.targets.at_most(
            format!("Growth over 10 times the functions: {label}"),
            growth(index),
            15.0,
        );
    }
    Ok(())
}

/// Time and memory of each reader, gprof first.
fn measure(bench: &Bench, functions: usize) -> Result<Vec<(Series, Series)>> {
    let programs = &bench.programs;
    let program = programs.tree(functions, Variant::Hz1000.build())?;
    let rounds = (50_000_000 / functions).to_string();
    let profiled = Variant::Hz1000.apply(programs, Job::new(&program).arg(rounds))?.run()?;
    let folder = profiled.folder.path();

    let gprof = GPROF.map(|(_, view)| {
        Ok(Job::new("gprof").args(&["-b", view]).arg(&program).arg(folder.join("gmon.out")))
    });
    let ours = OURS.map(|(_, words, _)| {
        let job = Job::new(programs.command()?).arg("report").arg(folder.join(words[0]));
        Ok(job.args(&words[1..]).arg("--exe").arg(&program).args(&["--limit", "0"]))
    });
    let jobs = gprof.into_iter().chain(ours).collect();
    let results =
        interleave(&format!("Report on {functions}"), jobs, bench.runs(5), Outputs::Differ);
    results
        .into_iter()
        .map(|costs| costs.map(|costs| (Series::of(&costs, CPU), Series::of(&costs, MEMORY))))
        .collect()
}
