//! In every view and under every filter, the rows shown and the lines for the rest add up to the
//! total, in time and in calls.

use clap::Parser;
use rgmon_cli::model::{Measure, Options, Profile, State};
use rgmon_cli::raw::{RawProfile, WaitKind};
use rgmon_tests::Scratch;

use crate::support::*;
use crate::synthetic::Synthetic;

const FILTERS: [&str; 10] = [
    "",
    "--my-code",
    "--hide ^[bc]$",
    "--hide-module libc",
    "--focus ^b$",
    "--thread 11",
    "--process 20",
    "--rank 0,2 --my-code",
    "--idle",
    "--focus ^[bx]$ --hide ^d$",
];
const FRAMES: [&str; 12] =
    ["a", "a:1", "b:2", "b:3", "c:4", "d", "e:5", "f", "g", "h", "libc!x", "libc!y"];
const DEPTH: usize = 3;

/// Three ranks of three threads each. Times and counts are of all sizes, so some fall below each
/// view's threshold.
fn random_profile(random: &mut fastrand::Rng) -> RawProfile {
    let frame = |random: &mut fastrand::Rng| FRAMES[random.usize(..FRAMES.len())];
    let path = |random: &mut fastrand::Rng| {
        (0..random.usize(1..5)).map(|_| frame(random)).collect::<Vec<_>>().join(" ")
    };
    let amount = |random: &mut fastrand::Rng| 1 << random.u64(..10);
    let ranks = (0..3).map(|rank| {
        let pid = 10 * (rank + 1);
        let mut profile = Synthetic::new().process(pid, "n1", rank.into()).rank(rank);
        profile.raw.info.command = format!("./prog{}", random.u8(..3));
        for tid in pid..pid + 3 {
            profile = profile.thread(tid.into(), "prog").time("b:2 a", 1);
            for _ in 0..random.usize(1..12) {
                profile = profile.time(&path(random), amount(random));
            }
            for _ in 0..random.usize(1..4) {
                let kind = [WaitKind::Disk, WaitKind::Lock][random.usize(..2)];
                profile = profile.wait(&path(random), kind, frame(random), amount(random));
            }
        }
        for _ in 0..random.usize(1..12) {
            profile = profile.calls(frame(random), frame(random), amount(random));
        }
        profile.calls("b:2", "a", 1).raw
    });
    RawProfile::sum(ranks)
}

/// A row of a table: its text, with the indentation, and its figures by the place of their column.
#[derive(Debug)]
struct Row {
    text: String,
    figures: Vec<(String, f64)>,
}

impl Row {
    /// The figure in the first column with this heading; 0 if there is none.
    fn get(&self, heading: &str) -> f64 {
        self.figures.iter().find(|(name, _)| name == heading).map_or(0.0, |it| it.1)
    }

    fn is_indented(&self) -> bool {
        self.text.starts_with(' ')
    }
}

/// The table whose last column has the heading `last`. Figures end where their headings do.
fn table(output: &str, last: &str) -> Vec<Row> {
    let mut lines = output.lines().skip_while(|line| !line.ends_with(&format!("  {last}")));
    let heading = lines.next().unwrap_or_else(|| panic!("no `{last}` in:\n{output}"));
    let start = heading.len() - last.len();
    let titles = regex::Regex::new(r"\S+( \S+)*").unwrap();
    let titles: Vec<_> = titles.find_iter(&heading[..start]).collect();
    // What follows a table starts in the first column with a word, or is another table's heading.
    let is_row = |line: &&str| {
        !line.trim_start().starts_with(|it: char| it.is_alphabetic())
            || line.starts_with(&" ".repeat(start))
    };
    let row = |line: &str| {
        let letters: Vec<char> = line.chars().collect();
        let figure = |title: &regex::Match| {
            let before: String = letters.iter().take(title.end()).collect();
            let cell = before.rsplit(' ').next().unwrap().replace([',', '%'], "");
            (
                title.as_str().to_owned(),
                cell.split('+').filter_map(|it| it.parse::<f64>().ok()).sum(),
            )
        };
        Row {
            text: letters.iter().skip(start).collect(),
            figures: titles.iter().map(figure).collect(),
        }
    };
    lines.filter(|line| !line.is_empty()).take_while(is_row).map(row).collect()
}

