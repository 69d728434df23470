//! The registers of x86_64, and what its machine code tells about frames and calls.

mod epilogue;
mod frame_size;

use gimli::{Register, X86_64};
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};

use crate::waits::kernel::Blocked;
pub use epilogue::{Saved, epilogue};
pub use frame_size::{FrameSize, frame_size};

/// A caller's stack pointer is a multiple of this at the call.
pub const STACK_ALIGNMENT: u64 = 16;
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
