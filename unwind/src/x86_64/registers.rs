//! The values of the general registers, by their DWARF numbers.

use gimli::{Register, X86_64};

use crate::memory::Memory;

pub const STACK_POINTER: Register = X86_64::RSP;
pub const FRAME_POINTER: Register = X86_64::RBP;
pub const RETURN_ADDRESS: Register = X86_64::RA;

const WORD: usize = 8;

/// Where a signal context keeps each register.
const IN_CONTEXT: [i32; 17] = {
    use libc::*;
    [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    ]
};

#[derive(Clone, Copy)]
pub struct Registers {
    values: [usize; IN_CONTEXT.len()],
    /// One bit for each register whose value is not known.
    unknown: u32,
}

impl Registers {
    /// All others are unknown.
    pub(super) fn new(pc: usize, sp: usize) -> Self {
        let mut registers = Self { values: [0; _], unknown: u32::MAX };
        registers.set(RETURN_ADDRESS, pc);
        registers.set(STACK_POINTER, sp);
        registers
    }

    pub fn interrupted(context: &libc::ucontext_t) -> Self {
        let values = IN_CONTEXT.map(|index| context.uc_mcontext.gregs[index as usize] as usize);
        Self { values, unknown: 0 }
    }

    /// The registers in the signal context at `address`.
    pub(super) fn from_signal_frame(address: usize, memory: &mut impl Memory) -> Option<Self> {
        let saved = address.wrapping_add(core::mem::offset_of!(libc::ucontext_t, uc_mcontext));
        let mut registers = Self { values: [0; _], unknown: 0 };
        for (value, index) in registers.values.iter_mut().zip(IN_CONTEXT) {
            *value = memory.word(saved.wrapping_add(WORD * index as usize))?;
        }
        Some(registers)
    }

    #[inline]
    pub fn get(&self, register: Register) -> Option<usize> {
        let value = *self.values.get(usize::from(register.0))?;
        (self.unknown & 1 << register.0 == 0).then_some(value)
    }

    #[inline]
    pub fn set(&mut self, register: Register, value: usize) {
        if let Some(slot) = self.values.get_mut(usize::from(register.0)) {
            *slot = value;
            self.unknown &= !(1 << register.0);
        }
    }

    #[inline]
    pub fn forget(&mut self, register: Register) {
        self.unknown |= 1u32.unbounded_shl(register.0.into());
    }

    #[inline]
    pub fn pc(&self) -> usize {
        self.values[RETURN_ADDRESS.0 as usize]
    }

    #[inline]
    pub fn sp(&self) -> usize {
        self.values[STACK_POINTER.0 as usize]
    }

    /// The registers after a `ret`. `read` reads a word of the stack.
    pub fn after_return(mut self, mut read: impl FnMut(usize) -> Option<usize>) -> Option<Self> {
        self.set(RETURN_ADDRESS, read(self.sp())?);
        Some(self.without_top_word())
    }

    /// The registers after `leave` and `ret`.
    pub(super) fn after_leave(mut self, memory: &mut impl Memory) -> Option<Self> {
        let frame =
            self.get(FRAME_POINTER).filter(|frame| *frame >= self.sp() && frame % WORD == 0)?;
        self.set(FRAME_POINTER, memory.word(frame)?);
        self.set(STACK_POINTER, frame.wrapping_add(WORD));
        self.after_return(|address| memory.word(address))
    }

    pub(super) fn without_top_word(mut self) -> Self {
        self.set(STACK_POINTER, self.sp().wrapping_add(WORD));
        self
    }
}
