//! Ada names as GNAT encodes them: `stacks__push__2` is the second `Stacks.Push`.
//!
//! A C function could have such a name too, so the caller decides which symbols are Ada's.

use super::{is_number, without_number};

const OPERATORS: [(&str, &str); 19] = [
    ("Oabs", "abs"),
    ("Oadd", "+"),
    ("Oand", "and"),
    ("Oconcat", "&"),
    ("Odivide", "/"),
    ("Oeq", "="),
    ("Oexpon", "**"),
    ("Oge", ">="),
    ("Ogt", ">"),
    ("Ole", "<="),
    ("Olt", "<"),
    ("Omod", "mod"),
    ("Omultiply", "*"),
    ("One", "/="),
    ("Onot", "not"),
    ("Oor", "or"),
    ("Orem", "rem"),
    ("Osubtract", "-"),
    ("Oxor", "xor"),
];

/// Routines that the compiler makes for a package or a type.
const ATTRIBUTES: [(&str, &str); 5] = [
    ("_elabb", "'Elab_Body"),
    ("_elabs", "'Elab_Spec"),
    ("_size", "'Size"),
    ("_alignment", "'Alignment"),
    ("_assign", ".\":=\""),
];

/// Ada's own names are in lower case, so capitals after one say what the compiler made of it.
const ENDINGS: [(&str, &str); 10] = [
    ("TKB", ""),
    ("TK", ""),
    ("N", ""),
    ("P", ""),
    ("SR", "'Read"),
    ("SW", "'Write"),
    ("SI", "'Input"),
    ("SO", "'Output"),
    ("DF", ".Finalize"),
    ("DA", ".Adjust"),
];

/// The Ada name that a symbol stands for, written as gprof shows it.
pub fn decode(symbol: &str) -> String {
    let symbol = without_number(symbol.strip_prefix("_ada_").unwrap_or(symbol));
    let mut name = String::new();
    for word in symbol.split("__").map(without_nesting_mark) {
        // A number tells overloads apart.
        if word.split('_').all(is_number) {
            continue;
        }
        if let Some(attribute) = meaning(&ATTRIBUTES, word) {
            name.push_str(attribute);
            continue;
        }
        if !name.is_empty() {
            name.push('.');
        }
        let stem = word.trim_end_matches(|it: char| it.is_ascii_uppercase());
        match (meaning(&OPERATORS, word), meaning(&ENDINGS, &word[stem.len()..])) {
            (Some(operator), _) => name.extend(["\"", operator, "\""]),
            (_, Some(ending)) => name.extend([stem, ending]),
            _ => name.push_str(word),
        }
    }
    if name.is_empty() { symbol.into() } else { name }
}

fn meaning(table: &[(&str, &'static str)], code: &str) -> Option<&'static str> {
    table.iter().find(|(known, _)| *known == code).map(|(_, meaning)| *meaning)
}

/// `X`, then `b` and `n` in any order, marks what is declared inside a package's body.
fn without_nesting_mark(word: &str) -> &str {
    word.trim_end_matches(['b', 'n']).strip_suffix('X').unwrap_or(word)
}
