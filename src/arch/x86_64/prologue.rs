//! Decodes the instructions between a function's entry and its call to the hook, so that a stub can
//! run a copy of them, or a count can go into the room at their start.
//!
//! Only instructions that mean the same at any address are accepted, and none of them may change the
//! frame pointer once it is set up. Anything else leaves the function to the hook.

use core::ops::Range;

use super::assembler::Register::{Rbp, Rsp};
use super::assembler::{ENDBR64, PUSH, REX, REX_W, STORE, mod_rm};
use super::call_site::CallSite;
use super::hook::Hook;

/// The most bytes from a function's entry to the end of its call to the hook.
pub const LONGEST: usize = 128;

/// `push %rbp`, then `mov %rsp, %rbp`.
const SET_UP_FRAME: [u8; 4] = [PUSH + Rbp as u8, REX_W, STORE, mod_rm(3, Rsp as u8, Rbp as u8)];
/// A linker puts this before a call that it has made direct, to fill the byte that is left over.
const ADDRESS_SIZE_PREFIX: u8 = 0x67;
/// The bit of a REX prefix that extends the operand field.
const REX_B: u8 = 1;

pub struct Prologue<'a> {
    pub entry: usize,
    /// The hook that a call in this place would go to.
    pub hook: Hook,
    /// All that a stub skips and that a breakpoint could be put on. It ends with the call's opcode.
    pub skipped: &'a [u8],
    /// The offsets of the `nop`s that `-fpatchable-function-entry` leaves.
    pub(super) room: Range<usize>,
    /// The offset of `rest`.
    pub(super) rest_offset: usize,
    /// What comes after the frame pointer has been set up. It is empty before `__fentry__`.
    pub(super) rest: &'a [u8],
    /// The call that ends it, whose target is yet to be checked.
    pub call: CallSite,
}

impl<'a> Prologue<'a> {
    /// `code` starts at `entry`, and has at most [`LONGEST`] bytes.
    pub fn decode(entry: usize, code: &'a [u8]) -> Option<Self> {
        let start = if code.starts_with(&ENDBR64) { ENDBR64.len() } else { 0 };
        let mut room = start..start;
        while let Some(length) = nop_length(&code[room.end..]) {
            room.end += length;
        }
        let (hook, rest_offset) = match code[room.end..].starts_with(&SET_UP_FRAME) {
            true => (Hook::Mcount, room.end + SET_UP_FRAME.len()),
            false => (Hook::Fentry, room.end),
        };
        let mut end = rest_offset;
        while hook == Hook::Mcount
            && let Some(length) = movable_length(&code[end..])
        {
            end += length;
        }
        let opcode = end + usize::from(*code.get(end)? == ADDRESS_SIZE_PREFIX);
        let call = CallSite::at(entry + opcode, &code[opcode..])?;
        let (skipped, rest) = (&code[..=opcode], &code[rest_offset..end]);
        Some(Self { entry, hook, skipped, room, rest_offset, rest, call })
    }

    /// The call to the hook, if an increment can take its place.
    pub fn six_byte_call(&self) -> Option<CallSite> {
        let has_prefix = self.skipped.len() == self.rest_offset + self.rest.len() + 2;
        match (self.call.range().len(), has_prefix, self.hook) {
            (6, false, _) => Some(self.call),
            // The increment starts with another byte. A uprobe, which is nearly always on a function's
            // first instruction, would put the file's back.
            (5, true, Hook::Mcount) => Some(self.call.with_prefix(ADDRESS_SIZE_PREFIX)),
            _ => None,
        }
    }
}

/// The length of the first instruction, if it is one of the `nop`s that compilers leave.
pub(super) fn nop_length(code: &[u8]) -> Option<usize> {
    let prefixes = code.iter().take_while(|byte| [0x66, 0x2e].contains(*byte)).count();
    let length = match code[prefixes..] {
        [0x90, ..] => 1,
        [0x0f, 0x1f, 0x00, ..] => 3,
        [0x0f, 0x1f, 0x40, ..] => 4,
        [0x0f, 0x1f, 0x44, ..] => 5,
        [0x0f, 0x1f, 0x80, ..] => 7,
        [0x0f, 0x1f, 0x84, ..] => 8,
        _ => return None,
    };
    Some(prefixes + length).filter(|length| *length <= code.len())
}

