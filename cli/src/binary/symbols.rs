//! Picks the functions out of ELF symbol tables, and chooses among the names of one address.

use std::ops::Range;

use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::elf::{Elf, Parsed};
use super::names;
use crate::raw::Text;

/// The file names that link-time optimisation gives to its mix of all source files.
const MIXED_UNITS: [&str; 3] = ["", "<artificial>", "ld-temp.o"];

#[derive(Default)]
pub struct Symbol {
    pub range: Range<u64>,
    pub name: Text,
    /// What tells a static function from others of its name: its source file, or the tag that
    /// link-time optimisation gave it. `None` if it has no namesakes.
    pub unit: Option<Text>,
    /// Without a size, `range` reaches to the next symbol.
    pub has_size: bool,
    pub is_ada: bool,
    pub is_openmp_body: bool,
    /// The other functions at this address.
    pub aliases: Vec<Text>,
}

pub struct Candidate {
    /// It has its unit if it is static. Without a size, it reaches to the end of its section.
    pub symbol: Symbol,
    /// It is local, and has neither a type nor a size.
    pub may_be_label: bool,
}

struct Found {
    candidate: Candidate,
    is_local: bool,
    is_weak: bool,
}

/// The functions in the full table of `names`, and those that `module` exports. They are sorted,
/// and no two start at one address.
pub fn functions(names: Option<&Elf>, module: &Elf) -> Vec<Candidate> {
    let mut found = Vec::new();
    if let Some(file) = names.map(Elf::parsed) {
        collect(&file, file.symbols(), &mut found);
    }
    let file = module.parsed();
    let sized =
        |symbol: &object::read::elf::ElfSymbol64<_>| symbol.size() > 0 || symbol.is_undefined();
    collect(&file, file.dynamic_symbols().filter(sized), &mut found);

    found.sort_unstable_by(|a, b| {
        let (first, second) = (&a.candidate.symbol, &b.candidate.symbol);
        first.range.start.cmp(&second.range.start).then_with(|| a.rank().cmp(&b.rank()))
    });
    found.dedup_by(|other, first| {
        let is_same_place =
            other.candidate.symbol.range.start == first.candidate.symbol.range.start;
        if is_same_place && other.was_folded_into(first) {
            first.candidate.symbol.aliases.push(other.candidate.symbol.name.clone());
        }
        is_same_place
    });
    number_namesakes_without_units(&mut found);
    found.into_iter().map(|found| found.candidate).collect()
}

/// `strip --strip-debug` removes the file symbols. Static functions of one name then get numbers.
fn number_namesakes_without_units(found: &mut [Found]) {
    let mut holders = HashMap::<Text, (usize, usize)>::default();
    let lacks_unit = |it: &&mut Found| it.is_local && it.candidate.symbol.unit.is_none();
    for Found { candidate, .. } in found.iter_mut().filter(lacks_unit) {
        holders.insert(candidate.symbol.name.clone(), (0, 0));
    }
    for Found { candidate, .. } in found.iter().filter(|it| it.candidate.symbol.unit.is_none()) {
        if let Some((count, _)) = holders.get_mut(&candidate.symbol.name) {
            *count += 1;
        }
    }
    for Found { candidate: Candidate { symbol, .. }, .. } in found.iter_mut().filter(lacks_unit) {
        if let Some((2.., numbered)) = holders.get_mut(&symbol.name) {
            *numbered += 1;
            symbol.unit = Some(format!("#{numbered}").into());
        }
    }
}

impl Found {
    /// Of the names of one address, the one that a programmer would have written comes first.
    fn rank(&self) -> impl Ord {
        let Symbol { name, has_size, .. } = &self.candidate.symbol;
        let underscores = name.bytes().take_while(|&byte| byte == b'_').count();
        (!has_size, self.candidate.may_be_label, underscores, self.is_local, name.len(), name)
    }

    /// Whether this is another function that shares the code of `first`. The alternative is a
    /// second name that the programmer gave it, such as `__libc_free` for `free`.
    fn was_folded_into(&self, first: &Self) -> bool {
        let (own, kept) = (&self.candidate.symbol, &first.candidate.symbol);
        let [own_name, kept_name] = [own, kept].map(|it| names::without_clone_suffix(&it.name));
        let is_mangled = own_name.starts_with("_Z") || own_name.starts_with("_R");
        let is_second_name = self.is_weak
            || first.is_weak
            || own_name.starts_with('_') && own_name.contains(kept_name.trim_start_matches('_'));
        own.has_size
            && own.range == kept.range
            && own_name != kept_name
            && kept.aliases.last() != Some(&own.name)
            && (is_mangled || !is_second_name)
    }
}

