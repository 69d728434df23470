//! Decodes an instruction as far as unwinding needs: its length, where it goes on, and what it does
//! to the stack and to 64-bit registers.
//!
//! Registers go by their numbers in the encoding, from 0 for `rax` to 15 for `r15`.

use crate::arch::Destination;

/// In bytes.
const LONGEST_INSTRUCTION: usize = 15;

pub const RSP: u8 = 4;
pub const RBP: u8 = 5;

/// A register's value plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sum(pub u8, pub isize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// None that matters here.
    Other,
    /// Of a register, or of something else.
    Push(Option<u8>),
    Pop(Option<u8>),
    Leave,
    /// Sets a register to a sum.
    Set(u8, Sum),
    /// Sets a register to the word at an address.
    Load(u8, Sum),
    Store(u8, Sum),
    And(u8, isize),
    /// Sets a register to something that is not followed.
    Overwrite(u8),
    Call(Destination),
    Jump(Destination),
    /// A jump to this address, on a condition.
    Branch(usize),
    /// Also removes this many bytes of arguments.
    Return(usize),
    /// Padding, or the mark that a function may begin here.
    Nop,
    /// A trap, or a change to another stack or segment.
    Stop,
}

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    pub start: usize,
    pub end: usize,
    pub effect: Effect,
}

impl Instruction {
    pub fn length(&self) -> usize {
        self.end.wrapping_sub(self.start)
    }
}

/// The opcode maps: plain, and after `0F`, `0F 38` and `0F 3A`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Map {
    Plain,
    Second,
    Third,
    ThirdWithImmediate,
}

#[derive(Clone, Copy, Default)]
struct Prefixes {
    short_operand: bool,
    short_address: bool,
    /// The REX prefix, or 0.
    rex: u8,
    /// VEX or EVEX.
    is_vector: bool,
}

/// What a ModRM byte and those after it say.
#[derive(Clone, Copy, Default)]
struct Operands {
    /// The `reg` field, which for some opcodes picks the operation.
    register: u8,
    /// The other operand, if it is a register.
    direct: Option<u8>,
    /// The other operand, if it is in memory at a register plus a constant.
    memory: Option<Sum>,
    /// The other operand, if it is in memory at this distance from the instruction's end.
    relative: Option<isize>,
}

struct Reader<'a> {
    code: &'a [u8],
    length: usize,
}

/// Decodes `code`, which starts with an instruction at `address`, from one instruction to the next.
/// It skips any byte at which none starts.
pub fn instructions(code: &[u8], address: usize) -> impl Iterator<Item = Instruction> {
    let mut offset = 0;
    core::iter::from_fn(move || {
        while offset < code.len() {
            let Some(instruction) = decode(&code[offset..], address.wrapping_add(offset)) else {
                offset += 1;
                continue;
            };
            offset += instruction.length();
            return Some(instruction);
        }
        None
    })
}

/// The first instruction of `code`, which is at the address `start`. `None` if it is cut short, or
/// is no instruction of 64-bit user code.
pub fn decode(code: &[u8], start: usize) -> Option<Instruction> {
    let mut reader = Reader { code: &code[..code.len().min(LONGEST_INSTRUCTION)], length: 0 };
    let (prefixes, map, opcode) = reader.opcode()?;
    let operands = match has_operands(map, opcode)? {
        true => reader.operands(prefixes.rex)?,
        false => Operands::default(),
    };
    let immediate = reader.signed(immediate_size(prefixes, map, opcode, operands.register & 7))?;
    let end = start.wrapping_add(reader.length);
    let effect = match (map, opcode) {
        (Map::Plain, _) => plain_effect(prefixes, opcode, operands, immediate, end),
        _ if prefixes.is_vector => Effect::Other,
        (Map::Second, 0x80..=0x8f) => Effect::Branch(end.wrapping_add_signed(immediate)),
        (Map::Second, 0x1e | 0x1f) => Effect::Nop,
        // The three forms of `ud`.
        (Map::Second, 0x0b | 0xb9 | 0xff) => Effect::Stop,
        _ => Effect::Other,
    };
    Some(Instruction { start, end, effect })
}

