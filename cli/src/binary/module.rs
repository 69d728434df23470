//! Names link-time addresses of one module.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use addr2line::Loader;
use foldhash::HashMap;

use super::debug_file::Search;
use super::elf::{Elf, HOOKS};
use super::table::{Symbol, SymbolTable};
use super::{names, x86_64};
use crate::raw::{SourceFrame, Text};

const HEADER_ENDINGS: [&str; 5] = [".h", ".hh", ".hpp", ".hxx", ".tcc"];
/// Nearly every profile passes through these. Unpacking their debug files would take longer than
/// all the rest of a report, only to name helpers that mean nothing to their callers.
const TOOLCHAIN_LIBRARIES: [&str; 5] =
    ["libc.so", "libm.so", "ld-linux", "libstdc++.so", "libgcc_s.so"];

pub struct ModuleSymbols {
    pub file: Elf,
    table: SymbolTable,
    dwarf: Option<Loader>,
    unwind_ranges: OnceCell<Vec<Range<u64>>>,
    imports_hook: OnceCell<bool>,
    source_paths: HashMap<String, Text>,
}

impl ModuleSymbols {
    /// `path` is where the process found `file`.
    pub fn new(file: Elf, path: &Path, search: &Search) -> Self {
        let separate = if file.has_debug_info() { None } else { search.for_module(&file, path) };
        let debug = separate.as_ref().unwrap_or(&file);
        let table = SymbolTable::new(&file, if debug.has_symbol_table() { debug } else { &file });
        let load = || Loader::new_with_sup(&debug.path, search.supplement(debug)).ok();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let symbols_suffice =
            separate.is_some() && TOOLCHAIN_LIBRARIES.iter().any(|start| name.starts_with(start));
        let dwarf = (debug.has_debug_info() && !symbols_suffice).then(load).flatten();
        let (unwind_ranges, imports_hook, source_paths) = Default::default();
        Self { file, table, dwarf, unwind_ranges, imports_hook, source_paths }
    }

    pub fn has_symbol_at(&self, address: u64) -> bool {
        self.symbol_at(address).is_some()
    }

    /// The inlined functions at `address`, then the symbol. `counted` says that the module is
    /// known to have hooks.
    pub fn frames(&mut self, address: u64, counted: bool) -> Vec<SourceFrame> {
        let mut frames = self.debug_frames(address);
        let described = frames.pop();
        frames.retain(|frame| !frame.symbol.is_empty());
        for frame in &mut frames {
            let file = frame.file.as_deref().and_then(|file| file.rsplit('/').next());
            if let Some(unit) = file.and_then(|file| self.table.unit_for(&frame.symbol, file)) {
                frame.symbol = names::in_unit(&frame.symbol, unit);
            }
        }
        let (file, line) = described.as_ref().map_or((None, 0), |own| (own.file.clone(), own.line));
        let symbol = (self.symbol_at(address))
            .map(|symbol| qualified(symbol, file.as_deref()))
            .or_else(|| described.map(|own| own.symbol).filter(|name| !name.is_empty()))
            .or_else(|| self.nameless_function(address, counted));
        frames.extend(symbol.map(|symbol| SourceFrame { symbol, file, line }));
        frames
    }

    /// The function that the call instruction at `site` goes to, if that is not the one at
    /// `callee`, which must then have been reached by a jump.
    pub fn tail_caller(&mut self, site: u64, callee: Option<u64>) -> Option<Text> {
        let end = site.checked_add(1)?;
        let target = x86_64::direct_call_target(self.code_before(end)?, end)?;
        let symbol = self.table.find(target).filter(|symbol| symbol.range.start == target)?;
        if callee.is_some_and(|callee| symbol.range.contains(&callee))
            || names::is_stub(&symbol.name)
        {
            return None;
        }
        self.frames(target, true).pop().map(|frame| frame.symbol)
    }

    pub fn code_before(&self, end: u64) -> Option<&[u8]> {
        (5..=x86_64::LONGEST_CALL)
            .rev()
            .find_map(|length| self.file.code_at(end.checked_sub(length)?, length))
    }

    fn debug_frames(&mut self, address: u64) -> Vec<SourceFrame> {
        let mut frames = Vec::with_capacity(1);
        let Some(Ok(mut found)) = self.dwarf.as_ref().map(|dwarf| dwarf.find_frames(address))
        else {
            return frames;
        };
        while let Ok(Some(frame)) = found.next() {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let (path, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
            let file = path.map(|path| match self.source_paths.get(path) {
                Some(known) => known.clone(),
                None => self.source_paths.entry(path.into()).or_insert(tidy(path)).clone(),
            });
            let symbol = name.unwrap_or_default().into();
            frames.push(SourceFrame { symbol, file, line: line.unwrap_or(0) });
        }
        frames
    }

    fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        // A sizeless symbol must not take in the functions after it that have lost their names.
        let ends_before = |symbol: &Symbol| {
            self.last_unwind_range(address).is_some_and(|range| range.start > symbol.range.start)
        };
        self.table.find(address).filter(|symbol| symbol.has_size || !ends_before(symbol))
    }

    /// Functions with counts are worth telling apart even when they have no names.
    fn nameless_function(&self, address: u64, counted: bool) -> Option<Text> {
        if !counted && !self.imports_hook.get_or_init(|| self.file.imports(&HOOKS)) {
            return None;
        }
        let range = self.last_unwind_range(address).filter(|range| range.contains(&address))?;
        Some(format!("{:#x}", range.start).into())
    }

    /// The last that starts at or before `address`.
    fn last_unwind_range(&self, address: u64) -> Option<&Range<u64>> {
        let ranges = self.unwind_ranges.get_or_init(|| self.file.unwind_ranges());
        ranges[..ranges.partition_point(|range| range.start <= address)].last()
    }
}

/// Copies of a header's static function are one function, whichever unit they are in.
fn qualified(symbol: &Symbol, file: Option<&str>) -> Text {
    let is_header = |file: &str| HEADER_ENDINGS.iter().any(|ending| file.ends_with(ending));
    match &symbol.unit {
        Some(unit) if !file.is_some_and(is_header) => names::in_unit(&symbol.name, unit),
        _ => symbol.name.clone(),
    }
}

/// Resolves `.` and `..`, so that a header has one path however it was included.
fn tidy(path: &str) -> Text {
    let mut tidied = PathBuf::new();
    for part in Path::new(path).components() {
        match part {
            Component::ParentDir if tidied.file_name().is_some() => drop(tidied.pop()),
            Component::CurDir => {}
            _ => tidied.push(part),
        }
    }
    // Where `..` follows a symbolic link, only the file system knows what is meant.
    let real = || Path::new(path).canonicalize().ok();
    let moved = (path.contains("..") && !tidied.exists()).then(real).flatten();
    moved.unwrap_or(tidied).to_string_lossy().into()
}
