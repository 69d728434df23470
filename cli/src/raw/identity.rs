//! What is known of a function beyond its symbol.

use super::Text;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    /// Given where other functions of the module may have the same symbol, as static ones can.
    pub definition: Option<Definition>,
    /// The symbols of the other functions that share this one's code, because the linker found
    /// them identical and kept one copy.
    pub aliases: Vec<Text>,
    pub notation: Notation,
}

/// A function's place in the source. All its copies, inlined or not, have the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Definition {
    pub file: Text,
    /// 0 if unknown, and so is the column.
    pub line: u32,
    pub column: u32,
    /// What the debug information calls it. For Rust: which closure it is, or else nothing.
    pub name: Text,
}

/// How to read a function's name, where the name itself does not show that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Notation {
    #[default]
    Symbol,
    /// The definition's name is C++, written out. Inlined copies have that as their symbol.
    Cpp,
    /// GNAT's encoding, which looks like C.
    Ada,
}
