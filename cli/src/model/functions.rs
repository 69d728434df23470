//! Decides which frames are one function.
//!
//! Within a module, frames are one function if they have the same full name and the same place of
//! definition. Only functions that may have namesakes carry a definition. Without debug
//! information, the source file in a static function's symbol stands in for it.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashMapExt, HashSet};
use hashbrown::HashTable;

use super::titles::{self, Title};
use super::{Function, FunctionId, ModuleId};
use crate::binary::names::Name;
use crate::raw::{Definition, Identity, Notation, SourceFrame};

/// Symbols stay mangled while their names take more than this, and this much for each. Only a file
/// that was made to fill the memory gets there.
const DEMANGLED_BYTES: usize = 16 << 20;
const DEMANGLED_BYTES_EACH: usize = 4 << 10;

/// Where a frame is from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Origin<'a> {
    pub module: ModuleId,
    /// A sum of profiles may hold several builds of a module.
    pub build_id: &'a str,
    pub inlined: bool,
}

/// A frame without its line. Many locations share one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key<'a> {
    origin: Origin<'a>,
    symbol: &'a str,
    identity: Option<&'a Identity>,
}

/// The first step: collects the distinct symbols of a profile.
pub(super) struct SymbolList<'a> {
    fold: bool,
    /// Indices of `symbols`, by their keys. A table that held the keys would not stay in the cache.
    indices: HashTable<usize>,
    hasher: RandomState,
    symbols: Vec<Symbol<'a>>,
    /// Neighbouring addresses are mostly in one function.
    latest: usize,
    demangled_bytes: usize,
}

struct Symbol<'a> {
    key: Key<'a>,
    /// Without its qualifier.
    name: Name<'a>,
    qualifier: &'a str,
    definition: Option<&'a Definition>,
}

/// Symbols with the same name, which only their definitions can tell apart.
#[derive(PartialEq, Eq, Hash)]
struct Namesakes<'a> {
    module: ModuleId,
    full_name: Cow<'a, str>,
    variant: String,
    qualifier: &'a str,
}

impl<'a> SymbolList<'a> {
    /// `fold` makes the clones of a function one with it.
    pub fn new(fold: bool, expected: usize) -> Self {
        let (indices, symbols) = (HashTable::with_capacity(expected), Vec::with_capacity(expected));
        Self {
            fold,
            indices,
            hasher: RandomState::default(),
            symbols,
            latest: 0,
            demangled_bytes: 0,
        }
    }

    /// Returns the symbol's index.
    pub fn add_frame(&mut self, origin: Origin<'a>, frame: &'a SourceFrame) -> usize {
        let key = Key { origin, symbol: &frame.symbol, identity: frame.identity.as_deref() };
        self.add(key, |fold| Name::of(frame, fold))
    }

    pub fn add_symbol(&mut self, origin: Origin<'a>, symbol: &'a str) -> usize {
        self.add(Key { origin, symbol, identity: None }, |fold| Name::new(symbol, fold))
    }

    /// For each symbol that is not inlined: its index, by its module and text.
    pub fn by_text(&self) -> HashMap<(ModuleId, &'a str), usize> {
        let keys = self.symbols.iter().map(|symbol| symbol.key).zip(0..);
        let own = keys.filter(|(key, _)| !key.origin.inlined);
        own.map(|(key, index)| ((key.origin.module, key.symbol), index)).collect()
    }

    fn add(&mut self, key: Key<'a>, parse: impl FnOnce(bool) -> Name<'a>) -> usize {
        if self.symbols.get(self.latest).is_none_or(|latest| latest.key != key) {
            let entry = self.indices.entry(
                self.hasher.hash_one(key),
                |&index| self.symbols[index].key == key,
                |&index| self.hasher.hash_one(self.symbols[index].key),
            );
            let add = || {
                let allowed = DEMANGLED_BYTES + DEMANGLED_BYTES_EACH * self.symbols.len();
                let mut name = match self.demangled_bytes < allowed {
                    true => parse(self.fold),
                    false => Name::verbatim(key.symbol, self.fold),
                };
                self.demangled_bytes += name.size();
                let qualifier = name.take_qualifier();
                let definition = key.identity.and_then(|identity| identity.definition.as_ref());
                self.symbols.push(Symbol { key, name, qualifier, definition });
                self.symbols.len() - 1
            };
            self.latest = *entry.or_insert_with(add).get();
        }
        self.latest
    }

    /// The functions, with their names, and for each symbol the function that it belongs to.
    pub fn into_functions(
        self,
        full_names: bool,
        module_names: &[&str],
    ) -> (Vec<Function>, Vec<FunctionId>) {
        let (mut groups, namesakes) = self.group_namesakes();
        self.join_inlined_copies(&mut groups);
        let is_split = self.groups_to_split(&groups);

        // Functions are numbered as they first appear. Few groups are split.
        let (mut of_group, mut of_definition) = (vec![None; namesakes.len()], HashMap::new());
        let mut unused_ids = 0..;
        let ids: Vec<FunctionId> = (self.symbols.iter().zip(&groups))
            .map(|(symbol, &group)| {
                let id = match is_split[group] {
                    true => of_definition.entry((group, symbol.definition)).or_default(),
                    false => &mut of_group[group],
                };
                *id.get_or_insert_with(|| unused_ids.next().expect("numbers do not run out"))
            })
            .collect();
        let mut members: Vec<(FunctionId, bool, usize)> = (self.symbols.iter().enumerate())
            .map(|(index, symbol)| (ids[index], symbol.key.origin.inlined, index))
            .collect();
        members.sort_unstable();
        let titles = members.chunk_by(|a, b| a.0 == b.0).map(|members| {
            let symbols = members.iter().map(|&(.., index)| &self.symbols[index]);
            title(symbols, &namesakes[groups[members[0].2]].full_name)
        });
        let mut list = Vec::with_capacity(unused_ids.start);
        list.extend(titles);
        (titles::into_functions(list, full_names, module_names), ids)
    }

