//! Gives addresses their names, from the modules' symbol tables and debug information.

pub mod names;

use std::path::PathBuf;

use crate::raw::{Mapping, RawProfile};

/// Says where a process's files can be found. The default is at their own paths.
pub trait Locator {
    /// Files that may hold this module, best first. Each is checked against the build id.
    fn module(&self, mapping: &Mapping) -> Vec<PathBuf> {
        vec![mapping.path.clone()]
    }

    /// The folder that is `/` to the process. Debug files and `/tmp/perf-PID.map` are looked for
    /// there as well as here.
    fn root(&self) -> Option<PathBuf> {
        None
    }
}

/// Finds every file at its own path.
pub struct OwnPaths;

impl Locator for OwnPaths {}

/// Keeps modules open and remembers their answers, so naming a further profile is cheap.
#[derive(Default)]
pub struct Symbolizer {
    warnings: Vec<String>,
}

impl Symbolizer {
    /// Names the locations of `profile` that have no name yet.
    pub fn name(&mut self, profile: &mut RawProfile) {
        self.name_with(profile, &OwnPaths);
    }

    /// As [`Self::name`], for a process whose files are elsewhere.
    pub fn name_with(&mut self, _profile: &mut RawProfile, _locator: &dyn Locator) {}

    /// What went wrong since the last call, such as a module that was rebuilt. Each is told once.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}
