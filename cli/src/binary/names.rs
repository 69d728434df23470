//! What a symbol is called: demangled, shortened, and with compiler clones folded.
//!
//! Beside what the linker gives, a symbol may end in `@plt`, or in ` (file.c)` where static
//! functions share a name. A function without a name is its address, as in `0x1139`.

use cpp_demangle::DemangleOptions;

use crate::raw::Text;

/// Stands for all of a module's nameless code.
pub const UNNAMED: &str = "";
/// The parts of a PLT that serve no one function.
pub const PLT: &str = "[plt]";

const SPELLED_OUT_STRING: &str =
    "std::basic_string<char, std::char_traits<char>, std::allocator<char> >";

/// What compilers append, after a dot, to the pieces and variants that they make of a function.
const CLONE_KINDS: [&str; 11] = [
    "part",
    "isra",
    "constprop",
    "cold",
    "lto_priv",
    "llvm",
    "localalias",
    "clone",
    "specialized",
    "argprom",
    "__uniq",
];

pub fn is_address(symbol: &str) -> bool {
    symbol.starts_with("0x")
}

/// Whether all local symbols of this name stem from one C++ template or inline function.
pub fn is_shared_by_units(symbol: &str) -> bool {
    symbol.starts_with("_Z") && !symbol.starts_with("_ZL") && !symbol.contains("_GLOBAL__N")
}

pub fn is_stub(symbol: &str) -> bool {
    symbol.ends_with("@plt") || symbol == PLT
}

/// The symbol of a static function that shares its name with others.
pub fn in_unit(symbol: &str, unit: &str) -> Text {
    format!("{symbol} ({unit})").into()
}

/// Whether this is the body that gcc split off a function, leaving its quick exits behind.
pub fn is_part(symbol: &str) -> bool {
    symbol.as_bytes().contains(&b'.') && symbol.contains(".part.")
}

/// The symbol of the function that `symbol` is a clone of, or `symbol` itself.
pub fn without_clone_suffix(symbol: &str) -> &str {
    let is_clone = |&(dot, _): &(usize, &str)| {
        let kind = symbol[dot + 1..].split('.').next().unwrap_or_default();
        // Names of generated code are free text, such as `Array.clone (lib.js)`.
        dot > 0 && CLONE_KINDS.contains(&kind) && (kind == "cold" || !symbol.ends_with(kind))
    };
    symbol.match_indices('.').find(is_clone).map_or(symbol, |(dot, _)| &symbol[..dot])
}

pub struct Name<'a> {
    language: Language<'a>,
    /// A clone suffix that is kept.
    clone: &'a str,
    /// `@plt` or ` (file.c)`.
    qualifier: &'a str,
}

enum Language<'a> {
    Plain(&'a str),
    Fortran { module: &'a str, procedure: &'a str },
    Rust(String),
    Cpp { symbol: Box<cpp_demangle::BorrowedSymbol<'a>>, mangled: &'a str },
}

impl<'a> Name<'a> {
    pub fn new(symbol: &'a str, fold: bool) -> Self {
        let end = symbol.bytes().position(|byte| byte == b'@' || byte == b' ');
        let (linked, qualifier) = symbol.split_at(end.unwrap_or(symbol.len()));
        let (base, clone) = linked.split_at(without_clone_suffix(linked).len());
        Self { language: Language::of(base), clone: if fold { "" } else { clone }, qualifier }
    }

    /// Whether the name has forms of different lengths.
    pub fn is_mangled(&self) -> bool {
        matches!(self.language, Language::Rust(_) | Language::Cpp { .. })
    }

    /// `std::vector::push_back`
    pub fn short(&self) -> String {
        self.finish(without_template_arguments(&self.abbreviated(false)))
    }

    /// `std::vector::push_back(int const&)`
    pub fn with_parameters(&self) -> String {
        self.finish(without_template_arguments(&self.abbreviated(true)))
    }

    /// `std::vector<int, std::allocator<int> >::push_back`
    pub fn with_template_arguments(&self) -> String {
        self.finish(self.abbreviated(false))
    }

    pub fn full(&self) -> String {
        self.finish(self.language.render(true))
    }

    fn abbreviated(&self, parameters: bool) -> String {
        let name = self.language.render(parameters).replace("std::__cxx11::", "std::");
        name.replace(SPELLED_OUT_STRING, "std::string").replace("[abi:cxx11]", "")
    }

    fn finish(&self, name: String) -> String {
        name + self.clone + self.qualifier
    }
}

impl<'a> Language<'a> {
    fn of(symbol: &'a str) -> Self {
        if !symbol.starts_with('_') {
            return Self::Plain(symbol);
        }
        // Rust's older scheme is valid C++ too, but for the hash at its end.
        let may_be_rust = symbol.starts_with("_R") || symbol.contains("17h");
        if may_be_rust && let Ok(name) = rustc_demangle::try_demangle(symbol) {
            return Self::Rust(format!("{name:#}"));
        }
        if symbol.starts_with("_Z")
            && let Ok(parsed) = cpp_demangle::Symbol::new(symbol.as_bytes())
        {
            return Self::Cpp { symbol: Box::new(parsed), mangled: symbol };
        }
        match symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_")) {
            Some((module, procedure)) => Self::Fortran { module, procedure },
            None => Self::Plain(symbol),
        }
    }

    fn render(&self, parameters: bool) -> String {
        match self {
            Self::Plain(name) => (*name).into(),
            Self::Fortran { module, procedure } => format!("{module}::{procedure}"),
            Self::Rust(name) => name.clone(),
            Self::Cpp { symbol, mangled } => {
                let options = DemangleOptions::new().no_return_type();
                let options = if parameters { options } else { options.no_params() };
                let name = symbol.demangle_with_options(&options);
                let name = name.unwrap_or_else(|_| (*mangled).into());
                // It calls the plain destructor, which demangles alike and would seem to recurse.
                let deletes = mangled.ends_with("D0Ev") && name.contains('~');
                if deletes { name + " [deleting]" } else { name }
            }
        }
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
        let starts_path = kept.is_empty() || kept.ends_with(['<', '(', '&']);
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