    /// For each symbol the number of its group, and for each group what its symbols share.
    fn group_namesakes(&self) -> (Vec<usize>, Vec<Namesakes<'a>>) {
        let mut numbers = HashTable::with_capacity(self.symbols.len());
        let mut shared: Vec<Namesakes> = Vec::with_capacity(self.symbols.len());
        let groups = self.symbols.iter().map(|symbol| {
            let own = symbol.namesakes();
            let entry = numbers.entry(
                self.hasher.hash_one(&own),
                |&group: &usize| shared[group] == own,
                |&group| self.hasher.hash_one(&shared[group]),
            );
            let add = || {
                shared.push(own);
                shared.len() - 1
            };
            *entry.or_insert_with(add).get()
        });
        (groups.collect(), shared)
    }

    /// An inlined copy has the name from the debug information, and that is not always the
    /// function's symbol: gcc gives none for C++ functions that are private to their file. Such a
    /// copy joins the function that has its definition, if there is just one.
    fn join_inlined_copies(&self, groups: &mut [usize]) {
        // Without a line, a definition is too vague. Rust's have no name, and need none.
        let defined = (self.symbols.iter().enumerate()).filter_map(|(index, symbol)| {
            let definition =
                symbol.definition.filter(|it| it.line > 0 && !symbol.name.is_rust())?;
            Some((index, symbol, (symbol.key.origin.module, definition)))
        });
        let mut owners = HashMap::<_, Option<usize>>::default();
        for (index, _, place) in defined.clone().filter(|(_, it, _)| !it.key.origin.inlined) {
            let owner = owners.entry(place).or_insert(Some(groups[index]));
            owner.take_if(|owner| *owner != groups[index]);
        }
        let has_source_name = |symbol: &Symbol| {
            symbol.key.identity.is_some_and(|identity| identity.notation != Notation::Symbol)
        };
        for (index, symbol, place) in defined {
            if symbol.key.origin.inlined && has_source_name(symbol) {
                groups[index] = owners.get(&place).copied().flatten().unwrap_or(groups[index]);
            }
        }
    }

    /// For each group of namesakes: whether it holds several functions. A definition that only
    /// moved between two builds, or that one of them lacks, is no reason to split.
    fn groups_to_split(&self, groups: &[usize]) -> Vec<bool> {
        let mut is_split = vec![false; groups.len()];
        let defined = self.symbols.iter().zip(groups).filter(|(it, _)| it.definition.is_some());
        let with_definitions: HashSet<usize> = defined.map(|(_, &group)| group).collect();
        let (mut in_build, mut files) = (HashMap::new(), HashMap::new());
        for (symbol, &group) in self.symbols.iter().zip(groups) {
            // Rust's library has debug information even where the program has none.
            if !with_definitions.contains(&group)
                || symbol.definition.is_none() && symbol.name.is_rust()
            {
                continue;
            }
            let build = (group, symbol.key.origin.build_id);
            is_split[group] |=
                *in_build.entry(build).or_insert(symbol.definition) != symbol.definition;
            if let Some(Definition { file, .. }) = symbol.definition {
                is_split[group] |= *files.entry(group).or_insert(file) != file;
            }
        }
        is_split
    }
}

impl<'a> Symbol<'a> {
    fn namesakes(&self) -> Namesakes<'a> {
        let is_defined = self.definition.is_some();
        Namesakes {
            module: self.key.origin.module,
            full_name: self.name.full_or_symbol(),
            // All instances of a Rust closure have its definition.
            variant: if is_defined && self.name.is_rust() {
                String::new()
            } else {
                self.name.variant()
            },
            qualifier: if is_defined { "" } else { self.qualifier },
        }
    }
}

/// `symbols` are those of one function, with the inlined ones last.
fn title<'t, 'a: 't>(
    symbols: impl Iterator<Item = &'t Symbol<'a>> + Clone,
    full_name: &'t str,
) -> Title<'t> {
    let first = symbols.clone().next().expect("a function has a symbol");
    let agrees = |it: &Symbol| it.key.origin.inlined || it.qualifier == first.qualifier;
    let identities = symbols.clone().filter_map(|symbol| symbol.key.identity);
    Title {
        module: first.key.origin.module,
        name: &first.name,
        full_name,
        symbol: first.key.symbol,
        qualifier: if symbols.clone().all(agrees) { first.qualifier.into() } else { String::new() },
        definition: symbols.clone().find_map(|symbol| symbol.definition),
        aliases: identities.flat_map(|identity| &identity.aliases).map(|alias| &**alias).collect(),
    }
}