impl Reader<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.length += 1;
        self.code.get(self.length - 1).copied()
    }

    /// A little-endian number of `size` bytes.
    fn signed(&mut self, size: usize) -> Option<isize> {
        let bytes = self.code.get(self.length..self.length + size)?;
        self.length += size;
        let sign = bytes.last().map_or(0, |&top| isize::from(top as i8) >> 7);
        Some(bytes.iter().rev().fold(sign, |value, &byte| value << 8 | isize::from(byte)))
    }

    fn opcode(&mut self) -> Option<(Prefixes, Map, u8)> {
        let mut prefixes = Prefixes::default();
        loop {
            // How many bytes follow VEX's or EVEX's first, and the bits of that which name the map.
            let (payload, map_bits) = match self.byte()? {
                0x66 => {
                    prefixes.short_operand = true;
                    continue;
                }
                0x67 => {
                    prefixes.short_address = true;
                    continue;
                }
                rex @ 0x40..=0x4f => {
                    prefixes.rex = rex;
                    continue;
                }
                // Segments, `lock` and `rep`.
                0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0xf0 | 0xf2 | 0xf3 => continue,
                0x0f => {
                    return Some(match self.byte()? {
                        0x38 => (prefixes, Map::Third, self.byte()?),
                        0x3a => (prefixes, Map::ThirdWithImmediate, self.byte()?),
                        opcode => (prefixes, Map::Second, opcode),
                    });
                }
                0xc5 => (1, 0),
                0xc4 => (2, 0x1f),
                0x62 => (3, 0x07),
                opcode => return Some((prefixes, Map::Plain, opcode)),
            };
            let map = match self.signed(payload)? & map_bits {
                0 | 1 => Map::Second,
                2 | 5 | 6 => Map::Third,
                3 => Map::ThirdWithImmediate,
                _ => return None,
            };
            return Some((Prefixes { is_vector: true, ..prefixes }, map, self.byte()?));
        }
    }

    fn operands(&mut self, rex: u8) -> Option<Operands> {
        let [extend_register, extend_index, extend_base] =
            [2, 1, 0].map(|bit| (rex >> bit & 1) << 3);
        let mod_rm = self.byte()?;
        let (mode, mut base) = (mod_rm >> 6, mod_rm & 7);
        let mut operands =
            Operands { register: mod_rm >> 3 & 7 | extend_register, ..Operands::default() };
        if mode == 3 {
            return Some(Operands { direct: Some(base | extend_base), ..operands });
        }
        let is_relative = mode == 0 && base == RBP;
        // In these fields, `rsp` means that a SIB byte follows and that there is no index.
        let mut has_index = false;
        if base == RSP {
            let sib = self.byte()?;
            (has_index, base) = (sib >> 3 & 7 | extend_index != RSP, sib & 7);
        }
        let has_base = mode != 0 || base != RBP;
        let displacement = self.signed(if has_base { [0, 1, 4][usize::from(mode)] } else { 4 })?;
        operands.memory = (has_base && !has_index).then_some(Sum(base | extend_base, displacement));
        operands.relative = is_relative.then_some(displacement);
        Some(operands)
    }
}

/// Whether a ModRM byte follows the opcode. `None` if the opcode is not valid.
fn has_operands(map: Map, opcode: u8) -> Option<bool> {
    match (map, opcode) {
        // The eight arithmetic operations, each in six forms.
        (Map::Plain, 0x00..=0x3f) => (opcode & 7 < 6).then_some(opcode & 7 < 4),
        (Map::Plain, 0x60 | 0x61 | 0x82 | 0x9a | 0xce | 0xd4..=0xd6 | 0xea) => None,
        (Map::Plain, _) => Some(matches!(
            opcode,
            0x63 | 0x69 | 0x6b | 0x80..=0x8f | 0xc0 | 0xc1 | 0xc6 | 0xc7 | 0xd0..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff
        )),
        (Map::Second, _) => Some(!matches!(
            opcode,
            0x05..=0x0b | 0x0e | 0x30..=0x37 | 0x77 | 0x80..=0x8f | 0xa0..=0xa2 | 0xa8..=0xaa | 0xc8..=0xcf
        )),
        _ => Some(true),
    }
}

