//! One test of another project, and how it is run: without privileges, in a folder and a PID
//! namespace of its own, so that it can signal no other process and leaves none behind.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Context, Result};

use crate::tools;

/// Several times what the slowest test takes on a busy machine.
const TIME_LIMIT: Duration = Duration::from_secs(300);
/// When root runs the tests, each worker is another user from here up. Limits on processes and
/// queued signals are per user, and some tests exhaust them.
const FIRST_USER: u32 = 61000;

#[derive(Default)]
pub struct Case {
    pub name: String,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Files to copy into the test's folder, each with its name there.
    pub files: Vec<(PathBuf, String)>,
    /// The compiler's arguments, if the first file may have to be built.
    pub build: Vec<PathBuf>,
    /// `NAME=VALUE`, for the runs with and without rgmon alike.
    pub variables: Vec<&'static str>,
    /// Lines of output that start in one of these ways are part of the result.
    pub result_prefixes: &'static [&'static str],
    /// It may sleep for minutes, so it is started before the others.
    pub is_slow: bool,
    /// Whether CI runs it.
    pub is_quick: bool,
}

/// What must be the same with and without rgmon.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outcome {
    pub ending: Ending,
    pub lines: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Exit(i32),
    Signal(i32),
    Hang,
}

pub struct Run {
    pub outcome: Outcome,
    pub output: String,
    pub left_a_profile: bool,
}

impl Case {
    /// A test that runs a copy of `program`, since the test's user may not reach the original.
    pub fn of_program(name: &str, program: PathBuf, arguments: &[&str]) -> Self {
        Self {
            name: name.into(),
            command: ["./test"].iter().chain(arguments).map(|&word| word.into()).collect(),
            files: vec![(program, "test".into())],
            ..Self::default()
        }
    }

    /// Builds the program if need be. False if it does not compile on this system.
    pub fn compile(&self) -> Result<bool> {
        let Some((program, _)) = self.files.first().filter(|(program, _)| !program.exists()) else {
            return Ok(true);
        };
        let partial = program.with_added_extension(std::process::id().to_string());
        let compiler = Command::new("cc").args(&self.build).arg("-o").arg(&partial).output()?;
        Ok(compiler.status.success() && fs::rename(partial, program).is_ok())
    }

    /// `variables` are `NAME=VALUE`, and reach the test's program only.
    pub fn run(&self, worker: u32, variables: &[String]) -> Result<Run> {
        let scratch = tempfile::Builder::new().prefix("rgmon-hosts-").tempdir()?;
        let [work, profiles, log] = ["work", "profiles", "log"].map(|it| scratch.path().join(it));
        for folder in [scratch.path(), &work, &profiles] {
            fs::create_dir_all(folder)?;
            fs::set_permissions(folder, Permissions::from_mode(0o777))?;
        }
        for (file, name) in &self.files {
            // A file that we had open for writing could be inherited by another worker's child,
            // and then not be run. So another process copies it.
            let mut install = Command::new("install");
            tools::output_of(install.arg("-D").arg(file).arg(work.join(name)))?;
        }
        let output = File::create(&log)?;
        let mut command = isolated(worker, &work);
        command.arg(format!("RGMON_DIR={}", profiles.display()));
        command.args(&self.variables).args(variables).args(&self.command);
        let ending = wait(command.stdout(output.try_clone()?).stderr(output))?;

        let output = String::from_utf8_lossy(&fs::read(log)?).into_owned();
        let is_result = |line: &&str| self.result_prefixes.iter().any(|it| line.starts_with(it));
        let lines = output.lines().filter(is_result).map(String::from).collect();
        let left_a_profile = !tools::names_in(&profiles)?.is_empty();
        Ok(Run { outcome: Outcome { ending, lines }, output, left_a_profile })
    }
}

/// A command line that ends in `env`, for variables and then a program to be added.
pub fn isolated(worker: u32, folder: &Path) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--pid", "--fork", "--kill-child", "--mount-proc", "--ipc"]);
    let is_root = tools::is_root();
    if !is_root {
        command.arg("--map-current-user");
    }
    // Process 1 is deaf to many signals, so a shell takes that place.
    command.args(["sh", "-c", r#""$@"; exit $?"#, "sh", "setsid"]);
    if is_root {
        let user = (FIRST_USER + worker).to_string();
        command.args(["setpriv", "--clear-groups", "--reuid", &user, "--regid", &user]);
    }
    command.args(["prlimit", "--core=0:", "env", "--default-signal", "--ignore-environment"]);
    command.args(["PATH=/usr/bin:/bin", "LANG=C.UTF-8"]);
    command.args(["HOME", "TMPDIR"].map(|name| format!("{name}={}", folder.display())));
    command.current_dir(folder).stdin(Stdio::null());
    command
}

fn wait(command: &mut Command) -> Result<Ending> {
    let mut child = command.spawn().context("cannot run unshare")?;
    let start = Instant::now();
    while start.elapsed() < TIME_LIMIT {
        match child.try_wait()?.map(|status| status.code().unwrap_or(-1)) {
            // That is how the shell reports a signal.
            Some(code @ 129..=192) => return Ok(Ending::Signal(code - 128)),
            Some(code) => return Ok(Ending::Exit(code)),
            None => thread::sleep((start.elapsed() / 8).min(Duration::from_millis(100))),
        }
    }
    child.kill()?;
    child.wait()?;
    Ok(Ending::Hang)
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.ending {
            Ending::Exit(0) => write!(formatter, "passed")?,
            Ending::Exit(code) => write!(formatter, "exit {code}")?,
            Ending::Signal(signal) => write!(formatter, "killed by signal {signal}")?,
            Ending::Hang => write!(formatter, "hung")?,
        }
        self.lines.iter().try_for_each(|line| write!(formatter, " [{line}]"))
    }
}
