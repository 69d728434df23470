//! Encodes the few instructions that stubs and counts are made of. Operands come in Intel's order,
//! with the destination first.

/// The encoding's number for each register that stubs use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Register {
    Rax = 0,
    Rsp = 4,
    Rbp = 5,
}

#[derive(Clone, Copy)]
pub enum Memory {
    /// A register plus a displacement.
    At(Register, i32),
    /// An address within 2 GiB of the instruction.
    Near(usize),
    /// An offset from the thread pointer.
    ThreadLocal(i32),
}

/// The size of an operand.
#[derive(Clone, Copy)]
enum Width {
    Double,
    Quad,
}

/// The opcode of each short conditional jump.
#[derive(Clone, Copy)]
pub enum Condition {
    NotEqual = 0x75,
    BelowOrEqual = 0x76,
}

/// A conditional jump that waits for [`Assembler::land`] to give it a target.
#[must_use]
pub struct ForwardJump(usize);

pub const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
pub const REX: u8 = 0x40;
pub const REX_W: u8 = 0x48;
pub const PUSH: u8 = 0x50;
pub const STORE: u8 = 0x89;
const POP: u8 = 0x58;
const LOAD: u8 = 0x8b;
const COMPARE_WITH_REGISTER: u8 = 0x3b;
const LOAD_IMMEDIATE: u8 = 0xb8;
const JUMP: u8 = 0xe9;
const RETURN: u8 = 0xc3;
const FS_PREFIX: u8 = 0x64;
/// These opcodes take the operation from the register field of the ModRM byte.
const COMPARE_IMMEDIATE: (u8, u8) = (0x81, 7);
const INCREMENT: (u8, u8) = (0xff, 0);
const JUMP_INDIRECT: (u8, u8) = (0xff, 4);

/// Enough for the longest stub.
pub const CAPACITY: usize = 512;

pub struct Assembler {
    /// Where the code will run.
    start: usize,
    code: [u8; CAPACITY],
    length: usize,
}

pub const fn mod_rm(mode: u8, register: u8, operand: u8) -> u8 {
    mode << 6 | register << 3 | operand
}

impl Assembler {
    pub fn new(start: usize) -> Self {
        Self { start, code: [0; CAPACITY], length: 0 }
    }

    pub fn code(&self) -> &[u8] {
        &self.code[..self.length]
    }

    /// The offset of the next instruction.
    pub fn offset(&self) -> usize {
        self.length
    }

    /// Adds data, or instructions that are already encoded.
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        self.code[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    pub fn endbr64(&mut self) {
        self.bytes(&ENDBR64);
    }

    /// Fills so many bytes with as few instructions as every processor runs quickly.
    pub fn nops(&mut self, mut length: usize) {
        const NOPS: [&[u8]; 11] = [
            &[0x90],
            &[0x66, 0x90],
            &[0x0f, 0x1f, 0x00],
            &[0x0f, 0x1f, 0x40, 0],
            &[0x0f, 0x1f, 0x44, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
            &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
            &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
            &[0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
            &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
            &[0x66, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
        ];
        while length > 0 {
            let nop = NOPS[length.min(NOPS.len()) - 1];
            self.bytes(nop);
            length -= nop.len();
        }
    }

    pub fn push(&mut self, register: Register) {
        self.bytes(&[PUSH + register as u8]);
    }

    pub fn pop(&mut self, register: Register) {
        self.bytes(&[POP + register as u8]);
    }

    pub fn ret(&mut self) {
        self.bytes(&[RETURN]);
    }

    pub fn mov(&mut self, to: Register, from: Register) {
        self.bytes(&[REX_W, STORE, mod_rm(3, from as u8, to as u8)]);
    }

    pub fn load_immediate(&mut self, to: Register, value: u64) {
        self.bytes(&[REX_W, LOAD_IMMEDIATE + to as u8]);
        self.bytes(&value.to_le_bytes());
    }

    pub fn load(&mut self, to: Register, from: Memory) {
        self.with_memory(Width::Quad, (LOAD, to as u8), from);
    }

    pub fn store(&mut self, to: Memory, from: Register) {
        self.with_memory(Width::Quad, (STORE, from as u8), to);
    }

    pub fn compare(&mut self, left: Register, right: Memory) {
        self.with_memory(Width::Quad, (COMPARE_WITH_REGISTER, left as u8), right);
    }

    /// Compares 32 bits of memory, which is not [`Memory::Near`], with a constant.
    pub fn compare_immediate(&mut self, left: Memory, right: u32) {
        self.with_memory(Width::Double, COMPARE_IMMEDIATE, left);
        self.bytes(&right.to_le_bytes());
    }

    pub fn increment(&mut self, counter: Memory) {
        self.with_memory(Width::Quad, INCREMENT, counter);
    }

    /// The target is within 2 GiB.
    pub fn jump(&mut self, target: usize) {
        self.bytes(&[JUMP]);
        self.distance_to(target);
    }

    pub fn jump_through(&mut self, pointer: Memory) {
        self.with_memory(Width::Double, JUMP_INDIRECT, pointer);
    }

    pub fn jump_if(&mut self, condition: Condition) -> ForwardJump {
        self.bytes(&[condition as u8, 0]);
        ForwardJump(self.length)
    }

    /// Makes the next instruction the jump's target, which must be within 127 bytes of it.
    pub fn land(&mut self, ForwardJump(end): ForwardJump) {
        assert!(self.length - end <= i8::MAX as usize);
        self.code[end - 1] = (self.length - end) as u8;
    }

    /// Adds the 32-bit distance that ends an instruction.
    fn distance_to(&mut self, target: usize) {
        let end = self.start + self.length + size_of::<u32>();
        self.bytes(&(target.wrapping_sub(end) as u32).to_le_bytes());
    }

    fn with_memory(&mut self, width: Width, (opcode, register): (u8, u8), memory: Memory) {
        /// In the operand field, this says that an SIB byte follows.
        const SIB: u8 = 4;
        /// As an index this means none. As a base without displacement, it means none or `rip`.
        const NO_INDEX: u8 = 4;
        const NO_BASE: u8 = 5;

        if let Memory::ThreadLocal(_) = memory {
            self.bytes(&[FS_PREFIX]);
        }
        match width {
            Width::Double => self.bytes(&[opcode]),
            Width::Quad => self.bytes(&[REX_W, opcode]),
        }
        match memory {
            Memory::Near(address) => {
                self.bytes(&[mod_rm(0, register, NO_BASE)]);
                self.distance_to(address);
            }
            Memory::ThreadLocal(offset) => {
                self.bytes(&[mod_rm(0, register, SIB), mod_rm(0, NO_INDEX, NO_BASE)]);
                self.bytes(&offset.to_le_bytes());
            }
            Memory::At(base, displacement) => {
                let short = i8::try_from(displacement);
                self.bytes(&[mod_rm(if short.is_ok() { 1 } else { 2 }, register, base as u8)]);
                if base == Register::Rsp {
                    self.bytes(&[mod_rm(0, NO_INDEX, base as u8)]);
                }
                match short {
                    Ok(short) => self.bytes(&short.to_le_bytes()),
                    Err(_) => self.bytes(&displacement.to_le_bytes()),
                }
            }
        }
    }
}
