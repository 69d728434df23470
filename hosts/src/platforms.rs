//! Runs the runtime's own tests, with the installed libraries, on other libcs and compilers.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rgmon_tests::repository;

use crate::results::Results;
use crate::{Options, tools};

/// Tests that build no program with the platform's compilers.
const SYSTEM_ONLY: [&str; 2] = ["real_programs::", "cargo_build::"];

const SKIP_ROOT_TESTS: &str = "scripts/skip-root-tests.sh";

/// How many random programs the differential test of signals tries on this system.
const SIGNAL_SEEDS: &str = "1500";

/// The tests that CI runs. Together they reach every part of `src/os/libc`.
const QUICK: [&str; 8] = [
    "platforms::",
    "modules::a_linked_or_loaded_library",
    "modules::patched_plug_ins",
    "endings::aborts",
    "execs::every_exec_function",
    "forks::a_child_starts_from_zero",
    "unharmed::sampling_wakes_no_waiting_thread",
    "past_wrappers::libcs_own_threads",
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Platform {
    /// This system's libc and compilers
    System,
    /// The same with perf events refused, as in Docker, and so with no fine clock
    TickOnly,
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

/// Prints the failures and the totals. True if every chosen platform could be had, and passed.
pub fn run(platforms: &[Platform], options: &Options) -> Result<bool> {
    tools::need("test-all")?;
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
        matches!(self, Self::TickOnly | Self::Glibc228 | Self::Musl)
    }

    fn test(self, libraries: &Path, options: &Options) -> Result<Results> {
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        cargo.args(["test", "--locked", "--workspace", "--test", "runtime", "--"]);
        cargo
            .current_dir(repository())
            .env("RUST_BACKTRACE", "0")
            .env("RGMON_TEST_LIBRARIES", libraries);
        if self == Self::TickOnly {
            cargo.env("RGMON_TEST_NO_PERF_EVENTS", "1");
        } else if self != Self::System {
            cargo.env(
                "RGMON_TEST_PLATFORM",
                tools::prepared("prepare-platform.sh", &tools::name_of(&self))?,
            );
        }
        if self == Self::System {
            cargo.env("SIGNAL_SEEDS", SIGNAL_SEEDS);
        }
        let skips = tools::output_of(&mut Command::new(repository().join(SKIP_ROOT_TESTS)))?;
        cargo.arg("--include-ignored").args(skips.lines());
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
        Ok(Results::parse(&report, &tools::name_of(&self)))
    }
}
