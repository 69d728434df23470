//! From the files on a command line to a model.

mod family;
mod overlap;
mod reader;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::Args;

use crate::binary::elf::Elf;
use crate::model::{Measure, Options, Profile};
use crate::raw::RawProfile;
use crate::text::Progress;
pub use family::hint_at_family;
pub use reader::{Binaries, DebugFiles, Reader};

pub const DEFAULT_FILE: &str = "rgmon.pb";
/// Where `rgmon run` keeps the [`DEFAULT_FILE`] that it replaces.
pub const OLD_FILE: &str = "rgmon.pb.old";
pub const GPROF_FILE: &str = "gmon.out";
pub const NOT_WATCHED: &str = "has no record of waiting; take one with `rgmon run --wall`, or `rgmon dump --seconds N --wall`";

/// The arguments of every command that reads one profile.
#[derive(Args, Clone, Debug, Default)]
pub struct Input {
    /// Profiles to read and sum: rgmon.pb or gmon.out files [default: rgmon.pb]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub binaries: Binaries,
    #[command(flatten)]
    pub options: Options,
    /// Go by CPU time and waiting together; the profile must have been taken with --wall
    #[arg(long)]
    pub wall: bool,
}

impl Input {
    /// The user's filters, with the measure that was asked for.
    pub fn options(&self) -> Options {
        let measure = if self.wall || self.options.idle { Measure::Wall } else { Measure::Cpu };
        Options { measure, ..self.options.clone() }
    }

    /// Reads, names and sums the files. Warnings go to standard error.
    pub fn read(&self) -> Result<RawProfile> {
        let mut binaries = self.binaries.clone();
        let files = match &self.files[..] {
            [] => vec![default_file(!binaries.exe.is_empty())?],
            // gprof's order of arguments.
            [program, files @ ..] if !files.is_empty() && Elf::open(program).is_ok() => {
                binaries.exe.push(program.clone());
                files.to_vec()
            }
            files => files.to_vec(),
        };
        if let Some(folder) = files.iter().find(|path| path.is_dir()) {
            let (folder, job) = (folder.display(), folder.join("rgmon.*.pb"));
            bail!(
                "{folder}: Is a directory; name its {DEFAULT_FILE}, or {} for all",
                job.display()
            );
        }
        let mut reader = Reader::new(&binaries)?;
        let profile = reader.sum(&files)?;
        reader.finish()?;
        Ok(profile)
    }
}

/// The model of `raw`. Fails if the options ask for something that it does not have.
pub fn model_of(raw: &RawProfile, options: &Options) -> Result<Profile> {
    ensure!(raw.info.watched || options.measure != Measure::Wall, "the profile {NOT_WATCHED}");
    options.check_processes(&[&raw.info])?;
    options.window(&raw.info)?;
    let _progress = Progress::start("Adding up");
    let profile = Profile::new(raw, options);
    options.check_matches(&profile)?;
    Ok(profile)
}

fn default_file(has_program: bool) -> Result<PathBuf> {
    let others = family::files_here();
    if Path::new(DEFAULT_FILE).exists() {
        return Ok(DEFAULT_FILE.into());
    }
    match (others.first(), Path::new(GPROF_FILE).exists()) {
        (_, true) if has_program => Ok(GPROF_FILE.into()),
        (Some(_), _) => bail!("there is no {DEFAULT_FILE} here; try `rgmon report rgmon.*.pb`"),
        (_, true) => bail!("there is no {DEFAULT_FILE} here; to read {GPROF_FILE}, add --exe PROG"),
        _ => bail!("there is no {DEFAULT_FILE} here; make one with `rgmon run PROG`"),
    }
}