fn immediate_size(prefixes: Prefixes, map: Map, opcode: u8, operation: u8) -> usize {
    let is_wide = prefixes.rex & 8 != 0;
    let full = if prefixes.short_operand && !is_wide { 2 } else { 4 };
    match (map, opcode) {
        (Map::Plain, 0x00..=0x3f) => [0, 0, 0, 0, 1, full, 0, 0][usize::from(opcode & 7)],
        (Map::Plain, 0x6a | 0x6b | 0x70..=0x80 | 0x83 | 0xa8 | 0xb0..=0xb7) => 1,
        (Map::Plain, 0xc0 | 0xc1 | 0xc6 | 0xcd | 0xe0..=0xe7 | 0xeb) => 1,
        (Map::Plain, 0xb8..=0xbf) if is_wide => 8,
        (Map::Plain, 0x68 | 0x69 | 0x81 | 0xa9 | 0xb8..=0xbf | 0xc7) => full,
        (Map::Plain, 0xa0..=0xa3) if prefixes.short_address => 4,
        (Map::Plain, 0xa0..=0xa3) => 8,
        (Map::Plain, 0xc2 | 0xca) => 2,
        (Map::Plain, 0xc8) => 3,
        (Map::Plain, 0xe8 | 0xe9) | (Map::Second, 0x80..=0x8f) => 4,
        // Of these groups, only `test` has one.
        (Map::Plain, 0xf6) if operation < 2 => 1,
        (Map::Plain, 0xf7) if operation < 2 => full,
        (Map::Second, 0x0f | 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) => 1,
        (Map::ThirdWithImmediate, _) => 1,
        _ => 0,
    }
}

