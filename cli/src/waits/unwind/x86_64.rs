//! The registers of x86_64, and what its machine code tells about frames and calls.

use foldhash::HashMap;
use gimli::{Register, X86_64};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register as Operand,
};

use crate::waits::kernel::Blocked;

pub const STACK_POINTER: Register = X86_64::RSP;
pub const FRAME_POINTER: Register = X86_64::RBP;
pub const PROGRAM_COUNTER: Register = X86_64::RA;
/// In bytes: `call *disp32(%r8,%r9)`.
pub const LONGEST_CALL: u64 = 8;
/// Enough of a PLT stub to hold its jump.
pub const STUB_BYTES: u64 = 16;

const SYSTEM_CALL_ARGUMENTS: [Register; 6] =
    [X86_64::RDI, X86_64::RSI, X86_64::RDX, X86_64::R10, X86_64::R8, X86_64::R9];
const CALLEE_SAVED: [Register; 6] =
    [X86_64::RBX, X86_64::RBP, X86_64::R12, X86_64::R13, X86_64::R14, X86_64::R15];

/// The values that are known, by DWARF register number.
#[derive(Clone, Copy, Default)]
pub struct Registers([Option<u64>; 17]);

impl Registers {
    pub fn of(blocked: &Blocked) -> Self {
        let mut registers = Self::default();
        registers.set(STACK_POINTER, Some(blocked.stack_pointer));
        registers.set(PROGRAM_COUNTER, Some(blocked.program_counter));
        let arguments = blocked.call.iter().flat_map(|call| call.arguments);
        for (register, value) in SYSTEM_CALL_ARGUMENTS.into_iter().zip(arguments) {
            registers.set(register, Some(value));
        }
        registers
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        *self.0.get(usize::from(register.0))?
    }

    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.0.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }

    /// The registers that have the same value in the caller, unless a rule says otherwise.
    pub fn kept_across_a_call(&self) -> Self {
        let mut kept = Self::default();
        CALLEE_SAVED.into_iter().for_each(|register| kept.set(register, self.get(register)));
        kept
    }
}

/// Where a call or a jump goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Direct(u64),
    /// Through the pointer at this address, such as a slot of the GOT.
    ThroughSlot(u64),
    Indirect,
}

fn indirect(instruction: &Instruction) -> Call {
    match instruction.is_ip_rel_memory_operand() {
        true => Call::ThroughSlot(instruction.ip_rel_memory_address()),
        false => Call::Indirect,
    }
}

/// The slot that `code`, at `address`, jumps through, if it is a stub of the PLT.
pub fn slot_of_stub(code: &[u8], address: u64) -> Option<u64> {
    let first = decoder(code, address).into_iter().find(|it| it.mnemonic() != Mnemonic::Endbr64)?;
    (first.mnemonic() == Mnemonic::Jmp && first.is_ip_rel_memory_operand())
        .then(|| first.ip_rel_memory_address())
}

fn decoder(code: &[u8], address: u64) -> Decoder<'_> {
    Decoder::with_ip(64, code, address, DecoderOptions::NONE)
}

/// Each way of reading the last bytes of `code`, which ends at the address `end`, as a call.
pub fn calls_ending(code: &[u8], end: u64) -> impl Iterator<Item = Call> {
    (2..=code.len()).filter_map(move |length| {
        let instruction = decoder(&code[code.len() - length..], end - length as u64).decode();
        match (instruction.next_ip() == end).then(|| instruction.flow_control())? {
            FlowControl::Call if instruction.is_call_near() => {
                Some(Call::Direct(instruction.near_branch_target()))
            }
            FlowControl::IndirectCall => Some(indirect(&instruction)),
            _ => None,
        }
    })
}

/// All jumps in `code`, which starts at `address`.
pub fn jumps(code: &[u8], address: u64) -> impl Iterator<Item = Call> {
    decoder(code, address).into_iter().filter_map(|instruction| match instruction.flow_control() {
        FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
            Some(Call::Direct(instruction.near_branch_target()))
        }
        FlowControl::IndirectBranch => Some(Call::Indirect),
        _ => None,
    })
}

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
