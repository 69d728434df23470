//! Runs the runtime's own tests, with the installed libraries, on other libcs and compilers.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rgmon_tests::{platform::LACKING, repository};

use crate::{Options, tools};

/// Tests that build no program with the platform's compilers.
const SYSTEM_ONLY: [&str; 2] = ["real_programs::", "cargo_build::"];

/// The tests that CI runs. Together they reach every part of `src/os/libc`.
const QUICK: [&str; 6] = [
    "builds::time_goes_to_the_right_function_in_every_link",
    "platforms::",
    "modules::",
    "endings::",
    "forks::",
    "past_wrappers::",
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Platform {
    /// This system's libc and compilers
    System,
    /// As in RHEL 7
    #[value(name = "glibc-2.17")]
    Glibc217,
    /// As in RHEL 8
    #[value(name = "glibc-2.28")]
    Glibc228,
    /// As in RHEL 9
    #[value(name = "glibc-2.34")]
    Glibc234,
    /// That of Debian unstable
    GlibcNewest,
    /// Debian's musl-gcc
    Musl,
    #[value(name = "gcc-16")]
    Gcc16,
    /// The newest that conda-forge has
    ClangNewest,
}

/// The names of the tests, by result.
#[derive(Debug, Default, PartialEq)]
struct Results {
    passed: Vec<String>,
    /// They passed as far as the platform let them. Each has what was lacking after its name.
    incomplete: Vec<String>,
    failed: Vec<String>,
}

/// Prints the failures and the totals. True if every chosen platform could be had, and passed.
pub fn run(platforms: &[Platform], options: &Options) -> Result<bool> {
    tools::need("test")?;
    let libraries = std::path::absolute(options.library.parent().unwrap_or(Path::new("")))?;
    let (mut rows, mut all_passed) = (Vec::new(), true);
    for platform in platforms {
        let name = tools::name_of(platform);
        eprintln!("testing on {name}");
        match platform.test(&libraries, options) {
            Ok(Results { passed, incomplete, failed }) => {
                incomplete.iter().for_each(|test| println!("Incomplete: {name} {test}"));
                failed.iter().for_each(|test| println!("Failed: {name} {test}"));
                all_passed &= failed.is_empty();
                let [passed, incomplete, failed] = [passed, incomplete, failed].map(|it| it.len());
                rows.push(format!("| {name} | {passed} | {incomplete} | {failed} |"));
            }
            Err(error) => {
                all_passed = false;
                rows.push(format!("| {name} | not tested: {error:#} | | |"));
            }
        }
    }
    println!("\n| Platform | Passed | Incomplete | Failed |\n|---|--:|--:|--:|");
    rows.iter().for_each(|row| println!("{row}"));
    Ok(all_passed)
}

impl Platform {
    pub fn is_quick(self) -> bool {
        matches!(self, Self::Glibc228 | Self::Musl)
    }

    fn test(self, libraries: &Path, options: &Options) -> Result<Results> {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.args(["test", "--locked", "--workspace", "--test", "runtime", "--"]);
        cargo.current_dir(repository()).env("RGMON_TEST_LIBRARIES", libraries);
        if self != Self::System {
            cargo.env(
                "RGMON_TEST_PLATFORM",
                tools::prepared("prepare-platform.sh", &tools::name_of(&self))?,
            );
        }
        if tools::is_root() {
            cargo.arg("--include-ignored");
        }
        cargo.args(SYSTEM_ONLY.iter().flat_map(|test| ["--skip", test]));
        match options.quick && options.only.is_empty() {
            true => cargo.args(QUICK),
            false => cargo.args(&options.only),
        };
        let output = cargo.output().context("cannot run cargo")?;
        let report = String::from_utf8_lossy(&output.stdout);
        if !report.contains("\ntest result: ") {
            eprint!("{report}{}", String::from_utf8_lossy(&output.stderr));
        }
        ensure!(report.contains("\ntest result: "), "the tests did not run to their end");
        Ok(Results::parse(&report))
    }
}

impl Results {
    /// Reads what Rust's test runner has printed, and shows the output of each failure.
    fn parse(report: &str) -> Self {
        let passed = |line: &str| Some(line.strip_prefix("test ")?.strip_suffix(" ... ok")?.into());
        let mut results =
            Self { passed: report.lines().filter_map(passed).collect(), ..Self::default() };
        for failure in report.split("\n---- ").skip(1) {
            let (name, output) = failure.split_once(" stdout ----").unwrap_or((failure, ""));
            match what_is_lacking(output) {
                Some(lacking) => results.incomplete.push(format!("{name}, without {lacking}")),
                None => {
                    println!("---- {name}{}", output.split("\nfailures:\n").next().unwrap_or(""));
                    results.failed.push(name.into());
                }
            }
        }
        results
    }
}

/// `None` if the test failed for any other reason too.
fn what_is_lacking(output: &str) -> Option<String> {
    /// How often the tests try a case whose sampled time is off.
    const TRIES: usize = 4;
    let panics =
        output.split(" panicked at ").skip(1).map(|panic| panic.lines().nth(1).unwrap_or(""));
    // A test that goes through cases ends with a list of those that did not pass.
    let panics: Vec<&str> = panics.filter(|message| !message.starts_with("failed: [")).collect();
    let is_mistimed = |message: &&str| message.starts_with("mistimed: ");
    let mut lacking: Vec<&str> = (panics.iter().filter(|message| !is_mistimed(message)))
        .map(|message| message.strip_prefix(LACKING))
        .collect::<Option<_>>()?;
    lacking.sort_unstable();
    lacking.dedup();
    let always_mistimed = panics.windows(TRIES).any(|tries| tries.iter().all(is_mistimed));
    (!lacking.is_empty() && !always_mistimed).then(|| lacking.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_platform_lacks_excuses_a_failure() {
        let panic = |message: &str| format!("thread 't' panicked at a.rs:1:1:\n{message}\n");
        let lacks = panic(&format!("{LACKING}g++")) + &panic("failed: [Static]");
        let report = format!(
            "test a ... ok\ntest b ... FAILED\n\n---- b stdout ----\n{lacks}\n---- c stdout ----\n\
             {lacks}{}\n---- d stdout ----\n{lacks}{}",
            panic("3 is not 4"),
            panic("mistimed: 1 s").repeat(4),
        );
        let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        let (passed, incomplete) = (names(&["a"]), names(&["b, without g++"]));
        assert_eq!(
            Results::parse(&report),
            Results { passed, incomplete, failed: names(&["c", "d"]) }
        );
    }
}
