//! Runs the command and reads what it prints.

use std::path::Path;

use rgmon_tests::{Outcome, Run, Scratch};
use serde_json::Value;

pub const RGMON: &str = env!("CARGO_BIN_EXE_rgmon");

/// The command with `words` as its first arguments, and a cache of its own.
pub fn rgmon(scratch: &Scratch, words: &str) -> Run {
    let command = scratch.command(RGMON).env("XDG_CACHE_HOME", scratch.tmp().join("cache"));
    command.args(words.split_whitespace())
}

/// What a command that succeeds without a warning prints.
#[track_caller]
pub fn output(scratch: &Scratch, words: &str) -> String {
    rgmon(scratch, words).run().assert_clean().stdout
}

/// Profiles `program` with `rgmon run`, and reports on it.
#[track_caller]
pub fn profile(scratch: &Scratch, program: &Path, arguments: &[&str]) -> Report {
    rgmon(scratch, "run --quiet").arg(program).args(arguments).run().assert_clean();
    Report::of(scratch, "")
}

/// Asserts exit status 1 and a single line of error that holds each of `parts`.
#[track_caller]
pub fn assert_refused(outcome: Outcome, parts: &[&str]) {
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
    assert!(outcome.stderr.starts_with("rgmon: "), "{outcome}");
    assert_mentions(&outcome.stderr, parts);
}

/// Runs of spaces, which only align columns, count as one.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    let squeezed = rows(text).join("\n");
    for part in parts {
        assert!(squeezed.contains(part), "no `{part}` in:\n{text}");
    }
}

/// The lines of `text`, with single spaces between their words.
pub fn rows(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// Sampled time is within a wide margin of what the program burned.
#[track_caller]
pub fn assert_about(seconds: f64, expected: f64) {
    assert!((0.5 * expected..1.6 * expected).contains(&seconds), "{seconds} s, not {expected} s");
}

/// The output of `rgmon report --json`.
pub struct Report(pub Value);

impl Report {
    #[track_caller]
    pub fn of(scratch: &Scratch, words: &str) -> Self {
        Self::from(rgmon(scratch, "report --json").args(words.split_whitespace()))
    }

    #[track_caller]
    pub fn from(command: Run) -> Self {
        Self(serde_json::from_str(&command.run().assert_success().stdout).expect("JSON"))
    }

    pub fn list(&self, key: &str) -> &[Value] {
        self.0[key].as_array().expect("a list")
    }

    pub fn names(&self) -> Vec<&str> {
        self.list("functions").iter().filter_map(|function| function["name"].as_str()).collect()
    }

    #[track_caller]
    pub fn function(&self, name: &str) -> &Value {
        let found = self.list("functions").iter().find(|function| function["name"] == name);
        found.unwrap_or_else(|| panic!("no {name} among {:?}", self.names()))
    }

    #[track_caller]
    pub fn edge(&self, caller: &str, callee: &str) -> &Value {
        let mut edges = self.list("edges").iter();
        let found = edges.find(|edge| edge["caller"] == caller && edge["callee"] == callee);
        found.unwrap_or_else(|| panic!("no {caller} → {callee} in {:#}", self.0["edges"]))
    }

    #[track_caller]
    pub fn calls(&self, name: &str) -> Option<u64> {
        self.function(name)["calls"].as_u64()
    }

    #[track_caller]
    pub fn self_seconds(&self, name: &str) -> f64 {
        number(&self.function(name)["self_seconds"])
    }

    #[track_caller]
    pub fn total_seconds(&self, name: &str) -> f64 {
        number(&self.function(name)["total_seconds"])
    }
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
