//! Runs the project's scripts and other short commands.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package is inside the checkout")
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
