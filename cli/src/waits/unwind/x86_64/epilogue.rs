//! Unwinds code that has no unwind rules, such as musl's, by following it to its `ret`.

use std::collections::VecDeque;

use foldhash::HashSet;
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::decoder;

const MOST_INSTRUCTIONS: usize = 2000;
const LONGEST_INSTRUCTION: u64 = 15;

/// Where a function will find its return address and its caller's frame pointer. Offsets are in
/// bytes from the present stack pointer or, if `is_from_frame_pointer`, from that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epilogue {
    pub is_from_frame_pointer: bool,
    pub return_address: i64,
    pub frame_pointer: Saved,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Saved {
    #[default]
    Unchanged,
    At(i64),
    Lost,
}

/// Follows all branches from `start`, the nearest first, and tracks the stack pointer up to the
/// first `ret`. `code` gives a number of bytes at an address.
pub fn epilogue<'a>(start: u64, code: impl Fn(u64, u64) -> Option<&'a [u8]>) -> Option<Epilogue> {
    let mut pending = VecDeque::from([(start, Epilogue::default())]);
    let mut visited = HashSet::default();
    while let Some((address, state)) =
        pending.pop_front().filter(|_| visited.len() < MOST_INSTRUCTIONS)
    {
        let bytes = (1..=LONGEST_INSTRUCTION).rev().find_map(|length| code(address, length));
        let Some(bytes) = bytes.filter(|_| visited.insert(address)) else { continue };
        let instruction = decoder(bytes, address).decode();
        if instruction.flow_control() == FlowControl::Return {
            return Some(state);
        }
        let Some(state) = after(&instruction, state) else { continue };
        let (next, target) =
            ((instruction.next_ip(), state), (instruction.near_branch_target(), state));
        match instruction.flow_control() {
            FlowControl::UnconditionalBranch => pending.push_back(target),
            FlowControl::ConditionalBranch => pending.extend([next, target]),
            FlowControl::IndirectBranch | FlowControl::Exception | FlowControl::Interrupt => {}
            _ if instruction.mnemonic() == Mnemonic::Hlt => {}
            _ => pending.push_back(next),
        }
    }
    None
}

/// `state.return_address` is the stack pointer so far. `None` if that can no longer be known.
fn after(instruction: &Instruction, mut state: Epilogue) -> Option<Epilogue> {
    let target = (instruction.op0_kind() == OpKind::Register)
        .then(|| instruction.op0_register().full_register());
    let constant = instruction.try_immediate(1).ok().map(|value| value as i64);
    let from_frame_pointer = |offset: i64| {
        let state_there = Epilogue { is_from_frame_pointer: true, return_address: offset, ..state };
        (state.frame_pointer == Saved::Unchanged).then_some(state_there)
    };
    match (instruction.mnemonic(), target) {
        (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Call, _) => {}
        (Mnemonic::Leave, _) => {
            state = Epilogue { frame_pointer: Saved::At(0), ..from_frame_pointer(8)? }
        }
        (Mnemonic::Push | Mnemonic::Pop, _) => {
            if (instruction.mnemonic(), target) == (Mnemonic::Pop, Some(Register::RBP)) {
                // A slot below the present stack pointer has not been written yet.
                let is_written = state.is_from_frame_pointer || state.return_address >= 0;
                state.frame_pointer =
                    if is_written { Saved::At(state.return_address) } else { Saved::Lost };
            }
            state.return_address += i64::from(instruction.stack_pointer_increment());
        }
        (Mnemonic::Add, Some(Register::RSP)) => state.return_address += constant?,
        (Mnemonic::Sub, Some(Register::RSP)) => state.return_address -= constant?,
        (Mnemonic::Lea, Some(Register::RSP)) if instruction.memory_base() == Register::RBP => {
            state = from_frame_pointer(instruction.memory_displacement64() as i64)?;
        }
        (_, Some(Register::RSP)) => return None,
        (_, Some(Register::RBP)) => state.frame_pointer = Saved::Lost,
        _ => {}
    }
    Some(state)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(code: &[u8]) -> Option<(bool, i64, Saved)> {
        let found =
            epilogue(0, |address, length| code.get(address as usize..)?.get(..length as usize))?;
        Some((found.is_from_frame_pointer, found.return_address, found.frame_pointer))
    }

    #[test]
    fn the_way_to_the_return_gives_the_frame() {
        // je +2; ud2; add rsp, 24; pop rbx; pop rbp; ret
        let code = [0x74, 2, 0x0f, 0x0b, 0x48, 0x83, 0xc4, 24, 0x5b, 0x5d, 0xc3];
        assert_eq!(of(&code), Some((false, 40, Saved::At(32))));
        // leave; ret
        assert_eq!(of(&[0xc9, 0xc3]), Some((true, 8, Saved::At(0))));
        // mov rsp, rbx; ret
        assert_eq!(of(&[0x48, 0x89, 0xdc, 0xc3]), None);
        // jmp to itself
        assert_eq!(of(&[0xeb, 0xfe]), None);
    }
}
