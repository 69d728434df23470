//! What a symbol is called: demangled, shortened, and with compiler clones folded.
//!
//! A symbol, as a profile stores it, has up to three parts: `helper.isra.0 (a.c)` is a base, a
//! clone suffix and a qualifier. The qualifier is `@plt`, or the source file in brackets where
//! static functions share a name. A function without a name is its address, as in `0x1139`.

mod ada;
mod cpp;
mod cxxfilt;
mod ocaml;
pub mod openmp;
mod rust;

use std::borrow::Cow;

pub use cpp::is_variant_called_by;

use crate::raw::{Notation, SourceFrame, Text};

/// Stands for all of a module's code that has neither a symbol nor unwind information.
pub const UNNAMED: &str = "";
/// The parts of a PLT that serve no one function.
pub const PLT: &str = "[plt]";

/// A symbol that would demangle to more bytes than this is shown as it is. A few hundred bytes of
/// back-references can stand for gigabytes.
const LONGEST_DEMANGLED: usize = 1 << 18;

/// What compilers append, after a dot, to the pieces and variants that they make of a function.
/// A number follows these.
const NUMBERED_CLONES: [&str; 8] =
    ["part", "isra", "constprop", "lto_priv", "llvm", "clone", "specialized", "__uniq"];
/// A number may follow these.
const BARE_CLONES: [&str; 4] = ["cold", "localalias", "argprom", "argelim"];

pub fn is_address(symbol: &str) -> bool {
    symbol.starts_with("0x")
}

/// Whether this is a mangled C++ name that other source files cannot refer to, so that another
/// file may have a different function of the same name.
pub fn is_internal_cpp(symbol: &str) -> bool {
    let coroutine = has_dot(symbol).then(|| cpp::coroutine_of(symbol)).flatten();
    let symbol = coroutine.map_or(symbol, |(own, _)| own);
    symbol.starts_with("_Z")
        && (symbol.trim_start_matches(['_', 'Z']).starts_with('L')
            || symbol.contains("_GLOBAL__N")
            || symbol.contains("._anon_")
            || symbol.contains("$_") && !rust::may_be_mangled(symbol)
            || cpp::is_static_in_namespace(symbol))
}

/// Whether all local symbols of this name stem from one template or inline function.
pub fn is_shared_by_units(symbol: &str) -> bool {
    symbol.starts_with("_R") || symbol.starts_with("_Z") && !is_internal_cpp(symbol)
}

pub fn is_stub(symbol: &str) -> bool {
    symbol.ends_with("@plt") || symbol == PLT
}

/// The symbol of a static function that shares its name with others.
pub fn in_unit(symbol: &str, unit: &str) -> Text {
    format!("{symbol} ({unit})").into()
}

/// Whether this is a piece that the compiler split off a function and made it call: gcc's
/// `f.part.0`, clang's `f.cold.1`, or the body that `gcc -Os` shares among a constructor's variants.
pub fn is_part(symbol: &str) -> bool {
    let clone = if has_dot(symbol) { Parts::of(symbol).clone } else { "" };
    clone.contains(".part.") || clone.contains(".cold.") || cpp::is_shared_body(symbol)
}

/// The symbol of the function that `symbol` is a clone of, or `symbol` itself.
pub fn without_clone_suffix(symbol: &str) -> &str {
    if !has_dot(symbol) {
        return symbol;
    }
    // Read from the end, since Rust's and Go's names have such words between dots too.
    let (mut base, mut rest) = (symbol, symbol);
    let mut number_follows = false;
    while let Some((before, word)) = rest.rsplit_once('.').filter(|(before, _)| !before.is_empty())
    {
        if BARE_CLONES.contains(&word) || number_follows && NUMBERED_CLONES.contains(&word) {
            base = before;
        } else if !is_number(word) {
            break;
        }
        (rest, number_follows) = (before, is_number(word));
    }
    base
}

/// Few symbols have one, and for short text this is much quicker than a search of the string.
fn has_dot(symbol: &str) -> bool {
    symbol.bytes().fold(false, |found, byte| found | (byte == b'.'))
}

fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// `inner` for `inner.3`. Compilers number nested functions so, and static ones that would clash.
pub fn without_number(symbol: &str) -> &str {
    symbol.rsplit_once('.').filter(|(_, last)| is_number(last)).map_or(symbol, |(name, _)| name)
}

