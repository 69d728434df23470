//! Names link-time addresses of one module.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::debug_file::{Search, supplement_link};
use super::dwarf::{DebugFunction, DebugInfo};
use super::elf::Elf;
use super::names::openmp;
use super::outlined::Bodies;
use super::symbols::Symbol;
use super::table::SymbolTable;
use super::{names, x86_64};
use crate::raw::{Identity, Notation, SourceFrame, Text};

/// Nearly every profile passes through these. Unpacking their debug files would take longer than
/// all the rest of a report, only to name helpers that mean nothing to their callers.
const TOOLCHAIN_LIBRARIES: [&str; 5] =
    ["libc.so", "libm.so", "ld-linux", "libstdc++.so", "libgcc_s.so"];

/// How many OpenMP bodies, one within the other, are passed in the search for their holder.
const DEEPEST_NESTING: usize = 8;

pub struct ModuleSymbols {
    pub file: Elf,
    table: SymbolTable,
    debug_info: Option<DebugInfo>,
    missing_supplement: Option<PathBuf>,
    /// For each symbol of `table` that was asked for, so that all its addresses agree on what it is.
    functions: Vec<Option<SourceFrame>>,
    bodies: OnceCell<Bodies>,
}

impl ModuleSymbols {
    /// `path` is where the process found `file`.
    pub fn new(file: Elf, path: &Path, search: &Search) -> Self {
        let separate = if file.has_debug_info() { None } else { search.for_module(&file, path) };
        let mut table = SymbolTable::new(&file, separate.as_ref());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_toolchain = TOOLCHAIN_LIBRARIES.iter().any(|start| name.starts_with(start));
        // Their code is not folded, but they keep old names alive, such as `cfree` for `free`.
        if is_toolchain {
            table.symbols.iter_mut().for_each(|symbol| symbol.aliases.clear());
        }
        let symbols_suffice = separate.is_some() && is_toolchain;
        let debug = separate.as_ref().unwrap_or(&file);
        let (mut debug_info, mut missing_supplement) = (None, None);
        if debug.has_debug_info() && !symbols_suffice {
            let supplement = search.supplement(debug);
            if supplement.is_none() {
                missing_supplement = supplement_link(debug).map(|(name, _)| name.to_owned());
            }
            let split = search.split_places([&file.path, path, &debug.path]);
            debug_info = DebugInfo::open(debug, supplement.as_ref(), split);
        }
        let functions = vec![None; table.symbols.len()];
        Self { file, table, debug_info, missing_supplement, functions, bodies: OnceCell::new() }
    }

    /// The files that its debug information refers to, which were needed so far and not found.
    pub fn missing_debug_files(&self) -> Vec<PathBuf> {
        let split = self.debug_info.iter().flat_map(DebugInfo::missing_files);
        self.missing_supplement.iter().cloned().chain(split).collect()
    }

    pub fn has_debug_info(&self) -> bool {
        self.debug_info.is_some()
    }

    /// The functions inlined at `address`, from the innermost, and then the one that holds them.
    pub fn frames(&mut self, address: u64) -> Vec<SourceFrame> {
        let mut described = self.debug_info.as_mut().map_or(Vec::new(), |it| it.frames(address));
        let own = described.pop();
        // Locations are many, and most have one frame.
        let mut frames = Vec::with_capacity(described.len() + 1);
        frames.extend(described.into_iter().filter_map(|frame| {
            let function = frame.function?;
            Some(SourceFrame { file: frame.file, line: frame.line, ..from_debug_info(&function) })
        }));
        let (function, file, line) =
            own.map_or((None, None, 0), |it| (it.function, it.file, it.line));
        let outermost = self.function_at(address, function);
        let Some(outermost) = outermost else { return frames };
        // clang makes several functions of one OpenMP region, and inlines them into each other.
        let (mut file, mut line) = (file, line);
        while let Some(inner) = frames
            .pop_if(|inner| openmp::is_body(&inner.symbol) && openmp::is_body(&outermost.symbol))
        {
            (file, line) = (inner.file, inner.line);
        }
        frames.push(SourceFrame { file, line, ..outermost });
        frames
    }

    pub fn bodies(&self) -> &Bodies {
        self.bodies.get_or_init(|| Bodies::find(&self.file, &self.table))
    }

    /// The jump by which an OpenMP body goes to the function at `address`, if just one body does.
    pub fn jump_from_body(&self, address: u64) -> Option<u64> {
        self.bodies().jump_to(self.table.find(address)?.range.start)
    }

    /// The symbol of the function that holds the OpenMP body at `start`, going by the code that
    /// refers to the body. `None` if that code is in different functions.
    fn holder_of(&mut self, start: u64, depth: usize) -> Option<Text> {
        let sites = self.bodies().references_to(start).to_vec();
        let mut holders = sites.into_iter().map(|site| self.holder_at(site, depth));
        let first = holders.next()??;
        holders.all(|holder| holder.as_ref() == Some(&first)).then_some(first)
    }

