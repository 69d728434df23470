//! The test suites of other projects. Each is turned into a list of cases.

mod posix;

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::case::Case;
use crate::tools::{self, name_of, names_in, output_of};

/// Debian's own, which its package of tests belongs to.
const PYTHON: &str = "/usr/bin/python3";
/// Makes rgmon sample a program that was not built with `-pg`.
const ALWAYS: &str = "RGMON_ALWAYS=1";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Suite {
    /// CPython's tests of signals, faulthandler, threads and subprocesses
    Python,
    /// The Boehm collector's tests
    Boehm,
    /// Go's tests of os/signal, built with cgo
    Go,
    /// Our program on Boost.Context and Boost.Fiber
    Fibers,
    /// The Open POSIX Test Suite on signals, threads, timers, fork and aio
    Posix,
}

impl Suite {
    /// Whether any of its cases is quick, so that CI need not prepare the others.
    pub fn has_quick_cases(self) -> bool {
        matches!(self, Self::Posix | Self::Python | Self::Fibers)
    }

    /// Fetches and builds the suite if need be.
    pub fn cases(self) -> Result<Vec<Case>> {
        tools::need(&format!("hosts-{}", name_of(&self)))?;
        let folder = || tools::prepared("prepare-suite.sh", &name_of(&self));
        match self {
            Self::Python => python(),
            Self::Boehm => boehm(&folder()?),
            Self::Go => go(&folder()?),
            Self::Fibers => fibers(&folder()?),
            Self::Posix => posix::cases(&folder()?),
        }
    }
}

/// A case for each class of tests, since starting Python for each test would take too long.
fn python() -> Result<Vec<Case>> {
    const MODULES: [&str; 7] = [
        "test_subprocess",
        "test_signal",
        "test_faulthandler",
        "test_threading",
        "test_thread",
        "test_threadsignals",
        "test_file_eintr",
    ];
    const QUICK: [&str; 3] =
        ["test_signal.PosixTests", "test_signal.ItimerTest", "test_threadsignals.ThreadSignals"];
    let tests = output_of(Command::new(PYTHON).args(["-m", "test", "--list-cases"]).args(MODULES))?;
    let mut classes: Vec<&str> = tests
        .lines()
        .filter_map(|test| Some(test.strip_prefix("test.")?.rsplit_once('.')?.0))
        .collect();
    classes.dedup();
    let case = |class: &str| Case {
        name: class.into(),
        command: [PYTHON, "-m", "unittest", &format!("test.{class}")].map(String::from).into(),
        variables: vec![ALWAYS],
        // The last line counts the tests that failed or were skipped.
        result_prefixes: &["FAIL: ", "ERROR: ", "FAILED (", "OK ("],
        is_quick: QUICK.contains(&class),
        ..Case::default()
    };
    Ok(classes.into_iter().map(case).collect())
}

fn boehm(folder: &Path) -> Result<Vec<Case>> {
    let built = folder.join("built");
    let case = |name: &str, program: &str| Case::of_program(name, built.join(program), &[]);
    // This one finds written pages by catching SIGSEGV, where the others ask the kernel.
    let variables = vec!["GC_ENABLE_INCREMENTAL=1", "GC_USE_GETWRITEWATCH=0"];
    let mut cases = vec![Case { variables, ..case("gctest-mprotect", "gctest") }];
    cases.extend(names_in(&built)?.iter().map(|name| case(name, name)));
    Ok(cases)
}

fn go(folder: &Path) -> Result<Vec<Case>> {
    let program = folder.join("signal.test");
    let names = output_of(Command::new(&program).arg("-test.list=^Test"))?;
    let case = |name: &str| Case {
        variables: vec![ALWAYS],
        ..Case::of_program(name, program.clone(), &[&format!("-test.run=^{name}$")])
    };
    Ok(names.lines().map(case).collect())
}

fn fibers(folder: &Path) -> Result<Vec<Case>> {
    let program = folder.join("fibers");
    // Without an argument it lists its modes, and leaves a gmon.out.
    let modes = output_of(Command::new(&program).current_dir(folder))?;
    let case = |mode: &str| Case {
        // Lazy binding alone would overflow the smallest stacks.
        variables: vec!["LD_BIND_NOW=1"],
        result_prefixes: &["result "],
        is_quick: true,
        ..Case::of_program(mode, program.clone(), &[mode])
    };
    Ok(modes.lines().map(case).collect())
}
