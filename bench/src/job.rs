//! Runs one command in a folder of its own, and says what it cost.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, io};

use anyhow::{Result, bail, ensure};
use tempfile::TempDir;

/// Built from `programs/measure.c`.
const LAUNCHER: &str = concat!(env!("OUT_DIR"), "/measure");
/// The exit code that the launcher reports for a command that does not exist.
const NOT_FOUND: i32 = 127;

/// A command that can be run many times.
#[derive(Clone)]
pub struct Job {
    words: Vec<OsString>,
    variables: Vec<(&'static str, OsString)>,
    input: Option<PathBuf>,
    product: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub struct Cost {
    /// User and system time, of the process and its children.
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    /// Resident memory of the largest process.
    pub peak_bytes: f64,
    pub file_bytes: f64,
}

pub struct Outcome {
    pub cost: Cost,
    pub output: Vec<u8>,
    /// Holds the files that the job wrote.
    pub folder: TempDir,
}

impl Job {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let words = vec![program.as_ref().into()];
        Self { words, variables: Vec::new(), input: None, product: None }
    }

    pub fn arg(mut self, word: impl AsRef<OsStr>) -> Self {
        self.words.push(word.as_ref().into());
        self
    }

    pub fn args(self, words: &[&str]) -> Self {
        words.iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().into()));
        self
    }

    pub fn input(self, file: PathBuf) -> Self {
        Self { input: Some(file), ..self }
    }

    /// Names a file that must appear: a profiler that was not loaded would look very fast.
    pub fn writes(self, file: &'static str) -> Self {
        Self { product: Some(file), ..self }
    }

    /// Puts a command, given as words between spaces, in front.
    pub fn under(mut self, wrapper: &str) -> Self {
        self.words.splice(..0, wrapper.split(' ').map(OsString::from));
        self
    }

    /// Puts the words of another job in front.
    pub fn behind(mut self, wrapper: Self) -> Self {
        self.words.splice(..0, wrapper.words);
        self
    }

    pub fn command(&self, folder: &Path) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).current_dir(folder).env_clear();
        command.envs(env::var_os("PATH").map(|path| ("PATH", path))).envs(self.variables.clone());
        command
    }

    pub fn run(&self) -> Result<Outcome> {
        let name = Path::new(&self.words[0]).file_name().unwrap_or_default().display();
        let (folder, streams) = (TempDir::new()?, TempDir::new()?);
        let (output, errors) = (streams.path().join("out"), streams.path().join("err"));
        let figures = streams.path().join("figures");
        let launched = self.clone().behind(Self::new(LAUNCHER).arg(&figures));
        let mut command = launched.command(folder.path());
        command.stdout(File::create(&output)?).stderr(File::create(&errors)?);
        command.stdin(match &self.input {
            Some(file) => Stdio::from(File::open(file)?),
            None => Stdio::null(),
        });
        ensure!(command.status()?.success(), "cannot start {name}");
        let (status, cpu_seconds, wall_seconds, peak_bytes) =
            serde_json::from_slice(&fs::read(figures)?)?;
        let status = ExitStatus::from_raw(status);

        let errors = String::from_utf8_lossy(&fs::read(errors)?).into_owned();
        let last_words =
            errors.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no message");
        if status.code() == Some(NOT_FOUND) && errors.is_empty() {
            bail!("{name} is missing");
        }
        if !status.success() {
            bail!("{name} failed, {status}: {last_words}");
        }
        if let Some(file) = self.product.filter(|file| !folder.path().join(file).exists()) {
            bail!("{name} wrote no {file}: {last_words}");
        }
        let file_bytes = bytes_under(folder.path())? as f64;
        let cost = Cost { cpu_seconds, wall_seconds, peak_bytes, file_bytes };
        Ok(Outcome { cost, output: fs::read(output)?, folder })
    }
}

fn bytes_under(path: &Path) -> io::Result<u64> {
    let metadata = path.symlink_metadata()?;
    if !metadata.is_dir() {
        return Ok(metadata.len());
    }
    path.read_dir()?.map(|entry| bytes_under(&entry?.path())).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Job {
        Job::new("sh").args(&["-c", script])
    }

    fn failure(job: Job) -> String {
        job.run().err().expect("a failure").to_string()
    }

    #[test]
    fn counts_files_in_subfolders_but_not_the_output() {
        let outcome = shell("mkdir d; echo 123 >d/a; echo 4 >b; echo hello").run().unwrap();
        assert_eq!(outcome.cost.file_bytes, 6.0);
        assert_eq!(outcome.output, b"hello\n");
    }

    #[test]
    fn peak_memory_is_the_jobs_own() {
        let ours = std::hint::black_box(vec![1u8; 64 << 20]);
        assert!(shell("true").run().unwrap().cost.peak_bytes < ours.len() as f64 / 2.0);
    }

    #[test]
    fn names_what_is_missing_crashes_or_writes_no_profile() {
        assert_eq!(failure(shell("true").under("no-such-peer record")), "no-such-peer is missing");
        assert_eq!(
            failure(shell("echo dying >&2; kill -KILL $$")),
            "sh failed, signal: 9 (SIGKILL): dying"
        );
        assert_eq!(failure(shell("true").writes("gmon.out")), "sh wrote no gmon.out: no message");
    }
}
