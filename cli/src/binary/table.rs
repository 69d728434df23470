//! A module's functions by address, from its symbol table and its PLT.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable};
use object::{RelocationTarget, SymbolKind};

use super::elf::{Elf, Parsed};
use super::{names, x86_64};
use crate::raw::Text;

const PLT_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

pub struct Symbol {
    pub range: Range<u64>,
    pub name: Text,
    /// The source file of a static function whose name others share.
    pub unit: Option<Text>,
    /// Without a size, `range` reaches to the next symbol.
    pub has_size: bool,
}

/// No two symbols start at one address.
pub struct SymbolTable {
    symbols: Vec<Symbol>,
    /// The units that have a static function of each shared name.
    shared_names: HashMap<Text, Vec<Text>>,
}

impl SymbolTable {
    /// Takes symbols from `names`, which is `code` or its debug file.
    pub fn new(code: &Elf, names: &Elf) -> Self {
        let mut table =
            Self { symbols: functions(&names.parsed()), shared_names: HashMap::default() };
        table.find_shared_names();
        table.add_plt(&code.parsed());
        table
    }

    pub fn find(&self, address: u64) -> Option<&Symbol> {
        let after = self.symbols.partition_point(|symbol| symbol.range.start <= address);
        // Assembly may have an entry point in the midst of another function.
        self.symbols[..after].iter().rev().take(4).find(|symbol| symbol.range.contains(&address))
    }

    /// `file`, if a static function called `name` in it has to be told from others.
    pub fn unit_for(&self, name: &str, file: &str) -> Option<&Text> {
        self.shared_names.get(name)?.iter().find(|unit| ***unit == *file)
    }

    fn find_shared_names(&mut self) {
        let base = |symbol: &Symbol| Text::from(names::without_clone_suffix(&symbol.name));
        let mut namesakes = HashMap::<Text, Vec<usize>>::default();
        for (index, symbol) in self.symbols.iter().enumerate() {
            if symbol.unit.is_some() {
                namesakes.entry(base(symbol)).or_default().push(index);
            }
        }
        let globals: HashSet<Text> = (self.symbols.iter())
            .filter(|symbol| symbol.unit.is_none() && namesakes.contains_key(&symbol.name))
            .map(|symbol| symbol.name.clone())
            .collect();
        for (name, indices) in namesakes {
            let has_global = globals.contains(&name);
            let owns_clones = !has_global && !names::is_shared_by_units(&name);
            // The clones of a global function are local, but they are no namesakes.
            let symbols = indices.iter().map(|&index| &self.symbols[index]);
            let owners = symbols.filter(|symbol| owns_clones || symbol.name == name);
            let mut units: Vec<Text> = owners.filter_map(|symbol| symbol.unit.clone()).collect();
            units.sort_unstable();
            units.dedup();
            if units.len() + usize::from(has_global) < 2 {
                units.clear();
            }
            for index in indices {
                self.symbols[index].unit.take_if(|unit| units.binary_search(unit).is_err());
            }
            if !units.is_empty() {
                self.shared_names.insert(name, units);
            }
        }
    }

    fn add_plt(&mut self, file: &Parsed) {
        let slots = self.imported_slots(file);
        for section in PLT_SECTIONS.iter().filter_map(|name| file.section_by_name(name)) {
            let (start, code) = (section.address(), section.data().unwrap_or_default());
            let Some(end) = start.checked_add(section.size()) else { continue };
            let jumps: Vec<(u64, &Text)> = x86_64::jumps_through_slots(code, start)
                .filter_map(|(address, slot)| Some((address, slots.get(&slot)?)))
                .collect();
            let is_dense = jumps.windows(2).any(|pair| pair[1].0 - pair[0].0 == 8);
            let size = if is_dense { 8 } else { 16 };
            let callees: HashMap<u64, &Text> =
                jumps.into_iter().map(|(address, name)| ((address - start) / size, name)).collect();
            self.symbols.retain(|symbol| !(start..end).contains(&symbol.range.start));
            self.symbols.extend((0..(code.len() as u64).div_ceil(size)).map(|entry| Symbol {
                range: start + entry * size..end.min((start + entry * size).saturating_add(size)),
                name: match callees.get(&entry) {
                    Some(callee) => format!("{callee}@plt").into(),
                    None => names::PLT.into(),
                },
                unit: None,
                has_size: true,
            }));
        }
        self.symbols.sort_by_key(|symbol| symbol.range.start);
    }

