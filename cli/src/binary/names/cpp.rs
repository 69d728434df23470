//! C++ names, mangled by the Itanium ABI.

use cpp_demangle::{BorrowedSymbol, DemangleOptions};

use super::{Bounded, LONGEST_DEMANGLED, cxxfilt};

const SPELLED_OUT_STRING: &str =
    "std::basic_string<char, std::char_traits<char>, std::allocator<char> >";

/// Each dot costs a try at demangling.
const MOST_DOTS: usize = 8;

pub struct Demangled<'a> {
    /// With parameters, but without the return type.
    pub full: String,
    source: Source<'a>,
    /// What both forms end in: a mark, or a suffix such as OpenMP's `._omp_fn.0`.
    ending: String,
}

enum Source<'a> {
    Parsed(BorrowedSymbol<'a>),
    /// The name without parameters, from `c++filt`.
    Filtered(String),
}

impl<'a> Demangled<'a> {
    pub fn new(symbol: &'a str) -> Option<Self> {
        if !["_Z", "_GLOBAL__I_", "_GLOBAL__D_"].iter().any(|start| symbol.starts_with(start)) {
            return None;
        }
        let read = |(mangled, suffix)| Some((mangled, suffix, demangle(mangled)?));
        let (mangled, suffix, (full, source)) = splits(symbol).find_map(read)?;
        let mut ending = String::new();
        // It calls the plain destructor, which demangles alike and would seem to recurse.
        if mangled.ends_with("D0Ev") && full.contains('~') {
            ending.push_str(" [deleting]");
        }
        if !suffix.is_empty() {
            ending.push_str(&format!(" [clone {suffix}]"));
        }
        Some(Self { full: full + &ending, source, ending })
    }

    pub fn without_parameters(&self) -> String {
        match &self.source {
            Source::Filtered(name) => format!("{name}{}", self.ending),
            Source::Parsed(parsed) => {
                let mut name = Bounded::default();
                let options = DemangleOptions::new().no_return_type().no_params();
                match parsed.structured_demangle(&mut name, &options) {
                    Ok(()) => name.0 + &self.ending,
                    Err(_) => self.full.clone(),
                }
            }
        }
    }
}

/// The ways to read `symbol` as a mangled name and a suffix, best first. A suffix starts with a dot,
/// but gcc also puts dots inside names, such as `._anon_4` for an unnamed type.
fn splits(symbol: &str) -> impl Iterator<Item = (&str, &str)> {
    let dots = symbol.match_indices('.').map(|(at, _)| at).filter(|_| symbol.starts_with("_Z"));
    let ends = dots.take(MOST_DOTS).chain([symbol.len()]);
    coroutine_of(symbol).into_iter().chain(ends.map(|end| symbol.split_at(end)))
}

/// For a function that gcc made of a coroutine's body: the coroutine's own symbol, and a suffix such
/// as `.actor`. The function's one parameter is of a type called `SYMBOL.Frame`.
pub fn coroutine_of(symbol: &str) -> Option<(&str, &str)> {
    const FRAME: &str = ".Frame";
    let (head, suffix) = symbol.rsplit_once(FRAME).filter(|(_, it)| it.starts_with('.'))?;
    // A mangled name has its length before it.
    let is_start = |&at: &usize| head[..at].ends_with(&(head.len() - at + FRAME.len()).to_string());
    let start = head.match_indices("_Z").map(|(at, _)| at).find(is_start)?;
    Some((&head[start..], suffix))
}

fn demangle(mangled: &str) -> Option<(String, Source<'_>)> {
    if let Ok(parsed) = cpp_demangle::Symbol::new(mangled.as_bytes()) {
        let mut full = Bounded::default();
        match parsed.structured_demangle(&mut full, &DemangleOptions::new().no_return_type()) {
            Ok(()) => return Some((full.0, Source::Parsed(parsed))),
            Err(_) if full.0.len() > LONGEST_DEMANGLED => return None,
            Err(_) => {}
        }
    }
    let (signature, name) = cxxfilt::demangle(mangled)?;
    // The return type comes before the name.
    let start = signature.find(&format!("{name}(")).unwrap_or(0);
    Some((signature[start..].into(), Source::Filtered(name)))
}

/// Writes `std::string` as programmers do.
pub fn abbreviate(name: &str) -> String {
    let name = name.replace("std::__cxx11::", "std::");
    name.replace(SPELLED_OUT_STRING, "std::string").replace("[abi:cxx11]", "")
}

/// Makes `C1`, `C2`, `CI1` and the like equal: they mark the variants of one constructor or
/// destructor. It may hit other digits too, so compare the demangled names as well.
pub fn without_variant_digits(symbol: &str) -> String {
    let mut previous = ' ';
    let is_kept = |&next: &char| {
        let before = std::mem::replace(&mut previous, next);
        !(matches!(before, 'C' | 'D' | 'I') && matches!(next, '1'..='5'))
    };
    symbol.chars().filter(is_kept).collect()
}

/// Whether this is like `_ZN2nsL6helperEv`, where `L` after the namespaces marks a static function.
pub fn is_static_in_namespace(symbol: &str) -> bool {
    let Some(mut rest) = symbol.trim_start_matches(['_', 'Z']).strip_prefix('N') else {
        return false;
    };
    loop {
        let name = rest.trim_start_matches(|next: char| next.is_ascii_digit());
        let length = rest[..rest.len() - name.len()].parse::<usize>();
        match length.ok().and_then(|length| name.get(length..)) {
            Some(after) => rest = after,
            None => return rest.starts_with('L'),
        }
    }
}

/// Whether this is variant 4 of a constructor or destructor, which the other variants call.
pub fn is_shared_body(symbol: &str) -> bool {
    symbol.starts_with("_ZN") && ["C4E", "C4I", "D4E"].iter().any(|mark| symbol.contains(mark))
}

/// Whether `outer` is variant 1 of a constructor or destructor, for whole objects, and `inner` is
/// variant 2, for base classes. clang makes the first call the second.
pub fn is_variant_called_by(inner: &str, outer: &str) -> bool {
    let mut differences = inner.bytes().zip(outer.bytes()).filter(|(a, b)| a != b);
    inner.starts_with("_Z")
        && inner.len() == outer.len()
        && [differences.next(), differences.next()] == [Some((b'2', b'1')), None]
}
