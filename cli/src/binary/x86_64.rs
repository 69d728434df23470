//! What the command asks of a file's machine code, in the 64-bit addresses that it uses.

use rgmon_unwind::x86_64::{self, X86_64};
use rgmon_unwind::{Arch, Destination};

pub const RETURN: u8 = 0xc3;

pub const SHORTEST_DIRECT_CALL: u64 = 5;
pub const LONGEST_CALL: u64 = x86_64::LONGEST_CALL as u64;

fn calls_ending(code: &[u8], end: u64) -> impl Iterator<Item = Destination> {
    x86_64::calls_ending(code, end as usize).map(|(_, destination)| destination)
}

fn direct(destination: Destination) -> Option<u64> {
    let Destination::Direct(target) = destination else { return None };
    Some(target as u64)
}

/// What identifies a callee: its address, or that of the pointer through which it is called.
fn operand(destination: Destination) -> Option<u64> {
    match destination {
        Destination::Direct(address) | Destination::Slot(address) => Some(address as u64),
        Destination::Computed => None,
    }
}

/// The target of the direct call with which `code` ends at the address `end`.
pub fn direct_call_target(code: &[u8], end: u64) -> Option<u64> {
    calls_ending(code, end).find_map(direct)
}

/// The [`operand`] of the call with which `code` ends at `end`.
pub fn call_operand(code: &[u8], end: u64) -> Option<u64> {
    calls_ending(code, end).find_map(operand)
}

/// The [`operand`] of everything in `code` that reads as a call.
pub fn call_operands(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    x86_64::calls_anywhere(code, address as usize).filter_map(|(_, to)| operand(to))
}

pub fn ends_in_call(code: &[u8]) -> bool {
    calls_ending(code, 0).next().is_some()
}

/// Whether anything in `code` reads as a direct call of `target`.
pub fn calls(code: &[u8], address: u64, target: u64) -> bool {
    x86_64::calls_anywhere(code, address as usize).any(|(_, to)| direct(to) == Some(target))
}

/// Everything in `code` that reads as a jump through a pointer: its address, and the pointer's.
pub fn jumps_through_slots(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u64)> {
    x86_64::slot_jumps_anywhere(code, address as usize).map(|(at, slot)| (at as u64, slot as u64))
}

/// Each direct jump of the function whose `code` is at `address`: its own address, and its target.
pub fn jumps(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u64)> {
    X86_64::jumps(code, address as usize).filter_map(|(at, to)| Some((at as u64, direct(to)?)))
}

/// Everything in `code` that reads as a direct call or jump, or as loading an address into a
/// register: an address within the instruction, and the address that it names.
pub fn references(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u64)> {
    const CALL: u8 = 0xe8;
    const JUMP: u8 = 0xe9;
    const LOAD_ADDRESS: u8 = 0x8d;
    code.windows(6).enumerate().filter_map(move |(offset, bytes)| {
        let end = address.wrapping_add(offset as u64 + 6);
        let number = *bytes.last_chunk()?;
        let relative = end.wrapping_add_signed(i32::from_le_bytes(number).into());
        let target = match bytes[..2] {
            [_, CALL | JUMP] => relative,
            // The operand is relative to the instruction pointer.
            [LOAD_ADDRESS, operand] if operand & 0xc7 == 0x05 => relative,
            // `mov $address, %register`, in code that is not position-independent.
            [_, 0xb8..=0xbf] => u32::from_le_bytes(number).into(),
            _ => return None,
        };
        Some((end.wrapping_sub(1), target))
    })
}
