//! Finds calls and PLT stubs where the boundaries of instructions are not known.
//!
//! A call or jump is taken to start at its opcode, as no prefix changes where it goes.

use arrayvec::ArrayVec;

use super::instruction::{Effect, Instruction, decode};
use crate::arch::Destination;
use crate::memory::Memory;

/// In bytes: `call *distance(%rax,%rbx)`.
pub const LONGEST_CALL: usize = 7;
const SHORTEST_CALL: usize = 2;
/// Each length that a call can have, from the most common.
const CALL_LENGTHS: [usize; 6] = [5, 2, 6, 3, 7, 4];

const DIRECT_CALL: u8 = 0xe8;
/// The opcode of indirect calls and jumps.
const INDIRECT: u8 = 0xff;

/// The call whose opcode is the first byte of `code`.
fn call_at(code: &[u8], address: usize) -> Option<(Instruction, Destination)> {
    let [DIRECT_CALL | INDIRECT, ..] = code else { return None };
    let instruction = decode(code, address)?;
    let Effect::Call(destination) = instruction.effect else { return None };
    Some((instruction, destination))
}

/// Each way of reading the last bytes of `code`, which ends at the address `end`, as a call: the
/// call's length, and where it goes. The likeliest comes first.
pub fn calls_ending(code: &[u8], end: usize) -> impl Iterator<Item = (usize, Destination)> {
    CALL_LENGTHS.iter().filter_map(move |&length| {
        let last_bytes = &code[code.len().checked_sub(length)?..];
        let (call, destination) = call_at(last_bytes, end.wrapping_sub(length))?;
        (call.end == end).then_some((length, destination))
    })
}

pub fn calls_before(end: usize, memory: &mut impl Memory) -> ArrayVec<Destination, 6> {
    // A short call may be the first thing in its mapping.
    for length in (SHORTEST_CALL..=LONGEST_CALL).rev() {
        if let Some(code) = memory.code(end.wrapping_sub(length)) {
            return calls_ending(&code[..length], end).map(|(_, to)| to).collect();
        }
    }
    ArrayVec::new()
}

/// Everything in `code`, which starts at `address`, that reads as a call: where it ends, and where
/// it goes. Each byte is tried, so no call is missed, and some are false.
pub fn calls_anywhere(code: &[u8], address: usize) -> impl Iterator<Item = (usize, Destination)> {
    let mut offset = 0;
    core::iter::from_fn(move || next_call(code, address, &mut offset))
}

fn next_call(code: &[u8], address: usize, offset: &mut usize) -> Option<(usize, Destination)> {
    loop {
        let start = *offset
            + code[*offset..].iter().position(|it| matches!(*it, DIRECT_CALL | INDIRECT))?;
        *offset = start + 1;
        if let Some((call, destination)) = call_at(&code[start..], address.wrapping_add(start)) {
            return Some((call.end, destination));
        }
    }
}

/// Everything in `code` that reads as a jump through a slot: its address, and the slot's.
pub fn slot_jumps_anywhere(code: &[u8], address: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..code.len()).filter(|&offset| code[offset] == INDIRECT).filter_map(move |offset| {
        let jump = decode(&code[offset..], address.wrapping_add(offset))?;
        let Effect::Jump(Destination::Slot(slot)) = jump.effect else { return None };
        Some((jump.start, slot))
    })
}

/// The slot that `code`, at `address`, jumps through, if it is a stub of the PLT.
pub fn slot_of_stub(code: &[u8], address: usize) -> Option<usize> {
    /// `mov $number, %r11d`, with which mold's stubs begin.
    const LOAD_R11: [u8; 2] = [0x41, 0xbb];
    let mut offset = 0;
    loop {
        let rest = &code[offset..];
        let instruction = decode(rest, address.wrapping_add(offset))?;
        match instruction.effect {
            Effect::Jump(Destination::Slot(slot)) => return Some(slot),
            // `endbr64`.
            Effect::Nop if offset == 0 => {}
            _ if rest.starts_with(&LOAD_R11) => {}
            _ => return None,
        }
        offset += instruction.length();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stubs_of_each_linker_give_their_slot() {
        const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
        const JUMP: &[u8] = &[0xff, 0x25, 0, 1, 0, 0];
        let slot = |pieces: &[&[u8]]| slot_of_stub(&pieces.concat(), 0x1000);
        assert_eq!(slot(&[JUMP]), Some(0x1106));
        assert_eq!(slot(&[ENDBR64, &[0xf2], JUMP]), Some(0x110b), "with `bnd`");
        assert_eq!(slot(&[ENDBR64, &[0x41, 0xbb, 7, 0, 0, 0], JUMP]), Some(0x1110), "mold");
        assert_eq!(slot(&[&[0x31, 0xf6], JUMP]), None, "a function that ends in a tail call");
        assert_eq!(slot(&[ENDBR64]), None);
    }

    #[test]
    fn a_scan_finds_just_the_calls_that_end_somewhere_in_any_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        let likely = [DIRECT_CALL, INDIRECT, 0x15, 0x14, 0x94, 0xd0];
        for address in [0, 0x1000, usize::MAX - 100] {
            let mut byte = || *likely.get(random.usize(..12)).unwrap_or(&random.u8(..));
            let code: Vec<u8> = (0..2000).map(|_| byte()).collect();
            let scanned: Vec<_> = calls_anywhere(&code, address).collect();
            let mut found = 0;
            for length in 0..=code.len() {
                let end = address.wrapping_add(length);
                for (_, destination) in calls_ending(&code[..length], end) {
                    assert!(scanned.contains(&(end, destination)), "{destination:?} at {length}");
                    found += 1;
                }
            }
            assert!(found == scanned.len() && found > 100, "{found} of {}", scanned.len());
        }
    }
}
