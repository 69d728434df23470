//! OCaml names: `camlList__map_233` is `List.map_233`, as `perf` shows it.

use super::is_number;

/// `None` if the symbol is not of a function that `ocamlopt` compiled.
pub fn decode(symbol: &str) -> Option<String> {
    let mut rest = symbol.strip_prefix("caml")?.as_bytes();
    rest.first().filter(|first| first.is_ascii_uppercase())?;
    let mut name = Vec::new();
    while let Some((&first, after)) = rest.split_first() {
        // `$2b` stands for the byte 0x2b.
        let digits = after.get(..2).filter(|_| first == b'$');
        let escaped = digits.and_then(|it| u8::from_str_radix(str::from_utf8(it).ok()?, 16).ok());
        let (byte, length) = match escaped {
            Some(byte) => (byte, 3),
            None if rest.starts_with(b"__") => (b'.', 2),
            None => (first, 1),
        };
        name.push(byte);
        rest = &rest[length..];
    }
    Some(String::from_utf8_lossy(&name).into())
}

/// Drops the number that the compiler gives each function, which changes with every edit.
pub fn without_stamp(name: &str) -> &str {
    name.rsplit_once('_').filter(|(_, last)| is_number(last)).map_or(name, |(name, _)| name)
}