fn collect<'a>(
    file: &Parsed<'a>,
    symbols: impl Iterator<Item = impl ObjectSymbol<'a>>,
    found: &mut Vec<Found>,
) {
    let code_ends: HashMap<_, u64> = (file.sections())
        .filter(is_executable)
        .map(|section| (section.index(), section.address().saturating_add(section.size())))
        .collect();
    let mut units = Units::default();
    let (first_new, mut uses_gnat) = (found.len(), false);
    for symbol in symbols {
        let name = String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default());
        uses_gnat |= name.starts_with("__gnat_");
        if symbol.kind() == SymbolKind::File {
            units.begin(&name);
            continue;
        }
        let Some(&code_end) = symbol.section_index().and_then(|index| code_ends.get(&index)) else {
            continue;
        };
        // A version may follow the name. aarch64 marks stretches of code with `$x`.
        let name = name.split('@').next().unwrap_or_default();
        let is_function = matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Unknown);
        if !is_function || name.is_empty() || name.starts_with("$x") {
            continue;
        }
        let (start, has_size, is_local) = (symbol.address(), symbol.size() > 0, symbol.is_local());
        let unit = lto_tag(name).map(Text::from).or(units.current.clone().filter(|_| is_local));
        let candidate = Candidate {
            may_be_label: is_local && !has_size && symbol.kind() == SymbolKind::Unknown,
            symbol: Symbol {
                range: start..if has_size { start.saturating_add(symbol.size()) } else { code_end },
                name: name.into(),
                unit,
                has_size,
                is_openmp_body: names::openmp::is_body(name),
                ..Symbol::default()
            },
        };
        found.push(Found { candidate, is_local, is_weak: symbol.is_weak() });
    }
    if uses_gnat {
        for Found { candidate: Candidate { symbol, .. }, .. } in &mut found[first_new..] {
            symbol.is_ada = looks_like_ada(symbol);
        }
    }
}

/// For a symbol of a module that has some Ada in it.
fn looks_like_ada(symbol: &Symbol) -> bool {
    let is_in_package =
        symbol.name.starts_with(|it: char| it.is_ascii_lowercase()) && symbol.name.contains("__");
    let is_from_c = symbol.unit.as_ref().is_some_and(|unit| unit.ends_with(".c"));
    symbol.name.starts_with("_ada_") || is_in_package && !is_from_c
}

/// `lto_priv.1` for `helper.lto_priv.1.cold`. Link-time optimisation gives static functions such
/// tags where their names would clash.
pub fn lto_tag(symbol: &str) -> Option<&str> {
    let suffix = symbol[names::without_clone_suffix(symbol).len()..].strip_prefix('.')?;
    let is_tag = ["lto_priv.", "llvm.", "__uniq."].iter().any(|kind| suffix.starts_with(kind));
    let end = suffix.match_indices('.').nth(1).map_or(suffix.len(), |(dot, _)| dot);
    is_tag.then(|| &suffix[..end])
}

/// Follows the file symbols, each of which comes before the local symbols of its source file.
#[derive(Default)]
struct Units {
    current: Option<Text>,
    times_seen: HashMap<String, usize>,
}

impl Units {
    fn begin(&mut self, path: &str) {
        let name = path.rsplit('/').next().unwrap_or(path);
        let seen = *self.times_seen.entry(name.into()).and_modify(|seen| *seen += 1).or_insert(1);
        let label = if seen > 1 { format!("{name} #{seen}").into() } else { name.into() };
        self.current = (!MIXED_UNITS.contains(&name)).then_some(label);
    }
}

/// A debug file's code sections have no content, so their kind does not tell.
fn is_executable<'a>(section: &impl ObjectSection<'a>) -> bool {
    let executable = u64::from(object::elf::SHF_EXECINSTR);
    matches!(section.flags(), object::SectionFlags::Elf { sh_flags } if sh_flags & executable != 0)
}
