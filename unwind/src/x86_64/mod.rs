//! The registers of x86_64, and what its machine code tells about frames and calls.

mod calls;
mod epilogue;
#[cfg(feature = "alloc")]
mod frame_size;
mod instruction;
mod registers;

use arrayvec::ArrayVec;
use gimli::{Register, X86_64 as Dwarf};

use crate::arch::{Arch, Destination};
use crate::memory::Memory;
pub use calls::{LONGEST_CALL, calls_anywhere, calls_ending, slot_jumps_anywhere, slot_of_stub};
pub use instruction::{Effect, Instruction, decode, instructions};
pub use registers::{FRAME_POINTER, RETURN_ADDRESS, Registers, STACK_POINTER};

const SYSCALL: [u8; 2] = [0x0f, 0x05];

pub struct X86_64;

impl Arch for X86_64 {
    type Registers = Registers;

    const STACK_POINTER: Register = STACK_POINTER;
    const FRAME_POINTER: Register = FRAME_POINTER;
    const PROGRAM_COUNTER: Register = RETURN_ADDRESS;
    const PRESERVED: &[Register] = &[
        RETURN_ADDRESS,
        FRAME_POINTER,
        Dwarf::RBX,
        Dwarf::R12,
        Dwarf::R13,
        Dwarf::R14,
        Dwarf::R15,
    ];
    const RETURN_ADDRESS_OFFSET: usize = 8;

    fn stopped_at(pc: usize, sp: usize) -> Registers {
        Registers::new(pc, sp)
    }

    fn in_system_call(pc: usize, sp: usize, first_argument: usize) -> Registers {
        let mut registers = Registers::new(pc.wrapping_sub(SYSCALL.len()), sp);
        // glibc's `vfork` keeps its return address there.
        registers.set(Dwarf::RDI, first_argument);
        registers
    }

    fn is_signal_return(pc: usize, memory: &mut impl Memory) -> bool {
        const RT_SIGRETURN: u8 = libc::SYS_rt_sigreturn as u8;
        // A `mov` of the call's number to `rax` or to `eax`.
        matches!(
            memory.code(pc),
            Some([0x48, 0xc7, 0xc0, RT_SIGRETURN, 0, 0, 0, first, second, ..]
                | [0xb8, RT_SIGRETURN, 0, 0, 0, first, second, ..]) if [first, second] == SYSCALL
        )
    }

    fn before_signal(callee: &Registers, memory: &mut impl Memory) -> Option<Registers> {
        Registers::from_signal_frame(callee.sp(), memory)
    }

    fn frameless_caller(callee: &Registers, memory: &mut impl Memory) -> Option<Registers> {
        callee.after_return(|address| memory.word(address))
    }

    fn caller_by_frame_pointer(callee: &Registers, memory: &mut impl Memory) -> Option<Registers> {
        callee.after_leave(memory)
    }

    fn caller_by_code(
        callee: &Registers,
        is_in_call: bool,
        memory: &mut impl Memory,
        budget: &mut usize,
    ) -> Option<Registers> {
        epilogue::find_caller(callee, is_in_call, memory, budget)
    }

    fn outside_retpoline(callee: &Registers, memory: &mut impl Memory) -> Option<Registers> {
        epilogue::is_ending_retpoline(callee.pc(), memory).then(|| callee.without_top_word())
    }

    fn calls_before(address: usize, memory: &mut impl Memory) -> ArrayVec<Destination, 6> {
        calls::calls_before(address, memory)
    }

    fn stub_slot(address: usize, memory: &mut impl Memory) -> Option<usize> {
        slot_of_stub(&memory.code(address)?, address)
    }

    fn jumps(code: &[u8], address: usize) -> impl Iterator<Item = (usize, Destination)> {
        instructions(code, address).filter_map(|instruction| match instruction.effect {
            Effect::Jump(destination) => Some((instruction.start, destination)),
            Effect::Branch(target) => Some((instruction.start, Destination::Direct(target))),
            _ => None,
        })
    }

    #[cfg(feature = "alloc")]
    fn frame_size(code: &[u8], start: usize, address: usize) -> crate::arch::FrameSize {
        frame_size::frame_size(code, start, address)
    }
}
