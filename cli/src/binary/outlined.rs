//! What a module's code tells of its OpenMP [bodies](super::names::openmp): where each is handed
//! to the runtime, and which functions each jumps to.
//!
//! clang 14 calls every body `.omp_outlined.`, with a number, as it does all seven of FastTree's.
//! Only the code tells whose each is. And a body that ends in a call is compiled to a jump, so it is
//! in no stack while that function runs.

use foldhash::{HashMap, HashSet};

use super::elf::Elf;
use super::names::openmp;
use super::symbols::Symbol;
use super::table::SymbolTable;
use super::x86_64;

/// How many functions are followed from one body, through jumps from one to the next.
const MOST_JUMP_TARGETS: usize = 64;

#[derive(Default)]
pub struct Bodies {
    /// For the start of each body whose name lacks its holder: the instructions that refer to it.
    references: HashMap<u64, Vec<u64>>,
    /// For the start of each function that is reached from a body by jumps alone: the body's jump.
    /// `None` if several bodies reach it.
    jumps: HashMap<u64, Option<u64>>,
}

impl Bodies {
    pub fn find(file: &Elf, table: &SymbolTable) -> Self {
        let mut bodies = Self::default();
        for body in table.symbols.iter().filter(|it| it.is_openmp_body && file.is_x86_64()) {
            if openmp::holder_in(&body.name) == Some("") {
                bodies.references.insert(body.range.start, Vec::new());
            }
            bodies.follow_jumps(file, table, body);
        }
        if !bodies.references.is_empty() {
            let all = file.code_segments().flat_map(|(at, code)| x86_64::references(code, at));
            for (site, target) in all {
                bodies.references.entry(target).and_modify(|sites| sites.push(site));
            }
        }
        bodies
    }

    pub fn references_to(&self, body: u64) -> &[u64] {
        self.references.get(&body).map_or(&[], Vec::as_slice)
    }

    pub fn has_jumps(&self) -> bool {
        !self.jumps.is_empty()
    }

    /// The jump that leads to the function that starts at `start`, if only one body has any.
    pub fn jump_to(&self, start: u64) -> Option<u64> {
        *self.jumps.get(&start)?
    }

    fn follow_jumps(&mut self, file: &Elf, table: &SymbolTable, body: &Symbol) {
        let mut reached = HashSet::default();
        let mut pending = tail_calls(file, table, body);
        while let Some((site, target)) = pending.pop() {
            let start = target.range.start;
            if reached.len() == MOST_JUMP_TARGETS || !reached.insert(start) {
                continue;
            }
            // The runtime may itself have called that body, or the body of which it is a part.
            if !target.is_openmp_body {
                self.jumps.entry(start).and_modify(|it| *it = None).or_insert(Some(site));
            }
            let further = tail_calls(file, table, target);
            pending.extend(further.into_iter().map(|(_, target)| (site, target)));
        }
    }
}

/// The jumps from `function` to the start of another: each one's address, and that function.
fn tail_calls<'a>(file: &Elf, table: &'a SymbolTable, function: &Symbol) -> Vec<(u64, &'a Symbol)> {
    let function = &function.range;
    let length = function.end.saturating_sub(function.start);
    let code = file.code_at(function.start, length).unwrap_or_default();
    let leaving = x86_64::jumps(code, function.start).filter(|(_, to)| !function.contains(to));
    let to_function = |(site, target)| {
        let symbol = table.find(target).filter(|symbol| symbol.range.start == target)?;
        Some((site, symbol))
    };
    leaving.filter_map(to_function).collect()
}
