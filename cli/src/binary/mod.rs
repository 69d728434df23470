//! Programs and libraries on disk, and the names that they give to addresses.

mod debug_file;
mod dwarf;
pub mod elf;
mod hook_calls;
mod module;
pub mod names;
mod outlined;
pub mod perf_map;
pub mod platform;
mod plt;
pub mod program;
mod symbolizer;
mod symbols;
pub mod table;
pub mod x86_64;

use std::path::PathBuf;

use crate::debuginfod::Debuginfod;
use crate::raw::Mapping;
use debug_file::Search;
use elf::Elf;
pub use symbolizer::Symbolizer;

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

/// Why a module's addresses stay nameless.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    Rebuilt,
    Unreadable(String),
}

/// The separate debug file of a program, if one is on this machine.
pub fn find_debug_file(module: &Elf) -> Option<Elf> {
    let path = std::path::absolute(&module.path).ok()?;
    Search::new(&[], None, &Debuginfod::default()).for_module(module, &path)
}
