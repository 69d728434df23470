//! Runs the project's scripts and other short commands.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use rgmon_tests::repository;

/// The name by which the command line knows a suite or a platform.
pub fn name_of(part: &impl ValueEnum) -> String {
    part.to_possible_value().expect("no part is hidden").get_name().into()
}

pub fn is_root() -> bool {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

/// What a command prints. Its messages go to our standard error.
pub fn output_of(command: &mut Command) -> Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output =
        command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {name}"))?;
    ensure!(output.status.success(), "{name} failed: {}", output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The folder in the cache that a script in `hosts/scripts` makes for `name`.
pub fn prepared(script: &str, name: &str) -> Result<PathBuf> {
    let script = repository().join("hosts/scripts").join(script);
    Ok(output_of(Command::new(script).arg(name))?.trim_end().into())
}

/// Installs the Debian packages for a job of `scripts/need-tools.sh`, or fails and names them.
pub fn need(job: &str) -> Result<()> {
    output_of(Command::new(repository().join("scripts/need-tools.sh")).arg(job)).map(drop)
}

/// The names in a folder, sorted.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))?;
    let mut names: Vec<String> =
        entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.sort();
    Ok(names)
}
