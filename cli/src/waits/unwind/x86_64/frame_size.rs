//! Works out from a function's code how far its frame pointer is above its stack pointer.

use foldhash::HashMap;
use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register as Operand};

use super::decoder;

/// The distance from the stack pointer up to the frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameSize {
    pub bytes: u64,
    /// If so, `bytes` is only the least that it can be.
    pub varies: bool,
}

const UNKNOWN_SIZE: FrameSize = FrameSize { bytes: 0, varies: true };

/// The frame's size at `address`, in the function whose `code` begins at `start`.
///
/// It follows every branch from the function's entry, and tracks what each instruction does to
/// `rsp` after `mov rbp, rsp`.
pub fn frame_size(code: &[u8], start: u64, address: u64) -> FrameSize {
    let instructions: Vec<Instruction> = decoder(code, start).into_iter().collect();
    let index_of = |address: u64| instructions.binary_search_by_key(&address, Instruction::ip).ok();
    // For each instruction reached, the size before it; `None` while there is no frame pointer.
    let mut sizes = HashMap::<usize, Option<FrameSize>>::default();
    let mut pending = vec![(0, None)];
    let mut at_jump_table = None;
    let mut unreached = 0..instructions.len();
    // The targets of a jump table are unknown, but they are what no other branch leads to.
    while let Some((index, size)) = pending.pop().or_else(|| {
        let is_case = |index: &usize| {
            !sizes.contains_key(index) && instructions[*index].mnemonic() != Mnemonic::Nop
        };
        at_jump_table.and_then(|size| Some((unreached.find(is_case)?, Some(size))))
    }) {
        let Some(instruction) = instructions.get(index) else { continue };
        let size = match sizes.get(&index) {
            Some(&known) if merge(known, size) == known => continue,
            Some(&known) => merge(known, size),
            None => size,
        };
        sizes.insert(index, size);
        let after = size_after(instruction, size);
        let target = index_of(instruction.near_branch_target()).map(|index| (index, after));
        match instruction.flow_control() {
            FlowControl::Return | FlowControl::Exception => {}
            FlowControl::IndirectBranch => at_jump_table = at_jump_table.or(after),
            FlowControl::UnconditionalBranch => pending.extend(target),
            FlowControl::ConditionalBranch => {
                pending.extend(target.into_iter().chain([(index + 1, after)]))
            }
            _ => pending.push((index + 1, after)),
        }
    }
    let index = instructions.partition_point(|instruction| instruction.next_ip() <= address);
    sizes.get(&index).copied().flatten().unwrap_or(UNKNOWN_SIZE)
}

/// The size where two paths meet.
fn merge(first: Option<FrameSize>, second: Option<FrameSize>) -> Option<FrameSize> {
    match (first, second) {
        (Some(first), Some(second)) if first != second => {
            Some(FrameSize { bytes: first.bytes.min(second.bytes), varies: true })
        }
        _ => first.or(second),
    }
}

fn size_after(instruction: &Instruction, before: Option<FrameSize>) -> Option<FrameSize> {
    let is_register = |operand: u32, register: Operand| {
        instruction.op_kind(operand) == OpKind::Register
            && instruction.op_register(operand) == register
    };
    let (sets_rsp, sets_rbp) = (is_register(0, Operand::RSP), is_register(0, Operand::RBP));
    let exactly = |bytes: i64| Some(FrameSize { bytes: bytes.try_into().ok()?, varies: false });
    let grown = |bytes: i64| match before? {
        size @ FrameSize { varies: true, .. } => Some(size),
        size => exactly(bytes.checked_add_unsigned(size.bytes)?),
    };
    let varying = before.map(|size| FrameSize { varies: true, ..size });
    let constant = instruction.try_immediate(1).ok().map(|value| value as i64);
    match (instruction.mnemonic(), constant) {
        (Mnemonic::Mov, _) if sets_rbp && is_register(1, Operand::RSP) => exactly(0),
        (Mnemonic::Leave, _) => None,
        (Mnemonic::Pop, _) if sets_rbp => None,
        (Mnemonic::Push | Mnemonic::Pushfq | Mnemonic::Pop | Mnemonic::Popfq, _) => {
            grown(-i64::from(instruction.stack_pointer_increment()))
        }
        (Mnemonic::Cmp | Mnemonic::Test, _) => before,
        // gcc aligns a frame to 256 bytes by clearing the lowest byte of `rsp`.
        _ if is_register(0, Operand::SPL) || is_register(0, Operand::SP) => varying,
        _ if !sets_rsp => before,
        (Mnemonic::Sub, Some(bytes)) => grown(bytes),
        (Mnemonic::Add, Some(bytes)) => grown(bytes.wrapping_neg()),
        (Mnemonic::Lea, _)
            if instruction.memory_base() == Operand::RBP
                && instruction.memory_index() == Operand::None =>
        {
            exactly((instruction.memory_displacement64() as i64).wrapping_neg())
        }
        _ => varying,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROLOGUE: &[u8] = &[0x55, 0x48, 0x89, 0xe5, 0x53]; // push rbp; mov rbp, rsp; push rbx
    const SUB_24: &[u8] = &[0x48, 0x83, 0xec, 24];
    const SUB_RAX: &[u8] = &[0x48, 0x29, 0xc4];
    const PUSH_RAX: &[u8] = &[0x50];
    const CALL_RAX: &[u8] = &[0xff, 0xd0];
    const JMP_RAX: &[u8] = &[0xff, 0xe0];
    const SKIP_2_IF_ZERO: &[u8] = &[0x74, 2];
    const LEAVE_RET: &[u8] = &[0xc9, 0xc3];

    fn size_at_end(pieces: &[&[u8]]) -> (u64, bool) {
        let code = pieces.concat();
        let size = frame_size(&code, 0x1000, 0x1000 + code.len() as u64 - 1);
        (size.bytes, size.varies)
    }

    #[test]
    fn a_frames_size_follows_the_path_to_the_call() {
        assert_eq!(size_at_end(&[PROLOGUE, SUB_24, CALL_RAX]), (32, false));
        assert_eq!(size_at_end(&[PROLOGUE, SUB_24, CALL_RAX, PUSH_RAX, CALL_RAX]), (40, false));
        assert_eq!(size_at_end(&[PROLOGUE, SKIP_2_IF_ZERO, LEAVE_RET, CALL_RAX]), (8, false));
        assert_eq!(size_at_end(&[PROLOGUE, JMP_RAX, LEAVE_RET, CALL_RAX]), (8, false));
        assert_eq!(size_at_end(&[PROLOGUE, SUB_24, SUB_RAX, PUSH_RAX, CALL_RAX]), (32, true));
        assert_eq!(
            size_at_end(&[PROLOGUE, SKIP_2_IF_ZERO, PUSH_RAX, PUSH_RAX, CALL_RAX]),
            (8, true)
        );
        assert_eq!(size_at_end(&[CALL_RAX]), (0, true));
    }

    #[test]
    fn any_bytes_give_an_answer() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut code = PROLOGUE.to_vec();
            code.extend((0..200).map(|_| random.u8(..)));
            assert_eq!(frame_size(&code, 0, 4), FrameSize { bytes: 0, ..frame_size(&code, 0, 4) });
        }
    }
}
