//! Decodes the instructions between a function's entry and its call to the hook, so that a stub can
//! run a copy of them.
//!
//! Only instructions that mean the same at any address are accepted, and none of them may change the
//! frame pointer once it is set up. Anything else leaves the function without a stub at its callers.

use super::assembler::Register::{Rbp, Rsp};
use super::assembler::{ENDBR64, PUSH, REX, REX_W, STORE, mod_rm};
use super::hook::Hook;

/// The most bytes from a function's entry up to and including the opcode of its call to the hook.
pub const LONGEST: usize = 48;

/// `push %rbp`, then `mov %rsp, %rbp`.
const SET_UP_FRAME: [u8; 4] = [PUSH + Rbp as u8, REX_W, STORE, mod_rm(3, Rsp as u8, Rbp as u8)];
/// A linker puts this before a call that it has made direct, to fill the byte that is left over.
const ADDRESS_SIZE_PREFIX: u8 = 0x67;
/// The bit of a REX prefix that extends the operand field.
const REX_B: u8 = 1;

pub struct Prologue<'a> {
    pub(super) entry: usize,
    pub(super) hook: Hook,
    /// All that a stub skips and that a breakpoint could be put on.
    pub(super) skipped: &'a [u8],
    /// The offset of `rest`.
    pub(super) rest_offset: usize,
    /// What comes after the frame pointer has been set up. It is empty before `__fentry__`.
    pub(super) rest: &'a [u8],
}

impl<'a> Prologue<'a> {
    /// `code` starts at `entry`, and ends with the opcode of the call to `hook`.
    pub fn decode(entry: usize, code: &'a [u8], hook: Hook) -> Option<Self> {
        let (_, before_call) = code.split_last().filter(|_| code.len() <= LONGEST)?;
        let after_mark = before_call.strip_prefix(&ENDBR64).unwrap_or(before_call);
        let rest = match hook {
            Hook::Mcount => after_mark.strip_prefix(&SET_UP_FRAME)?,
            Hook::Fentry => after_mark,
        };
        let mut length = 0;
        while !matches!(rest[length..], [] | [ADDRESS_SIZE_PREFIX]) {
            length += movable_length(&rest[length..]).filter(|_| hook == Hook::Mcount)?;
        }
        let rest_offset = before_call.len() - rest.len();
        Some(Self { entry, hook, skipped: code, rest_offset, rest: &rest[..length] })
    }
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

    /// The length of what a stub would copy. The hex is as objdump lists it.
    fn copied(hook: Hook, hex: &str) -> Option<usize> {
        let bytes = hex.split_whitespace().map(|byte| u8::from_str_radix(byte, 16).unwrap());
        Prologue::decode(0, &bytes.collect::<Vec<_>>(), hook).map(|prologue| prologue.rest.len())
    }

    #[test]
    fn the_prologues_of_gcc_and_clang_are_understood() {
        assert_eq!(copied(Hook::Mcount, "55 48 89 e5 ff"), Some(0));
        assert_eq!(
            copied(Hook::Mcount, "f3 0f 1e fa 55 48 89 e5 41 57 53 48 83 ec 08 ff"),
            Some(7)
        );
        assert_eq!(copied(Hook::Mcount, "55 48 89 e5 48 81 ec 00 01 00 00 67 e8"), Some(7));
        assert_eq!(copied(Hook::Mcount, "55 48 89 e5 41 89 f6 f2 0f 11 45 e8 89 fb e8"), Some(10));
        assert_eq!(copied(Hook::Fentry, "f3 0f 1e fa ff"), Some(0));
    }

    #[test]
    fn anything_else_is_refused() {
        let refused = [
            ("cc 48 89 e5 ff", "a breakpoint"),
            ("55 48 89 e5 48 89 05 00 00 00 00 ff", "a store relative to rip"),
            ("55 48 89 e5 48 89 fd ff", "a change of rbp"),
            ("55 48 89 e5 74 00 ff", "a jump"),
            ("55 48 89 e5 48 83 ec ff", "an instruction that runs into the call"),
            ("4c 8d 54 24 08 55 48 89 e5 ff", "a realigned stack"),
        ];
        for (hex, what) in refused {
            assert_eq!(copied(Hook::Mcount, hex), None, "{what}");
        }
        assert_eq!(copied(Hook::Fentry, "41 52 ff"), None, "a nested function");
    }
}