fn sum<'a>(rows: impl IntoIterator<Item = &'a Row>, heading: &str) -> f64 {
    rows.into_iter().map(|row| row.get(heading)).sum()
}

/// Each row that is not indented, with the indented ones after it.
fn entries(rows: &[Row]) -> impl Iterator<Item = (&Row, &[Row])> {
    rows.chunk_by(|_, next| next.is_indented()).map(|rows| (&rows[0], &rows[1..]))
}

struct Case {
    scratch: Scratch,
    raw: RawProfile,
    filter: &'static str,
    limit: usize,
    is_wall: bool,
}

impl Case {
    fn model(&self, subject: Option<&str>) -> Profile {
        #[derive(Parser)]
        struct Filters {
            #[command(flatten)]
            options: Options,
        }
        let words = ["rgmon"].into_iter().chain(self.filter.split_whitespace());
        let mut options = Filters::parse_from(words).options;
        options.measure = if self.is_wall { Measure::Wall } else { Measure::Cpu };
        options.subjects.extend(subject.map(String::from));
        Profile::new(&self.raw, &options)
    }

    fn view(&self, view: &str) -> Checker {
        let wall = if self.is_wall { "--wall" } else { "" };
        let words = format!("report {view} {wall} {} --limit {}", self.filter, self.limit);
        let output = rgmon(&self.scratch, &words).run().assert_success().stdout;
        Checker { words, output }
    }
}

struct Checker {
    words: String,
    output: String,
}

impl Checker {
    /// All times are whole milliseconds, so seconds are printed exactly.
    #[track_caller]
    fn equal(&self, shown: f64, total: f64) {
        self.near(shown, total, 1e-6);
    }

    #[track_caller]
    fn near(&self, shown: f64, total: f64, margin: f64) {
        let Self { words, output } = self;
        assert!((shown - total).abs() <= margin, "{words}: {shown}, not {total}:\n{output}");
    }

    /// Each share is rounded to a tenth.
    #[track_caller]
    fn is_whole(&self, shares: Vec<f64>) {
        self.near(shares.iter().sum(), 100.0, 0.05 * shares.len() as f64 + 1e-6);
    }
}

fn seconds(nanos: impl Iterator<Item = u64>) -> f64 {
    nanos.sum::<u64>() as f64 / 1e9
}

fn check_lists(case: &Case) {
    let model = case.model(None);
    let time = model.sampled_nanos as f64 / 1e9;
    let calls = model.calls().unwrap_or(0) as f64;
    let waits = model.stacks.iter().filter(|stack| stack.state != State::Running);
    let waiting = seconds(waits.map(|stack| stack.nanos));

    let flat = case.view("");
    let modules = case.view("--modules");
    for (view, last) in [(&flat, "function"), (&modules, "module")] {
        let rows = table(&view.output, last);
        view.equal(sum(&rows, "seconds"), time);
        view.equal(sum(&rows, "calls"), calls);
    }

    let graph = case.view("--graph");
    let rows = table(&graph.output, "function");
    graph.equal(sum(entries(&rows).map(|it| it.0), "self"), time);
    graph.equal(sum(entries(&rows).map(|it| it.0), "calls"), calls);
    for (entry, edges) in entries(&rows) {
        let name = entry.text.split(' ').next();
        if let Some(function) = model.functions.iter().find(|it| Some(&*it.name) == name) {
            let callers = sum(edges.iter().filter(|row| row.text.contains('←')), "calls");
            graph.equal(callers + function.recursive_calls as f64, entry.get("calls"));
        }
    }

    let mut grouped = vec![("--threads", "thread and its top functions", time)];
    if waiting > 0.0 {
        grouped.push(("--waits", "wait, its targets and its callers", waiting));
        flat.equal(sum(&table(&flat.output, "where, and for what"), "seconds"), waiting);
    }
    for (option, last, total) in grouped {
        let view = case.view(option);
        let rows = table(&view.output, last);
        view.equal(sum(entries(&rows).map(|it| it.0), "seconds"), total);
        for (entry, parts) in entries(&rows).filter(|(entry, _)| !entry.text.starts_with('…')) {
            // A wait is divided twice: by target, and by caller if it has several.
            let (callers, others): (Vec<_>, Vec<_>) =
                parts.iter().partition(|row| row.text.contains('←') || row.text.contains("caller"));
            view.equal(sum(others, "seconds"), entry.get("seconds"));
            if !callers.is_empty() {
                view.equal(sum(callers, "seconds"), entry.get("seconds"));
            }
        }
    }

    let processes = case.view("--processes");
    let rows = table(&processes.output, "process and its top functions");
    processes.is_whole(rows.iter().map(|row| row.get("share")).collect());

    // A function's own row repeats the time of its lines.
    let lines = case.view("--lines");
    let mut rows = table(&lines.output, "source");
    rows.retain(|row| row.get("line") > 0.0 || row.text.starts_with('…'));
    lines.is_whole(rows.iter().map(|row| row.get("self")).collect());
    let made: u64 = model.edges.iter().filter_map(|edge| edge.calls).sum();
    lines.equal(sum(&rows, "calls"), made as f64);
}

