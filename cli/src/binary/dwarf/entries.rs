//! Reads a function's DWARF entries for its name and for the place where it is defined.
//!
//! An inlined or cloned copy of a function refers to an abstract entry, which may refer to a
//! declaration in a class. Each holds a part of what we need.

use std::rc::Rc;

use foldhash::HashMap;
use gimli::{AttributeValue, DwLang, DwTag, UnitOffset};

use super::DebugFunction;
use super::inferred::{self, Start};
use super::load::Slice;
use super::paths::SourcePaths;
use super::units::{Entry, EntryKey, Unit, Units, unit_key};
use crate::binary::names;
use crate::raw::{Definition, Identity, Notation, Text};

/// Ends a chain of references or scopes that damage has made circular.
const LONGEST_CHAIN: usize = 32;

pub struct Entries {
    pub units: Units,
    pub paths: SourcePaths,
    /// By the entry of an inlined copy, and by the abstract entry that copies share.
    inlined: HashMap<EntryKey, Option<Rc<DebugFunction>>>,
    /// The last function that was not an inlined copy. Addresses are named in order, so a table of
    /// all such functions would only cost time and memory.
    latest: Option<(EntryKey, Option<Rc<DebugFunction>>)>,
    /// By the key of a unit.
    compilers: HashMap<usize, Compiler>,
    /// Made when a function of a unit with line tables only is first met.
    starts: Option<HashMap<EntryKey, Start>>,
}

/// What a unit says of how it was made.
#[derive(Clone, Copy)]
struct Compiler {
    language: Option<Language>,
    is_gcc: bool,
}

/// What an entry and those that it refers to say. The nearest one counts.
struct Facts {
    /// The last entry of the chain, which stands in the scope that declares the thing.
    declaration: Entry,
    tag: DwTag,
    name: Option<Slice>,
    linkage_name: Option<Slice>,
    is_external: bool,
    starts_at_zero: bool,
    file: Option<(Unit, u64)>,
    line: Option<u32>,
    column: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Language {
    Cpp,
    Rust,
    Ada,
    Other,
}

impl Entries {
    pub fn new(units: Units) -> Self {
        let (paths, inlined, compilers) = Default::default();
        Self { units, paths, inlined, latest: None, compilers, starts: None }
    }

    /// The function of the entry at `offset`. `code_file` is the source file of some of its code.
    pub fn function(
        &mut self,
        unit: Unit,
        offset: UnitOffset,
        code_file: Option<&Text>,
    ) -> Option<Rc<DebugFunction>> {
        let copy = Entry { unit, offset };
        let latest = self.latest.as_ref().filter(|(key, _)| *key == copy.key());
        if let Some(known) =
            latest.map(|(_, known)| known).or_else(|| self.inlined.get(&copy.key()))
        {
            return known.clone();
        }
        let Some(origin) = self.origin_of_inlined(copy) else {
            let function = self.describe(copy, unit, code_file);
            self.latest = Some((copy.key(), function.clone()));
            return function;
        };
        let function = match self.inlined.get(&origin.key()) {
            Some(known) => known.clone(),
            None => self.describe(origin, unit, code_file),
        };
        self.inlined.extend([origin, copy].map(|entry| (entry.key(), function.clone())));
        function
    }

    fn origin_of_inlined(&self, copy: Entry) -> Option<Entry> {
        let read = copy.unit.entry(copy.offset).ok();
        let read = read.filter(|read| read.tag() != gimli::DW_TAG_subprogram)?;
        self.units.follow(copy.unit, read.attr_value(gimli::DW_AT_abstract_origin).ok()??)
    }

    fn compiler_of(&mut self, unit: Unit) -> Compiler {
        *self.compilers.entry(unit_key(unit)).or_insert_with(|| {
            let producer = root_attribute(unit, gimli::DW_AT_producer);
            let producer = producer.and_then(|value| unit.attr_string(value).ok());
            let is_gcc = producer.is_none_or(|producer| producer.starts_with(b"GNU"));
            Compiler { language: language_of(unit), is_gcc }
        })
    }