    /// The function that each slot of the global offset table will point to.
    fn imported_slots(&self, file: &Parsed) -> HashMap<u64, Text> {
        let imports = file.dynamic_symbol_table();
        let mut slots = HashMap::default();
        for (slot, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let name = match relocation.target() {
                RelocationTarget::Symbol(index) => (imports.as_ref())
                    .and_then(|table| table.symbol_by_index(index).ok()?.name().ok())
                    .map(Text::from),
                // An indirect function's resolver bears its name.
                _ => self.find(relocation.addend() as u64).map(|resolver| resolver.name.clone()),
            };
            slots.extend(name.map(|name| (slot, name)));
        }
        slots
    }
}

/// All functions, sorted. Each static one has its unit.
fn functions(file: &Parsed) -> Vec<Symbol> {
    let is_complete = file.symbols().next().is_some();
    let code_ends: HashMap<_, u64> = (file.sections())
        .filter(is_executable)
        .map(|section| (section.index(), section.address().saturating_add(section.size())))
        .collect();
    let mut units_seen = HashMap::<&str, usize>::default();
    let mut unit: Option<Text> = None;
    let mut candidates = Vec::new();
    for symbol in if is_complete { file.symbols() } else { file.dynamic_symbols() } {
        let name = symbol.name().unwrap_or_default();
        if symbol.kind() == SymbolKind::File {
            let name = name.rsplit('/').next().unwrap_or(name);
            let seen = *units_seen.entry(name).and_modify(|seen| *seen += 1).or_insert(1);
            let label = if seen > 1 { format!("{name} #{seen}").into() } else { name.into() };
            unit = (!name.is_empty()).then_some(label);
            continue;
        }
        let Some(&code_end) = symbol.section_index().and_then(|index| code_ends.get(&index)) else {
            continue;
        };
        let name = name.split('@').next().unwrap_or(name);
        let is_function = matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Unknown);
        if is_function && !name.is_empty() && (is_complete || symbol.size() > 0) {
            let end = match symbol.size() {
                0 => code_end,
                size => symbol.address().saturating_add(size),
            };
            // Of aliases, the name that a programmer would have written comes first.
            let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
            let rank = (symbol.size() == 0, underscores, symbol.is_local(), name.len());
            let unit = unit.clone().filter(|_| symbol.is_local());
            candidates.push((
                rank,
                Symbol {
                    range: symbol.address()..end,
                    name: name.into(),
                    unit,
                    has_size: symbol.size() > 0,
                },
            ));
        }
    }
    candidates.sort_unstable_by(|(a_rank, a), (b_rank, b)| {
        (a.range.start, a_rank, &a.name).cmp(&(b.range.start, b_rank, &b.name))
    });
    candidates.dedup_by_key(|(_, symbol)| symbol.range.start);
    bound_sizeless(candidates.into_iter().map(|(_, symbol)| symbol))
}

/// A debug file's code sections have no content, so their kind does not tell.
fn is_executable<'a>(section: &impl ObjectSection<'a>) -> bool {
    let executable = u64::from(object::elf::SHF_EXECINSTR);
    matches!(section.flags(), object::SectionFlags::Elf { sh_flags } if sh_flags & executable != 0)
}

/// A symbol without a size reaches to the next, unless it is a mere label inside a function.
fn bound_sizeless(sorted: impl Iterator<Item = Symbol>) -> Vec<Symbol> {
    let mut symbols = Vec::<Symbol>::new();
    let mut sized_end = 0;
    for symbol in sorted {
        if !symbol.has_size && symbol.range.start < sized_end {
            continue;
        }
        if let Some(last) = symbols.last_mut().filter(|last| !last.has_size) {
            last.range.end = last.range.end.min(symbol.range.start);
        }
        if symbol.has_size {
            sized_end = sized_end.max(symbol.range.end);
        }
        symbols.push(symbol);
    }
    symbols
}
