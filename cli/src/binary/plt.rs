//! Names the stubs of the procedure linkage table, which have no symbols.

use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::elf::Parsed;
use super::symbols::Symbol;
use super::table::SymbolTable;
use super::{names, x86_64};
use crate::raw::Text;

const PLT_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];

impl SymbolTable {
    /// A stub is named after the function in the slot through which it jumps.
    pub(super) fn add_plt(&mut self, file: &Parsed) {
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
                has_size: true,
                ..Symbol::default()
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