#[derive(Clone, Copy)]
struct Parts<'a> {
    base: &'a str,
    clone: &'a str,
    qualifier: &'a str,
}

impl<'a> Parts<'a> {
    fn of(symbol: &'a str) -> Self {
        let end = symbol.bytes().position(|byte| byte == b'@' || byte == b' ');
        let (linked, qualifier) = symbol.split_at(end.unwrap_or(symbol.len()));
        let (base, clone) = linked.split_at(without_clone_suffix(linked).len());
        Self { base, clone, qualifier }
    }
}

/// A symbol, parsed. It has forms of several lengths.
pub struct Name<'a> {
    language: Language<'a>,
    /// Its clone suffix is empty if clones are folded.
    parts: Parts<'a>,
}

enum Language<'a> {
    /// C, and every name that is shown as it is.
    Plain,
    Fortran {
        module: &'a str,
        procedure: &'a str,
    },
    Ada(String),
    OCaml(String),
    Rust(String),
    Cpp(Box<cpp::Demangled<'a>>),
    /// A C++ name that is already written out, without parameters.
    CppSource,
}

impl<'a> Name<'a> {
    /// `fold` drops the clone suffix.
    pub fn new(symbol: &'a str, fold: bool) -> Self {
        let parts = Parts::of(symbol);
        Self::with(Language::of(parts.base), parts, fold)
    }

    /// As [`Self::new`], with the help of what else is known of the frame's function.
    pub fn of(frame: &'a SourceFrame, fold: bool) -> Self {
        let Some(identity) = &frame.identity else { return Self::new(&frame.symbol, fold) };
        let mut parts = Parts::of(&frame.symbol);
        if let Some(definition) = &identity.definition {
            // clang's debug information has the symbol of an OpenMP body as its source name.
            let is_source_name = definition.name == frame.symbol && !frame.symbol.starts_with("_Z");
            if identity.notation == Notation::Cpp && is_source_name {
                let whole = Parts { base: &frame.symbol, clone: "", qualifier: "" };
                return Self::with(Language::CppSource, whole, fold);
            }
            if without_number(parts.base) == &*definition.name {
                parts.base = without_number(parts.base);
            }
        }
        match identity.notation {
            Notation::Ada => Self::with(Language::Ada(ada::decode(parts.base)), parts, fold),
            _ => Self::with(Language::of(parts.base), parts, fold),
        }
    }

    /// Leaves the symbol as it is.
    pub fn verbatim(symbol: &'a str, fold: bool) -> Self {
        Self::with(Language::Plain, Parts::of(symbol), fold)
    }

    /// The bytes that demangling has taken.
    pub fn size(&self) -> usize {
        match &self.language {
            Language::Cpp(name) => name.full.len(),
            Language::Rust(name) => name.len(),
            _ => 0,
        }
    }

    fn with(language: Language<'a>, parts: Parts<'a>, fold: bool) -> Self {
        Self { language, parts: Parts { clone: if fold { "" } else { parts.clone }, ..parts } }
    }

