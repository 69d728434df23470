//! Names the function at an offset in an ELF file.

use std::cmp::Reverse;
use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

/// The functions of one file, sorted by their place in it. Empty if the file cannot be read.
#[derive(Default)]
pub struct Symbols {
    functions: Vec<Symbol>,
}

struct Symbol {
    offset: u64,
    size: u64,
    name: String,
}

impl Symbols {
    pub fn read(path: &Path) -> Self {
        let Ok(bytes) = std::fs::read(path) else { return Self::default() };
        let Ok(file) = object::File::parse(&*bytes) else { return Self::default() };
        let mut functions: Vec<Symbol> = (file.symbols().chain(file.dynamic_symbols()))
            .filter(|symbol| symbol.kind() == SymbolKind::Text)
            .filter_map(|symbol| {
                let section = file.section_by_index(symbol.section_index()?).ok()?;
                let offset = symbol.address() - section.address() + section.file_range()?.0;
                let name = symbol.name().ok()?;
                // An old glibc gives its entry point no size.
                let size = if name == "_start" { symbol.size().max(64) } else { symbol.size() };
                (size > 0).then(|| Symbol { offset, size, name: name.into() })
            })
            .collect();
        // Of several aliases the last is found, and the shortest is the familiar one.
        functions.sort_by_key(|symbol| (symbol.offset, Reverse(symbol.name.len())));
        Self { functions }
    }

    pub fn name_at(&self, offset: u64) -> Option<&str> {
        let after = self.functions.partition_point(|symbol| symbol.offset <= offset);
        let symbol = self.functions[..after].last()?;
        (offset < symbol.offset + symbol.size).then_some(&symbol.name)
    }
}

/// The build id of an ELF file in hex, or an empty string.
pub fn build_id(path: impl AsRef<Path>) -> String {
    let bytes = std::fs::read(path).expect("a readable file");
    let file = object::File::parse(&*bytes).expect("an ELF file");
    let id = file.build_id().expect("sound notes").unwrap_or_default();
    id.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Link, Scratch};

    #[test]
    fn names_the_entry_point_of_a_program_that_is_not_position_independent() {
        let scratch = Scratch::new();
        let program = scratch.build("three_calls.c").link(Link::Plain).flags(["-no-pie"]).compile();
        let bytes = std::fs::read(&program.path).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let base = object::ObjectSegment::address(&file.segments().next().unwrap());
        let symbols = Symbols::read(&program.path);
        assert_eq!(symbols.name_at(file.entry() - base), Some("_start"));
        assert_eq!(symbols.name_at(1), None);
    }
}