/// The length of the first instruction, if it is whole and is one that a stub may copy.
fn movable_length(code: &[u8]) -> Option<usize> {
    const ARITHMETIC_32: u8 = 0x81;
    const ARITHMETIC_8: u8 = 0x83;
    const STORE_BYTE: u8 = 0x88;
    const TWO_BYTE_OPCODE: u8 = 0x0f;
    /// `add`, `and` and `sub`, as the register field of an arithmetic opcode names them.
    const ADJUSTMENTS: [u8; 3] = [mod_rm(3, 0, 4), mod_rm(3, 4, 4), mod_rm(3, 5, 4)];

    // An operand-size prefix, or one that picks among SSE moves.
    let rest = match code {
        [0x66 | 0xf2 | 0xf3, rest @ ..] => rest,
        _ => code,
    };
    let is_plain = rest.len() == code.len();
    let (rex, rest) = match rest {
        [rex, rest @ ..] if rex & 0xf0 == REX => (*rex, rest),
        _ => (0, rest),
    };
    let length = match *rest {
        [push, ..] if is_plain && push & !7 == PUSH => 1,
        [opcode @ (ARITHMETIC_8 | ARITHMETIC_32), operands, ..]
            if is_plain && rex == REX_W && ADJUSTMENTS.contains(&operands) =>
        {
            if opcode == ARITHMETIC_8 { 3 } else { 6 }
        }
        // clang keeps the arguments in other registers or in the frame, with these.
        [STORE_BYTE | STORE, operands, ..] => 1 + destination_length(rex, operands)?,
        // `movups`, `movss` and `movsd`; `movaps`; `movq`.
        [TWO_BYTE_OPCODE, 0x11 | 0x29 | 0xd6, operands, ..] if operands >> 6 != 3 => {
            2 + destination_length(rex, operands)?
        }
        _ => return None,
    };
    (length <= rest.len()).then(|| code.len() - rest.len() + length)
}

/// The length of a ModRM byte with its displacement, if it names a place relative to the
/// frame pointer, or a register other than `rsp` and `rbp`.
fn destination_length(rex: u8, operands: u8) -> Option<usize> {
    let register = operands & 7 | (rex & REX_B) << 3;
    match operands >> 6 {
        3 if register != Rsp as u8 && register != Rbp as u8 => Some(1),
        1 if register == Rbp as u8 => Some(2),
        2 if register == Rbp as u8 => Some(5),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hook, and the length of what a stub would copy. The hex is as objdump lists it, up to the
    /// call's distance.
    fn decoded(hex: &str) -> Option<(Hook, usize)> {
        let bytes = hex.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap());
        let code: Vec<_> = bytes.chain([0; 4]).collect();
        Prologue::decode(0, &code).map(|prologue| (prologue.hook, prologue.rest.len()))
    }

    #[test]
    fn the_prologues_of_gcc_and_clang_are_understood() {
        let understood = [
            ("55 48 89 e5 ff 15", Hook::Mcount, 0),
            ("f3 0f 1e fa 55 48 89 e5 41 57 53 48 83 ec 08 ff 15", Hook::Mcount, 7),
            ("55 48 89 e5 48 81 ec 00 01 00 00 67 e8", Hook::Mcount, 7),
            ("55 48 89 e5 41 89 f6 f2 0f 11 45 e8 89 fb e8", Hook::Mcount, 10),
            ("2e 66 0f 1f 84 00 00 02 00 00 0f 1f 40 08 55 48 89 e5 53 e8", Hook::Mcount, 1),
            ("f3 0f 1e fa ff 15", Hook::Fentry, 0),
            ("90 90 90 e8", Hook::Fentry, 0),
        ];
        for (hex, hook, copied) in understood {
            assert_eq!(decoded(hex), Some((hook, copied)), "{hex}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        let refused = [
            ("cc 48 89 e5 e8", "a breakpoint"),
            ("55 48 89 e5 48 89 05 00 00 00 00 e8", "a store relative to rip"),
            ("55 48 89 e5 48 89 fd e8", "a change of rbp"),
            ("55 48 89 e5 74 00 e8", "a jump"),
            ("55 48 89 e5 48 83 ec e8", "an instruction that runs into the call"),
            ("4c 8d 54 24 08 55 48 89 e5 e8", "a realigned stack"),
            ("41 52 e8", "a nested function"),
        ];
        for (hex, what) in refused {
            assert_eq!(decoded(hex), None, "{what}");
        }
    }
}
