//! Rust names, in both of rustc's schemes.

use std::fmt::Write;

use super::{Bounded, without_number};

/// The crates that come with the compiler. `hashbrown` implements `HashMap`.
const STANDARD_CRATES: [&str; 10] = [
    "std",
    "core",
    "alloc",
    "hashbrown",
    "std_detect",
    "compiler_builtins",
    "panic_unwind",
    "panic_abort",
    "unwind",
    "__rustc",
];

/// The older scheme is C++'s, with a hash as the last part of the name.
pub fn may_be_mangled(symbol: &str) -> bool {
    let has_hash = |(at, _): (usize, &str)| {
        let hash = symbol.as_bytes().get(at + 3..at + 20).unwrap_or_default();
        matches!(hash, [digits @ .., b'E'] if digits.iter().all(u8::is_ascii_hexdigit))
    };
    symbol.starts_with("_R") || symbol.match_indices("17h").any(has_hash)
}

/// The name without its hash.
pub fn demangle(symbol: &str) -> Option<String> {
    let symbol = Some(without_number(symbol)).filter(|symbol| may_be_mangled(symbol))?;
    let mut name = Bounded::default();
    write!(name, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok()?;
    Some(name.0)
}

/// `name` has no generic arguments. `<Type as Trait>::method` is the user's if the type or the
/// trait is.
pub fn is_standard_library(name: &str) -> bool {
    let is_standard = |path: &str| {
        path.split_once("::")
            .is_none_or(|(root, _)| root.is_empty() || STANDARD_CRATES.contains(&root))
    };
    match name.strip_prefix('<') {
        None => name.contains("::") && is_standard(name),
        Some(rest) => {
            let owner = rest.split_once(">::").map_or(rest, |(owner, _)| owner);
            owner.split(|it: char| !it.is_alphanumeric() && !"_:".contains(it)).all(is_standard)
        }
    }
}
