//! `rgmon.pb`: a gzipped pprof profile. `docs/formats.md` describes what it holds.

mod decode;
mod encode;
mod fields;
mod foreign;
mod gperftools;
mod limits;
mod notes;
mod processes;
pub mod proto;
mod samples;
mod times;

use std::path::Path;

use anyhow::{Context, Result};
use rgmon_common::format;

use crate::files;
use crate::raw::{Notation, RawProfile, RunInfo};

/// All sample types, in the order of a sample's values. Only `--wall` gives the last two.
const SAMPLE_TYPES: [(&str, &str); 4] = [format::CALLS, format::CPU, format::WAIT, format::QUEUED];
const NOTATIONS: [Notation; 3] = [Notation::Symbol, Notation::Cpp, Notation::Ada];

/// Labels that only the command writes.
mod label {
    /// Which repetition a sample belongs to, from 1.
    pub const RUN: &str = "run";
    /// On an arc: the function that was called at this site, and that jumped on to the callee.
    pub const THROUGH: &str = "through";
}

impl RunInfo {
    /// Reads only the comments of an `rgmon.pb`. `None` if it is not one, or not a plain file.
    pub fn read(path: &Path) -> Option<Self> {
        Self::decode(&path.is_file().then(|| files::read(path).ok())??)
    }
}

impl RawProfile {
    /// Reads an `rgmon.pb`. An error names the file.
    pub fn read(path: &Path) -> Result<Self> {
        Self::decode(&files::read(path)?).with_context(|| path.display().to_string())
    }

    /// Writes an `rgmon.pb` atomically. Call `Symbolizer::name` first to store names in it.
    pub fn write(&self, path: &Path) -> Result<()> {
        files::write_atomically(path, &self.encode())
    }
}
