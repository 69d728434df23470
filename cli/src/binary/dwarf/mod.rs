//! A module's DWARF debug information: which functions, inlined or not, an address lies in.
//!
//! `addr2line` finds the functions and lines. [`entries`] then reads where each function is
//! defined, which tells apart functions of one name.

mod entries;
mod inferred;
mod load;
mod paths;
mod split;
mod units;

use std::path::PathBuf;
use std::rc::Rc;

use super::elf::Elf;
use crate::raw::{Identity, Text};
use entries::Entries;
use split::SplitFiles;
pub use split::SplitPlaces;
use units::Units;

pub struct DebugInfo {
    entries: Entries,
}

/// A function that an address lies in, and the line there.
pub struct DebugFrame {
    /// `None` where there are only lines, as in assembly.
    pub function: Option<Rc<DebugFunction>>,
    pub file: Option<Text>,
    pub line: u32,
}

pub struct DebugFunction {
    /// The linker's name if there is one, or else the source's.
    pub name: Text,
    pub identity: Option<Rc<Identity>>,
    /// gcc, as opposed to LLVM, compiled it.
    pub by_gcc: bool,
    /// The linker dropped its code, and left its entry at address 0, over that of other functions.
    is_discarded: bool,
}

impl DebugInfo {
    /// `supplement` is the file into which `dwz` moved what several modules share.
    pub fn open(file: &Elf, supplement: Option<&Elf>, split: SplitPlaces) -> Option<Self> {
        let dwarf = load::dwarf(&file.path, supplement.map(|it| &*it.path))?;
        Some(Self { entries: Entries::new(Units::new(dwarf, SplitFiles::new(split))?) })
    }

    /// The `.dwo` files that were needed so far, and not found.
    pub fn missing_files(&self) -> Vec<PathBuf> {
        self.entries.units.split.missing.borrow().clone()
    }

    /// Innermost first. All but the last were inlined.
    pub fn frames(&mut self, address: u64) -> Vec<DebugFrame> {
        let mut frames = Vec::with_capacity(1);
        let units = &self.entries.units;
        let Some((unit, mut found)) = units.unit_at(address).zip(units.frames_at(address)) else {
            return frames;
        };
        while let Ok(Some(frame)) = found.next() {
            let (path, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
            let file = path.map(|path| self.entries.paths.tidy(path));
            let function = frame
                .dw_die_offset
                .and_then(|offset| self.entries.function(unit, offset, file.as_ref()));
            if function.as_ref().is_some_and(|function| function.is_discarded) {
                return Vec::new();
            }
            frames.push(DebugFrame { function, file, line: line.unwrap_or(0) });
        }
        frames
    }
}
