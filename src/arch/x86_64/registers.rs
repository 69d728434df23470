//! The registers that unwinding follows, by their DWARF numbers.

use gimli::{Register, X86_64};

pub const STACK_POINTER: Register = X86_64::RSP;
pub const FRAME_POINTER: Register = X86_64::RBP;
pub const RETURN_ADDRESS: Register = X86_64::RA;

/// What a caller can rely on after a call.
pub const PRESERVED: [Register; 7] = [
    RETURN_ADDRESS,
    FRAME_POINTER,
    X86_64::RBX,
    X86_64::R12,
    X86_64::R13,
    X86_64::R14,
    X86_64::R15,
];

/// Where a signal context keeps each register.
const IN_CONTEXT: [i32; 17] = {
    use libc::*;
    [
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
        REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
    ]
};

#[derive(Clone, Copy)]
pub struct Registers([usize; IN_CONTEXT.len()]);

impl Registers {
    pub fn interrupted(context: &libc::ucontext_t) -> Self {
        Self(IN_CONTEXT.map(|index| context.uc_mcontext.gregs[index as usize] as usize))
    }

    /// The registers in the signal context at `address`.
    pub fn from_signal_frame(
        address: usize,
        mut read: impl FnMut(usize) -> Option<usize>,
    ) -> Option<Self> {
        let saved = address.wrapping_add(core::mem::offset_of!(libc::ucontext_t, uc_mcontext));
        let mut registers = Self([0; IN_CONTEXT.len()]);
        for (register, index) in registers.0.iter_mut().zip(IN_CONTEXT) {
            *register = read(saved.wrapping_add(8 * index as usize))?;
        }
        Some(registers)
    }

    pub fn get(&self, register: Register) -> Option<usize> {
        self.0.get(register.0 as usize).copied()
    }

    pub fn set(&mut self, register: Register, value: usize) {
        if let Some(slot) = self.0.get_mut(register.0 as usize) {
            *slot = value;
        }
    }

    pub fn pc(&self) -> usize {
        self.0[RETURN_ADDRESS.0 as usize]
    }

    pub fn sp(&self) -> usize {
        self.0[STACK_POINTER.0 as usize]
    }

    /// The caller of a function that has pushed nothing.
    pub fn after_return(mut self, mut read: impl FnMut(usize) -> Option<usize>) -> Option<Self> {
        self.set(RETURN_ADDRESS, read(self.sp())?);
        self.set(STACK_POINTER, self.sp().wrapping_add(8));
        Some(self)
    }

    /// The caller of a function that keeps a frame pointer.
    pub fn after_leave(mut self, mut read: impl FnMut(usize) -> Option<usize>) -> Option<Self> {
        let frame =
            self.get(FRAME_POINTER).filter(|frame| *frame >= self.sp() && frame % 8 == 0)?;
        self.set(FRAME_POINTER, read(frame)?);
        self.set(STACK_POINTER, frame.wrapping_add(8));
        self.after_return(read)
    }
}