fn plain_effect(
    prefixes: Prefixes,
    opcode: u8,
    operands: Operands,
    immediate: isize,
    end: usize,
) -> Effect {
    const ADD: u8 = 0;
    const AND: u8 = 4;
    const SUB: u8 = 5;
    const CMP: u8 = 7;
    let Operands { register, direct, memory, relative } = operands;
    let (in_opcode, operation) = (opcode & 7 | (prefixes.rex & 1) << 3, register & 7);
    let is_wide = prefixes.rex & 8 != 0;
    let target = end.wrapping_add_signed(immediate);
    let indirect = match relative {
        Some(distance) => Destination::Slot(end.wrapping_add_signed(distance)),
        None => Destination::Computed,
    };
    match (opcode, direct) {
        (0x50..=0x57, _) => Effect::Push(Some(in_opcode)),
        (0x58..=0x5f, _) => Effect::Pop(Some(in_opcode)),
        // A constant or the flags; the flags or memory.
        (0x68 | 0x6a | 0x9c, _) => Effect::Push(None),
        (0x9d | 0x8f, _) => Effect::Pop(direct),
        (0xc9, _) => Effect::Leave,
        (0xc2 | 0xc3, _) => Effect::Return(usize::from(immediate as u16)),
        (0x70..=0x7f | 0xe0..=0xe3, _) => Effect::Branch(target),
        (0xe8, _) => Effect::Call(Destination::Direct(target)),
        (0xe9 | 0xeb, _) => Effect::Jump(Destination::Direct(target)),
        (0x90, _) => Effect::Nop,
        // `enter`, far returns, breakpoints and `hlt`.
        (0xc8 | 0xca..=0xcc | 0xcf | 0xf1 | 0xf4, _) => Effect::Stop,
        (0xff, _) => match operation {
            2 => Effect::Call(indirect),
            4 => Effect::Jump(indirect),
            3 | 5 => Effect::Stop,
            6 => Effect::Push(direct),
            _ => Effect::Other,
        },
        // gcc aligns the stack by clearing the lowest one or two bytes of `rsp`, with `xor` or `mov`.
        (0x30, Some(RSP)) if prefixes.rex != 0 && register == RSP => Effect::And(RSP, !0xff),
        (0xb4, _) if prefixes.rex != 0 && in_opcode == RSP => Effect::And(RSP, !0xff),
        (0x31, Some(RSP)) if prefixes.short_operand && register == RSP => Effect::And(RSP, !0xffff),
        (0xbc, _) if prefixes.short_operand && in_opcode == RSP => Effect::And(RSP, !0xffff),
        _ if !is_wide => Effect::Other,
        // `mov` in both directions, and `lea`.
        (0x89, Some(target)) => Effect::Set(target, Sum(register, 0)),
        (0x89, None) => memory.map_or(Effect::Other, |place| Effect::Store(register, place)),
        (0x8b, Some(source)) => Effect::Set(register, Sum(source, 0)),
        (0x8b, None) => memory.map_or(Effect::Overwrite(register), |it| Effect::Load(register, it)),
        (0x8d, _) => memory.map_or(Effect::Overwrite(register), |sum| Effect::Set(register, sum)),
        // Arithmetic with a constant.
        (0x81 | 0x83, Some(target)) => match operation {
            ADD => Effect::Set(target, Sum(target, immediate)),
            SUB => Effect::Set(target, Sum(target, -immediate)),
            AND => Effect::And(target, immediate),
            CMP => Effect::Other,
            _ => Effect::Overwrite(target),
        },
        // Other arithmetic, but for `cmp`, in both directions.
        (0x00..=0x37, Some(target)) if opcode & 7 == 1 => Effect::Overwrite(target),
        (0x00..=0x37, _) if opcode & 7 == 3 => Effect::Overwrite(register),
        // `xchg` with the stack pointer switches stacks.
        (0x87 | 0x94, _) if register == RSP || direct == Some(RSP) || in_opcode == RSP => {
            Effect::Stop
        }
        _ => Effect::Other,
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// libc has code of every common kind, up to AVX-512.
    #[test]
    fn lengths_and_calls_agree_with_objdump_on_all_of_libc() {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let libc = maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap();
        let listing = Command::new("objdump").args(["-d", "--insn-width=16", libc]).output();
        let mut checked = 0;
        for line in String::from_utf8(listing.unwrap().stdout).unwrap().lines() {
            let [_, hex, text] = line.split('\t').collect::<Vec<_>>()[..] else { continue };
            let bytes: Vec<u8> =
                hex.split_whitespace().map(|it| u8::from_str_radix(it, 16).unwrap()).collect();
            // objdump joins `wait` to the instruction after it.
            if text.contains("(bad)") || bytes[0] == 0x9b {
                continue;
            }
            let mut code = [0xcc; 16];
            code[..bytes.len()].copy_from_slice(&bytes);
            let Instruction { end: length, effect, .. } =
                decode(&code, 0).unwrap_or_else(|| panic!("{line}"));
            assert_eq!(length, bytes.len(), "{line}");
            let is = |word| text.split_whitespace().take(4).any(|it| it == word);
            assert_eq!(matches!(effect, Effect::Call(_)), is("call"), "{line}");
            assert_eq!(matches!(effect, Effect::Return(_)), is("ret"), "{line}");
            let sets_stack_pointer = text.ends_with(",%rsp") && !is("cmp");
            let target = match effect {
                Effect::Set(it, _) | Effect::Load(it, _) | Effect::And(it, _) => Some(it),
                Effect::Overwrite(it) => Some(it),
                _ => None,
            };
            assert_eq!(target == Some(RSP), sets_stack_pointer, "{line}");
            checked += 1;
        }
        assert!(checked > 100_000, "{checked}");
    }
}