/// Under each node, the branches have all the time that goes on from it, and all its calls.
fn check_tree(case: &Case, direction: &str) {
    let (model, view) =
        (case.model(Some("a")), case.view(&format!("--{direction} a --depth {DEPTH}")));
    let name_of = |id: usize| &*model.functions[id].name;
    let from_root = model.stacks.iter().filter_map(|stack| {
        let mut names: Vec<&str> = stack.frames.iter().map(|it| name_of(it.function)).collect();
        names.dedup();
        if direction == "callees" {
            names.reverse();
        }
        Some((names.split_off(names.iter().position(|name| *name == "a")?), stack.nanos))
    });
    let stacks: Vec<(Vec<&str>, u64)> = from_root.collect();

    let rows = table(&view.output, &format!("function and its {direction}"));
    let is_drawing = |letter: char| " │├└─".contains(letter);
    let level = |row: &Row| row.text.chars().take_while(|it| is_drawing(*it)).count() / 3;
    let mut path = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let name = row.text.trim_start_matches(is_drawing).split(' ').next().unwrap();
        path.truncate(level(row));
        path.push(name);
        if name == "…" || level(row) == DEPTH {
            continue;
        }
        let below = rows[index + 1..].iter().take_while(|it| level(it) > level(row));
        let branches: Vec<&Row> = below.filter(|it| level(it) == level(row) + 1).collect();
        let here = || stacks.iter().filter(|it| it.0.starts_with(&path));
        // Beside other callers, the time that has none gets a line too.
        let has_callers = direction == "callers" && here().any(|it| it.0.len() > path.len());
        let going_on = here().filter(|it| it.0.len() > path.len() || has_callers);
        view.equal(sum(branches.clone(), "seconds"), seconds(going_on.map(|it| it.1)));

        let id = model.functions.iter().position(|function| function.name == name).unwrap();
        let function = &model.functions[id];
        let calls = match direction {
            "callers" => function.calls.unwrap_or(0),
            _ => model.edges_from(id).iter().filter_map(|edge| edge.calls).sum(),
        };
        let shows_recursion = index == 0 && direction == "callers";
        let calls = if shows_recursion { calls } else { calls - function.recursive_calls };
        view.equal(sum(branches, "calls"), calls as f64);
    }
}

fn check_diff(case: &Case) {
    let words = format!("diff old.pb rgmon.pb {} --limit {}", case.filter, case.limit);
    let view =
        Checker { output: rgmon(&case.scratch, &words).run().assert_success().stdout, words };
    let (model, rows) = (case.model(None), table(&view.output, "function"));
    view.equal(sum(&rows, "new self"), model.sampled_nanos as f64 / 1e9);
    view.equal(sum(&rows, "new calls"), model.calls().unwrap_or(0) as f64);
}

#[test]
fn rows_and_the_rest_add_up_in_every_view_under_every_filter() {
    let mut random = fastrand::Rng::with_seed(1);
    for filter in FILTERS {
        for (limit, is_wall) in [(0, false), (1, true), (2, false), (3, true)] {
            let is_wall = is_wall || filter == "--idle";
            let (scratch, raw) = (Scratch::new(), random_profile(&mut random));
            raw.write(&scratch.path("rgmon.pb")).unwrap();
            let case = Case { scratch, raw, filter, limit, is_wall };
            check_lists(&case);
            check_tree(&case, "callers");
            check_tree(&case, "callees");
            if !is_wall {
                random_profile(&mut random).write(&case.scratch.path("old.pb")).unwrap();
                check_diff(&case);
            }
        }
    }
}
