//! Works out from a function's code how far its frame pointer is above its stack pointer.

use alloc::vec;
use alloc::vec::Vec;

use super::instruction::{self, Effect, Instruction, RBP, RSP, Sum};
use crate::arch::{Destination, FrameSize};

const WORD: isize = 8;
const UNKNOWN_SIZE: FrameSize = FrameSize { bytes: 0, varies: true };

/// Follows every branch from the function's entry, and tracks what each instruction does to `rsp`
/// after `mov rbp, rsp`.
pub fn frame_size(code: &[u8], start: usize, address: usize) -> FrameSize {
    let instructions: Vec<Instruction> = instruction::instructions(code, start).collect();
    let index_of = |address: usize| instructions.binary_search_by_key(&address, |it| it.start).ok();
    // For each instruction reached, the size before it; `None` while there is no frame pointer.
    let mut sizes: Vec<Option<Option<FrameSize>>> = vec![None; instructions.len()];
    let mut pending = vec![(0, None)];
    let mut at_jump_table = None;
    let mut unreached = 0..instructions.len();
    // The targets of a jump table are unknown, but they are what no other branch leads to.
    while let Some((index, size)) = pending.pop().or_else(|| {
        let is_case =
            |&index: &usize| sizes[index].is_none() && instructions[index].effect != Effect::Nop;
        at_jump_table.and_then(|size| Some((unreached.find(is_case)?, Some(size))))
    }) {
        let Some(&Instruction { effect, .. }) = instructions.get(index) else { continue };
        let size = match sizes[index] {
            Some(known) if merge(known, size) == known => continue,
            Some(known) => merge(known, size),
            None => size,
        };
        sizes[index] = Some(size);
        let after = size_after(effect, size);
        let going_to = |target: usize| index_of(target).map(|index| (index, after));
        match effect {
            Effect::Return(_) | Effect::Stop => {}
            Effect::Jump(Destination::Direct(target)) => pending.extend(going_to(target)),
            Effect::Jump(_) => at_jump_table = at_jump_table.or(after),
            Effect::Branch(target) => {
                pending.extend(going_to(target).into_iter().chain([(index + 1, after)]))
            }
            _ => pending.push((index + 1, after)),
        }
    }
    let index = instructions.partition_point(|instruction| instruction.end <= address);
    sizes.get(index).copied().flatten().flatten().unwrap_or(UNKNOWN_SIZE)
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

fn size_after(effect: Effect, before: Option<FrameSize>) -> Option<FrameSize> {
    let exactly = |bytes: isize| Some(FrameSize { bytes: bytes.try_into().ok()?, varies: false });
    let grown = |bytes: isize| match before? {
        size @ FrameSize { varies: true, .. } => Some(size),
        size => exactly(bytes.checked_add_unsigned(size.bytes)?),
    };
    match effect {
        Effect::Set(RBP, Sum(RSP, 0)) => exactly(0),
        Effect::Leave | Effect::Pop(Some(RBP)) => None,
        Effect::Push(_) => grown(WORD),
        Effect::Pop(_) => grown(-WORD),
        Effect::Set(RSP, Sum(RSP, bytes)) => grown(-bytes),
        Effect::Set(RSP, Sum(RBP, bytes)) => exactly(-bytes),
        Effect::Set(RSP, _)
        | Effect::Load(RSP, _)
        | Effect::And(RSP, _)
        | Effect::Overwrite(RSP) => before.map(|size| FrameSize { varies: true, ..size }),
        _ => before,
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

    fn size_at_end(pieces: &[&[u8]]) -> (usize, bool) {
        let code = pieces.concat();
        let size = frame_size(&code, 0x1000, 0x1000 + code.len() - 1);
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
    fn each_way_of_aligning_the_stack_makes_the_size_vary() {
        // `and $-64, %rsp`; then `xor` and `mov` that clear `spl`, and the same for `sp`.
        let ways: [&[u8]; 5] = [
            &[0x48, 0x83, 0xe4, 0xc0],
            &[0x40, 0x30, 0xe4],
            &[0x40, 0xb4, 0],
            &[0x66, 0x31, 0xe4],
            &[0x66, 0xbc, 0, 0],
        ];
        for aligning in ways {
            assert_eq!(size_at_end(&[PROLOGUE, aligning, CALL_RAX]), (8, true), "{aligning:x?}");
        }
        let clear_ah = &[0x30, 0xe4];
        assert_eq!(size_at_end(&[PROLOGUE, clear_ah, CALL_RAX]), (8, false));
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