    /// The innermost function at `site` that the programmer wrote.
    fn holder_at(&mut self, site: u64, depth: usize) -> Option<Text> {
        let described = self.debug_info.as_mut().map_or(Vec::new(), |it| it.frames(site));
        let mut functions = described.into_iter().filter_map(|frame| frame.function);
        if let Some(function) = functions.find(|function| !openmp::is_body(&function.name)) {
            return Some(function.name.clone());
        }
        let symbol = self.table.find(site)?;
        match openmp::holder_in(&symbol.name) {
            Some("") => self.holder_of(symbol.range.start, depth.checked_sub(1)?),
            holder => Some(names::without_clone_suffix(holder.unwrap_or(&symbol.name)).into()),
        }
    }

    fn function_at(
        &mut self,
        address: u64,
        described: Option<Rc<DebugFunction>>,
    ) -> Option<SourceFrame> {
        let Some(index) = self.table.index_at(&self.file, address) else {
            return described.as_deref().map(from_debug_info).or_else(|| {
                let start = self.table.function_at(&self.file, address)?.start;
                Some(SourceFrame::without_source(format!("{start:#x}")))
            });
        };
        if let Some(known) = &self.functions[index] {
            return Some(known.clone());
        }
        let symbol = &self.table.symbols[index];
        let start = symbol.range.start;
        let at_start = || self.debug_info.as_mut()?.frames(start).pop()?.function;
        let mut frame = from_symbol(symbol, described.or_else(at_start).as_deref());
        if frame.symbol.starts_with('.')
            && let Some(holder) = self.holder_of(start, DEEPEST_NESTING)
        {
            frame.symbol = openmp::with_holder(&frame.symbol, &holder).into();
        }
        Some(self.functions[index].insert(frame).clone())
    }

    /// The function that the call instruction at `site` goes to, if that is not the one at
    /// `callee`, which must then have been reached by a jump.
    pub fn tail_caller(&mut self, site: u64, callee: Option<u64>) -> Option<Text> {
        let end = site.checked_add(1).filter(|_| self.file.is_x86_64())?;
        let target = x86_64::direct_call_target(self.file.code_before(end)?, end)?;
        let symbol = self.table.find(target).filter(|symbol| symbol.range.start == target)?;
        if callee.is_some_and(|callee| symbol.range.contains(&callee))
            || names::is_stub(&symbol.name)
        {
            return None;
        }
        self.function_at(target, None).map(|frame| frame.symbol)
    }

    /// Whether the call of the hook at `site` is not its function's own, but came along with an
    /// inlined function. LLVM does that with link-time optimisation; gcc adds hooks last.
    pub fn is_inlined_hook(&mut self, site: u64, has_inlined_frames: bool) -> bool {
        let end = site.saturating_add(1);
        let hook = self.file.code_before(end).and_then(|code| x86_64::call_operand(code, end));
        let Some((hook, function)) = hook.zip(self.table.function_at(&self.file, site)) else {
            return false;
        };
        let earlier = self.file.code_at(function.start, site - function.start).unwrap_or_default();
        // gcc's debug information may put even a function's first instructions in an inlined one.
        let mut is_by_llvm = || {
            let outermost = self.debug_info.as_mut().and_then(|it| it.frames(site).pop()?.function);
            outermost.is_some_and(|function| !function.by_gcc)
        };
        x86_64::call_operands(earlier, function.start).any(|target| target == hook)
            || has_inlined_frames && is_by_llvm()
    }
}

fn from_debug_info(function: &DebugFunction) -> SourceFrame {
    let identity = function.identity.clone();
    SourceFrame { identity, ..SourceFrame::without_source(function.name.clone()) }
}

fn from_symbol(symbol: &Symbol, described: Option<&DebugFunction>) -> SourceFrame {
    // Where functions share their code, the debug information may describe any of them.
    let described = described.filter(|function| {
        symbol.aliases.is_empty() || *function.name == *names::without_clone_suffix(&symbol.name)
    });
    let mut identity = described.and_then(|function| function.identity.clone());
    let is_ada = symbol.is_ada && described.is_none();
    if is_ada || !symbol.aliases.is_empty() {
        let Identity { aliases, notation, .. } = Rc::make_mut(identity.get_or_insert_default());
        aliases.clone_from(&symbol.aliases);
        if is_ada {
            *notation = Notation::Ada;
        }
    }
    // A definition tells namesakes apart better. The copies of a header's static function, for
    // one, are one function. The unit stays where it names the file of the definition.
    let definition = identity.as_ref().and_then(|identity| identity.definition.as_ref());
    let file_name = definition.and_then(|definition| definition.file.rsplit('/').next());
    let unit = (symbol.unit.as_deref())
        .filter(|unit| file_name.is_none() || unit.split(" #").next() == file_name);
    // The table's names lie in memory in the linker's hash order. A copy lies next to those of the
    // neighbouring functions, which spares each later step a cache miss.
    let copy = || Text::from(&*symbol.name);
    let name = unit.map_or_else(copy, |unit| names::in_unit(&symbol.name, unit));
    SourceFrame { identity, ..SourceFrame::without_source(name) }
}
