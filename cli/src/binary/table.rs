//! Where a module's functions begin and end: by its symbols, or else by its unwind tables.

use std::cell::{Cell, OnceCell};
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::elf::Elf;
use super::symbols::{self, Candidate, Symbol};
use super::{names, x86_64};
use crate::raw::Text;

pub struct SymbolTable {
    /// Sorted. No two start at one address.
    pub(super) symbols: Vec<Symbol>,
    /// What [`Self::count_up_to`] last answered.
    latest_count: Cell<usize>,
    unwind_ranges: OnceCell<Vec<Range<u64>>>,
}

impl SymbolTable {
    /// `debug` is the separate debug file of `module`. The other methods take `module` again.
    pub fn new(module: &Elf, debug: Option<&Elf>) -> Self {
        let complete = debug.into_iter().chain([module]).find(|file| file.has_symbol_table());
        let mini = complete.is_none().then(|| module.mini_debug_info()).flatten();
        let candidates = symbols::functions(complete.or(mini.as_ref()), module);
        let (latest_count, unwind_ranges) = Default::default();
        let symbols = Vec::with_capacity(candidates.len());
        let mut table = Self { symbols, latest_count, unwind_ranges };
        table.add_all_but_labels(candidates, module);
        table.keep_units_of_namesakes();
        table.add_plt(&module.parsed());
        table
    }

    /// The symbol whose range holds `address`, even if that range is only a guess.
    pub(super) fn find(&self, address: u64) -> Option<&Symbol> {
        self.position(address).map(|index| &self.symbols[index])
    }

    fn position(&self, address: u64) -> Option<usize> {
        // Assembly may have an entry point in the midst of another function.
        let mut nearest = (0..self.count_up_to(address)).rev().take(4);
        nearest.find(|&index| self.symbols[index].range.contains(&address))
    }

    /// How many symbols start at or before `address`. Addresses mostly come in order, so the last
    /// answer and the one after it are tried before a search.
    fn count_up_to(&self, address: u64) -> usize {
        let has_started = |symbol: &Symbol| symbol.range.start <= address;
        let is_right = |&count: &usize| {
            self.symbols.get(count.wrapping_sub(1)).is_some_and(has_started)
                && !self.symbols.get(count).is_some_and(has_started)
        };
        let latest = self.latest_count.get();
        let guess = [latest, latest + 1].into_iter().find(is_right);
        self.latest_count.set(guess.unwrap_or_else(|| self.symbols.partition_point(has_started)));
        self.latest_count.get()
    }

    pub fn symbol_at(&self, module: &Elf, address: u64) -> Option<&Symbol> {
        self.index_at(module, address).map(|index| &self.symbols[index])
    }

    /// The index in `symbols` of [`Self::symbol_at`].
    pub(super) fn index_at(&self, module: &Elf, address: u64) -> Option<usize> {
        // A sizeless symbol must not take in the functions after it that have lost their names.
        let ends_before = |symbol: &Symbol| {
            let unwind_range = self.last_unwind_range(module, address);
            unwind_range.is_some_and(|range| range.start > symbol.range.start)
        };
        let holds = |symbol: &Symbol| symbol.has_size || !ends_before(symbol);
        self.position(address).filter(|&index| holds(&self.symbols[index]))
    }

    /// The extent of the function at `address`, whether or not it has a name.
    pub fn function_at(&self, module: &Elf, address: u64) -> Option<Range<u64>> {
        let named = self.symbol_at(module, address).map(|symbol| &symbol.range);
        let range = named.or_else(|| self.last_unwind_range(module, address))?;
        range.contains(&address).then(|| range.clone())
    }

    /// The last that starts at or before `address`.
    fn last_unwind_range(&self, module: &Elf, address: u64) -> Option<&Range<u64>> {
        let ranges = self.unwind_ranges.get_or_init(|| module.unwind_ranges());
        ranges[..ranges.partition_point(|range| range.start <= address)].last()
    }

    /// Adds the candidates, and ends each that has no size where the next begins.
    ///
    /// Assembly leaves symbols for the labels inside a function. Those inside a known size are
    /// plain to see. After a function without a size, a local symbol without a type is a label
    /// too, unless it is called, has unwind information of its own, or is from another file.
    fn add_all_but_labels(&mut self, candidates: Vec<Candidate>, module: &Elf) {
        let doubtful: HashSet<u64> = (candidates.iter())
            .filter_map(|it| it.may_be_label.then_some(it.symbol.range.start))
            .collect();
        let called = OnceCell::<HashSet<u64>>::new();
        let find_called = || {
            let operands =
                module.code_segments().flat_map(|(at, code)| x86_64::call_operands(code, at));
            operands.filter(|target| doubtful.contains(target)).collect()
        };
        let mut sized_end = 0;
        for Candidate { symbol, may_be_label } in candidates {
            let start = symbol.range.start;
            let continues = |last: &Symbol| {
                !last.has_size
                    && last.range.contains(&start)
                    && (last.unit.is_none() || last.unit == symbol.unit)
                    && self
                        .last_unwind_range(module, start)
                        .is_none_or(|it| it.start <= last.range.start)
                    && !called.get_or_init(find_called).contains(&start)
            };
            if !symbol.has_size && start < sized_end
                || may_be_label && self.symbols.last().is_some_and(continues)
            {
                continue;
            }
            if let Some(last) = self.symbols.last_mut().filter(|last| !last.has_size) {
                last.range.end = last.range.end.min(start);
            }
            if symbol.has_size {
                sized_end = sized_end.max(symbol.range.end);
            }
            self.symbols.push(symbol);
        }
    }

    /// Every static function comes with its unit. This clears those that are not needed.
    fn keep_units_of_namesakes(&mut self) {
        let mut namesakes = HashMap::<Text, Vec<usize>>::default();
        for (index, symbol) in self.symbols.iter().enumerate() {
            if symbol.unit.is_some() {
                let base = names::without_clone_suffix(&symbol.name);
                namesakes.entry(base.into()).or_default().push(index);
            }
        }
        let globals: HashSet<Text> = (self.symbols.iter())
            .filter(|symbol| symbol.unit.is_none() && namesakes.contains_key(&symbol.name))
            .map(|symbol| symbol.name.clone())
            .collect();
        for (name, indices) in namesakes {
            let has_global = globals.contains(&name);
            // The clones of a global function are local, but they are no namesakes.
            let is_own_function = |symbol: &&Symbol| {
                !names::is_shared_by_units(&name)
                    && (!has_global
                        || symbol.name == name
                        || symbols::lto_tag(&symbol.name).is_some())
            };
            let owners = indices.iter().map(|&index| &self.symbols[index]).filter(is_own_function);
            let mut units: Vec<Text> = owners.filter_map(|symbol| symbol.unit.clone()).collect();
            units.sort_unstable();
            units.dedup();
            if units.len() + usize::from(has_global) < 2 {
                units.clear();
            }
            for index in indices {
                self.symbols[index].unit.take_if(|unit| units.binary_search(unit).is_err());
            }
        }
    }
}
