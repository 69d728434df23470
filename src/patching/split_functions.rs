//! Finds the functions that the compiler has cut into pieces, each of which calls the hook: `f` and
//! `f.part.0`, or two variants of a C++ constructor or destructor.
//!
//! One call may pass through both pieces, or through either. Only the callers tell which, so these
//! functions keep the hook. Only their symbols show that they belong together, so this reads the file.

use core::ffi::CStr;

use libc::Elf64_Sym;

use crate::modules::Loaded;
use crate::os::elf::{File, STT_FUNC};
use crate::os::{Path, Result};
use crate::store::Buffer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Piece {
    /// A hash of the name that all pieces of its function share.
    function: u64,
    /// A hash of the digits that tell C++'s variants apart.
    variant: u64,
    is_part: bool,
    entry: usize,
}

impl Piece {
    /// `None` for a function's cold code, which has no hook.
    fn new(symbol: &[u8], entry: usize) -> Option<Self> {
        let hash = |hash: u64, byte: u8| hash.wrapping_mul(131).wrapping_add(byte.into());
        let mut piece = Self { function: 0, variant: 0, is_part: false, entry };
        let mut words = symbol.split(|byte| *byte == b'.');
        let mut previous = 0;
        for &byte in words.next()? {
            if matches!((previous, byte), (b'C' | b'D', b'1'..=b'5')) && symbol.starts_with(b"_Z") {
                piece.variant = hash(piece.variant, byte);
            } else {
                piece.function = hash(piece.function, byte);
            }
            previous = byte;
        }
        piece.is_part = words.any(|word| word == b"part" || word == b"cold");
        (!symbol.ends_with(b".cold")).then_some(piece)
    }

    fn may_continue(&self, other: &Self) -> bool {
        self.entry != other.entry && (self.is_part || self.variant != other.variant)
    }
}

/// The entries of all such pieces in the module, sorted. A stripped file has none.
pub fn entries(module: Loaded) -> Result<Buffer<usize>> {
    let mut pieces = Buffer::new();
    list_pieces(module, &mut pieces).transpose()?;
    entries_of_split(&mut pieces)
}

fn list_pieces(module: Loaded, pieces: &mut Buffer<Piece>) -> Option<Result> {
    let file = File::open(Path::from(module.module.path).c_str().ok()?)?;
    let table = file.section_named(b".symtab\0")?;
    let (symbols, names) = (file.contents(&table)?, file.contents(&file.section(table.sh_link)?)?);
    let piece = |bytes: &[u8; size_of::<Elf64_Sym>()]| {
        // SAFETY: any bytes are a valid symbol.
        let symbol = unsafe { bytes.as_ptr().cast::<Elf64_Sym>().read_unaligned() };
        let is_function = symbol.st_info & 0xf == STT_FUNC && symbol.st_value != 0;
        let name = names.bytes().get(symbol.st_name as usize..).filter(|_| is_function)?;
        let entry = module.address(module.module.bias.wrapping_add(symbol.st_value as usize));
        Piece::new(CStr::from_bytes_until_nul(name).ok()?.to_bytes(), entry)
    };
    Some(symbols.bytes().as_chunks().0.iter().filter_map(piece).try_for_each(|it| pieces.push(it)))
}

fn entries_of_split(pieces: &mut [Piece]) -> Result<Buffer<usize>> {
    pieces.sort_unstable();
    let mut entries = Buffer::new();
    for group in pieces.chunk_by(|piece, next| piece.function == next.function) {
        if group.iter().any(|piece| piece.may_continue(&group[0])) {
            group.iter().try_for_each(|piece| entries.push(piece.entry))?;
        }
    }
    entries.sort_unstable();
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pieces_that_one_call_may_pass_through_belong_together() {
        let symbols = [
            ("split", 1),
            ("split.part.0.isra.0", 2),
            ("headless.part.0", 3),
            ("cloned", 4),
            ("cloned.constprop.0", 5),
            ("cloned.cold", 6),
            ("_ZN7AliasedC1Ev", 7),
            ("_ZN7AliasedC2Ev", 7),
            ("_ZN7VirtualD0Ev", 8),
            ("_ZN7VirtualD1Ev", 9),
            ("_ZN7VirtualD2Ev", 10),
            ("plainC1", 11),
            ("plainC2", 12),
        ];
        let pieces = symbols.iter().filter_map(|(name, entry)| Piece::new(name.as_bytes(), *entry));
        assert_eq!(*entries_of_split(&mut pieces.collect::<Vec<_>>()).unwrap(), [1, 2, 9, 10]);
    }
}