    fn describe(
        &mut self,
        entry: Entry,
        code_unit: Unit,
        code_file: Option<&Text>,
    ) -> Option<Rc<DebugFunction>> {
        let facts = self.facts(entry)?;
        let Compiler { language, is_gcc: by_gcc } = self.compiler_of(code_unit);
        // With LTO the code's unit mixes languages, and the units that `dwz` makes name none.
        let language = self.compiler_of(facts.declaration.unit).language.or(language);
        let language = language.unwrap_or(Language::Other);
        let linkage_name = facts.linkage_name.map(text);
        // gcc gives no linkage name to C++ functions that are private to their source file.
        let is_written_out =
            language == Language::Cpp && linkage_name.is_none() && !self.has_c_linkage(&facts);
        let name = match linkage_name {
            Some(name) => name,
            None if is_written_out => self.qualified_name(&facts)?,
            None => text(facts.name?),
        };
        // The linker lets only one function have a public name.
        let is_unique = facts.is_external
            && matches!(language, Language::Cpp | Language::Other)
            && !is_written_out
            && !names::is_internal_cpp(&name);
        let identity = (!is_unique).then(|| {
            let notation = match language {
                Language::Cpp if is_written_out => Notation::Cpp,
                Language::Ada => Notation::Ada,
                _ => Notation::Symbol,
            };
            let name =
                if language == Language::Rust { self.closure_path(&facts) } else { name.clone() };
            let definition = self.definition(&facts, name, code_file);
            Rc::new(Identity { definition, notation, aliases: Vec::new() })
        });
        Some(Rc::new(DebugFunction { name, identity, by_gcc, is_discarded: facts.starts_at_zero }))
    }

    fn facts(&self, first: Entry) -> Option<Facts> {
        let mut facts = Facts {
            declaration: first,
            tag: gimli::DW_TAG_null,
            name: None,
            linkage_name: None,
            is_external: false,
            starts_at_zero: false,
            file: None,
            line: None,
            column: None,
        };
        for _ in 0..LONGEST_CHAIN {
            let Entry { unit, offset } = facts.declaration;
            let mut reader = unit.entries_raw(Some(offset)).ok()?;
            let abbreviation = reader.read_abbreviation().ok()??;
            facts.tag = abbreviation.tag();
            let mut next = None;
            for specification in abbreviation.attributes() {
                let attribute = reader.read_attribute(*specification).ok()?;
                let string = || unit.attr_string(attribute.value()).ok();
                let number = || attribute.udata_value()?.try_into().ok();
                match (attribute.name(), attribute.value()) {
                    (gimli::DW_AT_name, _) => facts.name = facts.name.or_else(string),
                    (gimli::DW_AT_linkage_name | gimli::DW_AT_MIPS_linkage_name, _) => {
                        facts.linkage_name = facts.linkage_name.or_else(string);
                    }
                    (gimli::DW_AT_external, AttributeValue::Flag(true)) => facts.is_external = true,
                    (gimli::DW_AT_low_pc, start) if facts.declaration.key() == first.key() => {
                        facts.starts_at_zero = unit.attr_address(start) == Ok(Some(0));
                    }
                    (gimli::DW_AT_decl_file, AttributeValue::FileIndex(file)) => {
                        facts.file.get_or_insert((unit, file));
                    }
                    (gimli::DW_AT_decl_line, _) => facts.line = facts.line.or_else(number),
                    (gimli::DW_AT_decl_column, _) => facts.column = facts.column.or_else(number),
                    (gimli::DW_AT_abstract_origin | gimli::DW_AT_specification, reference) => {
                        next = self.units.follow(unit, reference);
                    }
                    _ => {}
                }
            }
            match next {
                Some(next) => facts.declaration = next,
                None => return Some(facts),
            }
        }
        None
    }

    fn scope_of(&mut self, facts: &Facts) -> Option<Facts> {
        let parent = self.units.parent(facts.declaration)?;
        self.facts(parent)
    }

    /// The scopes around a thing, from the innermost.
    fn scopes_of(&mut self, facts: &Facts) -> Vec<Facts> {
        let innermost = self.scope_of(facts);
        std::iter::successors(innermost, |scope| self.scope_of(scope)).take(LONGEST_CHAIN).collect()
    }

    /// For a C++ function without a linkage name: whether it is `extern "C"`, or `main`.
    fn has_c_linkage(&mut self, facts: &Facts) -> bool {
        let is_named_namespace =
            |it: &Facts| it.tag == gimli::DW_TAG_namespace && it.name.is_some();
        facts.is_external
            && facts
                .name
                .is_some_and(|name| !name.contains(&b'<') && !name.starts_with(b"operator"))
            && self.scopes_of(facts).iter().all(is_named_namespace)
    }

