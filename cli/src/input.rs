//! From the files on a command line to a model.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::model::{Options, Profile};
use crate::raw::{RawProfile, Sum};
use crate::symbols::Symbolizer;

pub const DEFAULT_FILE: &str = "rgmon.pb";

/// The arguments of every command that reads profiles.
#[derive(Args, Clone, Debug, Default)]
pub struct Input {
    /// Profiles to read and sum: rgmon.pb or gmon.out files [default: rgmon.pb]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub options: Options,
}

impl Input {
    /// Reads, names, sums and filters. Warnings go to standard error.
    pub fn load(&self) -> Result<Profile> {
        Ok(Profile::new(&self.load_raw()?, &self.options))
    }

    /// Reads, names and sums, but does not filter.
    pub fn load_raw(&self) -> Result<RawProfile> {
        let default = [PathBuf::from(DEFAULT_FILE)];
        let mut symbolizer = Symbolizer::default();
        let mut sum = Sum::default();
        for path in if self.files.is_empty() { &default[..] } else { &self.files } {
            let mut profile = RawProfile::read(path)?;
            symbolizer.name(&mut profile);
            sum.add(profile);
        }
        Ok(sum.finish())
    }
}
