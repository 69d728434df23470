//! Exports profiles with known answers, and reads each format back with its real reader.

mod callgrind;
mod command;
mod difference;
mod dot;
mod fixtures;
mod folded;
mod jobs;
mod page;
mod pprof;
mod properties;
mod real_program;

use rgmon_tests::{Run, Scratch};

fn rgmon_export(scratch: &Scratch, arguments: &str) -> Run {
    scratch.command(env!("CARGO_BIN_EXE_rgmon")).arg("export").args(arguments.split_whitespace())
}

/// The standard output of an export that must succeed quietly.
#[track_caller]
fn export(scratch: &Scratch, arguments: &str) -> String {
    rgmon_export(scratch, arguments).run().assert_clean().stdout
}

/// The standard output of a reader that must have no complaint.
#[track_caller]
fn read_with(scratch: &Scratch, reader: &str, arguments: &[&str]) -> String {
    scratch.command(reader).args(arguments).run().assert_clean().stdout
}

/// The text of each `name` element in an XML file, which must be well formed.
fn xml_texts(scratch: &Scratch, file: &str, name: &str) -> Vec<String> {
    let ask = |query: String| {
        let answer = read_with(scratch, "xmllint", &["--nonet", "--xpath", &query, file]);
        answer.trim_end_matches('\n').to_owned()
    };
    let elements = format!("//*[local-name()='{name}']");
    let count: usize = ask(format!("count({elements})")).parse().expect("a number");
    (1..=count).map(|number| ask(format!("string(({elements})[{number}])"))).collect()
}

/// Asserts that some line is `expected`, however its words are spaced.
#[track_caller]
fn assert_has_line(text: &str, expected: &str) {
    let found = text.lines().any(|line| line.split_whitespace().eq(expected.split_whitespace()));
    assert!(found, "no line `{expected}` in\n{text}");
}
