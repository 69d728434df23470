//! Reads a profile through `rgmon report --json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Deserialize;

use crate::programs::output_of;

/// The row that holds the profiler's own time.
const PROFILER: &str = "[rgmon]";

#[derive(Deserialize)]
pub struct Profile {
    functions: Vec<Function>,
    threads: Vec<Thread>,
}

#[derive(Deserialize)]
struct Thread {
    in_step: bool,
}

#[derive(Deserialize)]
struct Function {
    /// The short name depends on which namesakes a profile happens to have.
    #[serde(rename = "full_name")]
    name: String,
    self_seconds: f64,
    calls: Option<u64>,
}

impl Profile {
    /// The sum of the files.
    pub fn read(command: &Path, files: &[PathBuf]) -> Result<Self> {
        let mut report = Command::new(command);
        Ok(serde_json::from_str(&output_of(report.args(["report", "--json"]).args(files))?)?)
    }

    fn seconds_where(&self, is_wanted: impl Fn(&str) -> bool) -> f64 {
        let wanted = self.functions.iter().filter(|function| is_wanted(&function.name));
        // Unlike `sum`, this gives no negative zero.
        wanted.fold(0.0, |sum, function| sum + function.self_seconds)
    }

    /// In percent of all sampled time.
    pub fn profilers_share(&self) -> f64 {
        100.0 * self.seconds_where(|name| name == PROFILER) / self.seconds_where(|_| true)
    }

    /// Each function's self time, in percent of the program's own time.
    pub fn shares(&self) -> BTreeMap<&str, f64> {
        let total = self.seconds_where(|name| name != PROFILER);
        let mut shares = BTreeMap::new();
        for function in self.functions.iter().filter(|it| it.name != PROFILER) {
            *shares.entry(&*function.name).or_default() += 100.0 * function.self_seconds / total;
        }
        shares
    }

    /// How many threads are marked as in step with the tick.
    pub fn threads_in_step(&self) -> usize {
        self.threads.iter().filter(|thread| thread.in_step).count()
    }

    /// The calls of each function that has any.
    pub fn counts(&self) -> BTreeMap<&str, u64> {
        let mut counts = BTreeMap::new();
        for function in &self.functions {
            if let Some(calls @ 1..) = function.calls {
                *counts.entry(&*function.name).or_default() += calls;
            }
        }
        counts
    }
}
