//! All that unwinding needs to know of a processor.

use arrayvec::ArrayVec;
use gimli::Register;

use crate::memory::Memory;

/// Where a call or a jump goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    Direct(usize),
    /// Through the pointer at this address, such as a slot of the GOT.
    Slot(usize),
    /// Through a register, or memory that a register points to.
    Computed,
}

/// The distance from the stack pointer up to the frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameSize {
    pub bytes: usize,
    /// If so, `bytes` is only the least that it can be.
    pub varies: bool,
}

/// Registers go by their DWARF numbers. A processor's `Registers` also has the methods `get`, `set`,
/// `forget`, `pc` and `sp`. Any register may be unknown, but for those last two.
pub trait Arch {
    type Registers: Copy;

    const STACK_POINTER: Register;
    const FRAME_POINTER: Register;
    const PROGRAM_COUNTER: Register;
    /// The registers that a caller can rely on after a call, but for the stack pointer.
    const PRESERVED: &[Register];
    /// How far above the frame pointer the return address lies.
    const RETURN_ADDRESS_OFFSET: usize;

    /// A thread of which no more is known.
    fn stopped_at(pc: usize, sp: usize) -> Self::Registers;

    /// A thread in a system call, as `/proc` shows it. The result's PC is that of the instruction
    /// that made the call.
    fn in_system_call(pc: usize, sp: usize, first_argument: usize) -> Self::Registers;

    /// Whether the code at `pc` asks the kernel to return from a signal handler.
    fn is_signal_return(pc: usize, memory: &mut impl Memory) -> bool;

    /// The code that a signal interrupted, given the registers after its handler has returned.
    fn before_signal(callee: &Self::Registers, memory: &mut impl Memory)
    -> Option<Self::Registers>;

    /// The caller of a function that has put nothing on the stack.
    fn frameless_caller(
        callee: &Self::Registers,
        memory: &mut impl Memory,
    ) -> Option<Self::Registers>;

    /// The caller of a function that keeps a frame pointer.
    fn caller_by_frame_pointer(
        callee: &Self::Registers,
        memory: &mut impl Memory,
    ) -> Option<Self::Registers>;

    /// The caller that is found by following the code to a return, if a call precedes it.
    /// `is_in_call` says that the callee's PC is a return address. Each instruction that is looked
    /// at takes one from `budget`.
    fn caller_by_code(
        callee: &Self::Registers,
        is_in_call: bool,
        memory: &mut impl Memory,
        budget: &mut usize,
    ) -> Option<Self::Registers>;

    /// If `callee` is at the end of a retpoline, its registers without the word that the retpoline
    /// has on the stack. Compilers' unwind information mostly leaves that word out.
    fn outside_retpoline(
        callee: &Self::Registers,
        memory: &mut impl Memory,
    ) -> Option<Self::Registers>;

    /// Each way of reading the code before `address` as a call, the likeliest first. If there is
    /// none, it is no return address.
    fn calls_before(address: usize, memory: &mut impl Memory) -> ArrayVec<Destination, 6>;

    /// The slot that the code at `address` jumps through, if it is a stub of the PLT.
    fn stub_slot(address: usize, memory: &mut impl Memory) -> Option<usize>;

    /// Each jump in `code`, which starts with an instruction at `address`: its own address, and
    /// where it goes.
    fn jumps(code: &[u8], address: usize) -> impl Iterator<Item = (usize, Destination)>;

    /// The size of the frame at `address`, in the function whose `code` begins at `start`.
    #[cfg(feature = "alloc")]
    fn frame_size(code: &[u8], start: usize, address: usize) -> FrameSize;
}