    /// `(anonymous namespace)::Parser::run`, or `main::{lambda at p.cpp:8}::operator()`.
    fn qualified_name(&mut self, facts: &Facts) -> Option<Text> {
        let own = text(facts.name?);
        // gcc calls a lambda's constructor `<lambda>`, which would pass for template arguments.
        let is_special = own.trim_start_matches('~').starts_with("<lambda");
        let mut parts = vec![if is_special {
            own.replace('<', "{").replace('>', "}")
        } else {
            own.to_string()
        }];
        for scope in self.scopes_of(facts) {
            parts.push(match scope.name {
                Some(name) => text(name).to_string(),
                None if scope.tag == gimli::DW_TAG_namespace => "(anonymous namespace)".into(),
                None => {
                    let member = parts.last()?.trim_start_matches('~');
                    let of_lambda =
                        ["operator", "{lambda", "_FUN"].map(|it| member.starts_with(it));
                    let kind = if of_lambda.contains(&true) { "lambda" } else { "unnamed type" };
                    match self.file_of(&scope).zip(scope.line) {
                        Some((path, line)) => {
                            format!("{{{kind} at {}:{line}}}", path.rsplit('/').next()?)
                        }
                        None => format!("{{{kind}}}"),
                    }
                }
            });
        }
        parts.reverse();
        Some(parts.join("::").into())
    }

    /// `{closure#1}::{closure#0}` for a Rust closure, and nothing for another function. The symbols
    /// of a function's closures differ only in their hashes, and several may share a line.
    fn closure_path(&mut self, facts: &Facts) -> Text {
        let closure = |facts: &Facts| {
            let name = facts.name?.to_string_lossy();
            let name = name.split_inclusive('}').next().filter(|name| name.starts_with('{'))?;
            (!name.starts_with("{impl")).then(|| name.to_string())
        };
        let Some(own) = closure(facts) else { return Text::default() };
        let mut path: Vec<String> = self.scopes_of(facts).iter().map_while(closure).collect();
        path.reverse();
        path.push(own);
        path.join("::").into()
    }

    fn definition(
        &mut self,
        facts: &Facts,
        name: Text,
        code_file: Option<&Text>,
    ) -> Option<Definition> {
        // What the compiler writes itself, such as a lambda's `operator()`, has its class's place.
        let class = facts.line.is_none().then(|| self.scope_of(facts)).flatten();
        let placed = class.as_ref().filter(|it| it.tag != gimli::DW_TAG_namespace).unwrap_or(facts);
        if placed.line.is_none()
            && let Some((file, (line, column))) = self.inferred_start(facts.declaration)
        {
            return Some(Definition { file, line, column, name });
        }
        let file = self.file_of(placed).or_else(|| code_file.cloned())?;
        let (line, column) = (placed.line.unwrap_or(0), placed.column.unwrap_or(0));
        Some(Definition { file, line, column, name })
    }

    fn inferred_start(&mut self, function: Entry) -> Option<Start> {
        if self.starts.is_none() && inferred::has_lines_only(function.unit) {
            self.starts = Some(inferred::starts(&self.units, &mut self.paths));
        }
        self.starts.as_ref()?.get(&function.key()).cloned()
    }

    fn file_of(&mut self, facts: &Facts) -> Option<Text> {
        let (unit, number) = facts.file?;
        Some(self.paths.tidy(&self.units.file(unit, number)?))
    }
}

fn text(bytes: Slice) -> Text {
    bytes.to_string_lossy().into()
}

fn root_attribute(unit: Unit, name: gimli::DwAt) -> Option<AttributeValue<Slice>> {
    unit.entries().next_dfs().ok()??.1.attr_value(name).ok()?
}

fn language_of(unit: Unit) -> Option<Language> {
    let AttributeValue::Language(code) = root_attribute(unit, gimli::DW_AT_language)? else {
        return None;
    };
    let name = DwLang::static_string(&code).unwrap_or_default();
    let known = [("C_plus_plus", Language::Cpp), ("Rust", Language::Rust), ("Ada", Language::Ada)];
    let found = known.into_iter().find(|(part, _)| name.contains(part));
    Some(found.map_or(Language::Other, |(_, language)| language))
}
