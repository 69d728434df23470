//! The few instructions that the command recognises.

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
const LOAD_ADDRESS: u8 = 0x8d;
const CALL_THROUGH_SLOT: [u8; 2] = [0xff, 0x15];
const JUMP_THROUGH_SLOT: [u8; 2] = [0xff, 0x25];

pub const RETURN: u8 = 0xc3;

pub const SHORTEST_DIRECT_CALL: u64 = 5;
/// The longest instruction that is looked for.
pub const LONGEST_CALL: u64 = 6;

/// Where the last four bytes of `code`, which ends at `end`, point to.
fn relative_target(code: &[u8], end: u64) -> Option<u64> {
    Some(end.wrapping_add_signed(i32::from_le_bytes(*code.last_chunk()?).into()))
}

/// The target of the direct call with which `code` ends at the address `end`.
pub fn direct_call_target(code: &[u8], end: u64) -> Option<u64> {
    code.last_chunk::<5>()
        .filter(|call| call[0] == CALL)
        .and_then(|call| relative_target(call, end))
}

/// What identifies the callee of the call with which `code` ends at `end`: its address, or that of
/// the pointer through which it is called.
pub fn call_operand(code: &[u8], end: u64) -> Option<u64> {
    let through_slot = code.last_chunk::<6>().filter(|call| call.starts_with(&CALL_THROUGH_SLOT));
    through_slot.and_then(|call| relative_target(call, end)).or(direct_call_target(code, end))
}

/// The operand, as [`call_operand`] gives it, of everything in `code` that reads as a call.
pub fn call_operands(code: &[u8], address: u64) -> impl Iterator<Item = u64> {
    let ends = SHORTEST_DIRECT_CALL as usize..=code.len();
    ends.filter_map(move |end| call_operand(&code[..end], address.wrapping_add(end as u64)))
}

/// Whether `code` ends in one of the calls that compilers use for the hook.
pub fn ends_in_call(code: &[u8]) -> bool {
    direct_call_target(code, 0).is_some()
        || code.last_chunk::<6>().is_some_and(|call| call.starts_with(&CALL_THROUGH_SLOT))
        || matches!(code.last_chunk(), Some([0xff, 0xd0..=0xd7]))
}

/// Everything in `code` that reads as a jump through a pointer: its address, and the pointer's.
pub fn jumps_through_slots(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u64)> {
    code.windows(6).enumerate().filter_map(move |(offset, jump)| {
        let start = address.wrapping_add(offset as u64);
        let is_jump = jump.starts_with(&JUMP_THROUGH_SLOT);
        Some((start, relative_target(jump, start.wrapping_add(6)).filter(|_| is_jump)?))
    })
}

/// Whether anything in `code` reads as a direct call of `target`.
pub fn calls(code: &[u8], address: u64, target: u64) -> bool {
    let ends = (5..).map(|end| address.wrapping_add(end));
    code.windows(5).zip(ends).any(|(call, end)| direct_call_target(call, end) == Some(target))
}

/// Everything in `code` that reads as a direct jump: its address, and its target.
pub fn jumps(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..code.len()).filter_map(move |offset| {
        let start = address.wrapping_add(offset as u64);
        let after = |length: u64| start.wrapping_add(length);
        let target = match code[offset..] {
            [JUMP, a, b, c, d, ..] => relative_target(&[a, b, c, d], after(5))?,
            // With a condition.
            [0x0f, 0x80..=0x8f, a, b, c, d, ..] => relative_target(&[a, b, c, d], after(6))?,
            [SHORT_JUMP, distance, ..] => after(2).wrapping_add_signed((distance as i8).into()),
            _ => return None,
        };
        Some((start, target))
    })
}

/// Everything in `code` that reads as a direct call or jump, or as loading an address into a
/// register: an address within the instruction, and the address that it names.
pub fn references(code: &[u8], address: u64) -> impl Iterator<Item = (u64, u64)> {
    code.windows(6).enumerate().filter_map(move |(offset, bytes)| {
        let end = address.wrapping_add(offset as u64 + 6);
        let target = match bytes[..2] {
            [_, CALL | JUMP] => relative_target(bytes, end)?,
            // The operand is relative to the instruction pointer.
            [LOAD_ADDRESS, operand] if operand & 0xc7 == 0x05 => relative_target(bytes, end)?,
            // `mov $address, %register`, in code that is not position-independent.
            [_, 0xb8..=0xbf] => u32::from_le_bytes(*bytes.last_chunk()?).into(),
            _ => return None,
        };
        Some((end.wrapping_sub(1), target))
    })
}