    /// Removes the qualifier from every form of the name, and returns it.
    pub fn take_qualifier(&mut self) -> &'a str {
        std::mem::take(&mut self.parts.qualifier)
    }

    /// Whether the name has forms of different lengths.
    pub fn is_mangled(&self) -> bool {
        use Language::{Cpp, CppSource, OCaml, Rust};
        matches!(self.language, Rust(_) | Cpp(_) | CppSource | OCaml(_))
    }

    pub fn is_rust(&self) -> bool {
        matches!(self.language, Language::Rust(_))
    }

    /// Tells apart functions whose full names are equal. It is the same for all the symbols that a
    /// compiler makes of one function, such as the two variants of a C++ constructor.
    pub fn variant(&self) -> String {
        match &self.language {
            Language::Cpp(_) => cpp::without_variant_digits(self.parts.base),
            Language::Ada(_) => self.parts.base.into(),
            // The hash at the end of a Rust symbol differs between instances of a generic function.
            Language::Rust(name) if name.contains("{{closure}}") => {
                without_number(self.parts.base).into()
            }
            _ => String::new(),
        }
    }

    /// Whether the function belongs to its language's standard library.
    pub fn is_standard_library(&self) -> bool {
        let starts = |name: &str, prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
        match &self.language {
            Language::Cpp(name) => starts(&name.full, &["std::", "__gnu_cxx::"]),
            Language::Plain | Language::CppSource => {
                starts(self.parts.base, &["std::", "__gnu_cxx::", "__rust_", "__rdl_"])
            }
            Language::Rust(name) => rust::is_standard_library(&without_template_arguments(name)),
            Language::OCaml(name) => starts(name, &["Stdlib.", "Camlinternal"]),
            Language::Ada(name) => starts(name, &["ada.", "system.", "interfaces.", "gnat."]),
            Language::Fortran { .. } => false,
        }
    }

    /// `std::vector::push_back`
    pub fn short(&self) -> String {
        match &self.language {
            Language::OCaml(name) => self.finish(ocaml::without_stamp(name).into()),
            _ => self.finish(without_template_arguments(&self.abbreviated(false))),
        }
    }

    /// `std::vector::push_back(int const&)`
    pub fn with_parameters(&self) -> String {
        match &self.language {
            Language::OCaml(_) => self.full(),
            _ => self.finish(without_template_arguments(&self.abbreviated(true))),
        }
    }

    /// `std::vector<int, std::allocator<int> >::push_back`
    pub fn with_template_arguments(&self) -> String {
        self.finish(self.abbreviated(false))
    }

    pub fn full(&self) -> String {
        self.finish(self.render(true))
    }

    /// [`Self::full`], without a copy if that is just the symbol.
    pub fn full_or_symbol(&self) -> Cow<'a, str> {
        match (&self.language, self.parts) {
            (Language::Plain, Parts { base, clone: "", qualifier: "" }) => base.into(),
            _ => self.full().into(),
        }
    }

    fn abbreviated(&self, parameters: bool) -> String {
        cpp::abbreviate(&self.render(parameters))
    }

    fn render(&self, parameters: bool) -> String {
        match &self.language {
            Language::Plain | Language::CppSource => self.parts.base.into(),
            Language::Fortran { module, procedure } => format!("{module}::{procedure}"),
            Language::Ada(name) | Language::OCaml(name) | Language::Rust(name) => name.clone(),
            Language::Cpp(name) if parameters => name.full.clone(),
            Language::Cpp(name) => name.without_parameters(),
        }
    }

    fn finish(&self, name: String) -> String {
        name + self.parts.clone + self.parts.qualifier
    }
}

impl<'a> Language<'a> {
    fn of(symbol: &'a str) -> Self {
        if !symbol.starts_with('_') {
            return ocaml::decode(symbol).map_or(Self::Plain, Self::OCaml);
        }
        // Rust's older scheme is valid C++ too, so it is tried first.
        if let Some(name) = rust::demangle(symbol) {
            return Self::Rust(name);
        }
        if let Some(name) = cpp::Demangled::new(symbol) {
            return Self::Cpp(Box::new(name));
        }
        match symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_")) {
            Some((module, procedure)) => Self::Fortran { module, procedure },
            None => Self::Plain,
        }
    }
}

/// Collects a demangler's output, and fails past [`LONGEST_DEMANGLED`].
#[derive(Default)]
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_DEMANGLED { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// Drops each `<…>` that follows a name. Operators and Rust's `<T as Trait>` stay.
fn without_template_arguments(name: &str) -> String {
    let mut kept = String::with_capacity(name.len());
    let mut depth = 0usize;
    let mut rest = name;
    while let Some(next) = rest.chars().next() {
        let operator = rest.strip_prefix("operator").map(|after| {
            let symbols = ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "<", ">"];
            let symbol = symbols.into_iter().find(|symbol| after.starts_with(symbol));
            "operator".len() + symbol.map_or(0, str::len)
        });
        let length = operator.unwrap_or(if rest.starts_with("->") { 2 } else { next.len_utf8() });
        let starts_path = kept.is_empty()
            || ["<", "(", "&", "[", " as ", "&mut "].iter().any(|it| kept.ends_with(it));
        match next {
            '<' if depth > 0 || !(starts_path || rest.starts_with("<impl ")) => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => kept.push_str(&rest[..length]),
            _ => {}
        }
        if next == '<' && depth == 1 {
            kept.truncate(kept.trim_end_matches([':', ' ']).len());
        }
        rest = &rest[length..];
    }
    if depth == 0 { kept } else { name.into() }
}
