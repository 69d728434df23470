//! Stubs: generated code that counts hot arcs without the hook's search. There are two kinds.
//!
//! A **caller stub** takes the place of the target of one direct call. It counts that one arc, runs a
//! copy of the callee's prologue, and jumps in after the callee's call to the hook.
//!
//! A **callee stub** takes the place of the hook in one function. It is for calls that have no caller
//! stub: those through a pointer or a linkage table, and tail calls. It compares the caller with a few
//! known ones, and leaves any other to the hook.
//!
//! Both keep every register but the flags, and neither touches a return address.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::assembler::Condition::{BelowOrEqual, NotEqual};
use super::assembler::Memory::{At, Near, ThreadLocal};
use super::assembler::Register::{self, Rax, Rbp, Rsp};
use super::assembler::{Assembler, ForwardJump};
use super::hook::{self, Hook};
use super::hook_layout as layout;
use super::prologue::Prologue;
use super::registers::{FRAME_POINTER, RETURN_ADDRESS, Registers, STACK_POINTER};

pub use super::assembler::CAPACITY as LONGEST;

/// With more callers to compare, the hook's hash is quicker.
pub const MAX_CALLERS: usize = 8;

/// A callee stub starts with a pointer to its code, for a call through a pointer, and then a pointer
/// to the hook, which may be too far away for a direct jump.
const HOOK_POINTER: usize = 8;
const CALLEE_CODE: usize = 16;
/// Where a callee stub saves `rax`, from the stack pointer.
const SAVED_RAX: i32 = -8;

/// One of the callers that a callee stub knows.
pub struct KnownCaller {
    pub address: CallerAddress,
    /// The offset of the arc's counter.
    pub counter: u32,
}

pub enum CallerAddress {
    Fixed(usize),
    /// The address of a word that holds it. Changing that word makes the stub pass the caller by.
    InWord(usize),
}

/// What is needed to leave a stub from any of its instructions. Offsets are from the stub's start.
#[derive(Clone, Copy)]
pub enum Shape {
    Caller {
        /// The address in the callee of what the stub has at `copy`.
        original: usize,
        counter: u32,
        /// How far the callee's entry lies before `original`.
        entry_distance: u8,
        /// The length and the checksum of the callee's code that the stub skips.
        skipped: (u8, u32),
        /// The instruction after the increment.
        counted: u8,
        /// The copy of the rest of the prologue, followed by the jump into the callee.
        copy: u8,
        /// The way out that counts nothing.
        give_way: u8,
    },
    Callee {
        hook: Hook,
        /// The first instruction after `rax` is saved.
        saved: u8,
        /// For each caller, the instruction after the increment and the `ret` after that; or zeros.
        counted: [[u16; 2]; MAX_CALLERS],
    },
}

pub struct Stub {
    assembler: Assembler,
    pub shape: Shape,
    /// Where a direct call enters.
    pub entry: usize,
}

/// Loads the thread's counters, and jumps if the counter lies beyond their limit. The limit is zero in
/// a new thread, in a forked child and during a pause.
///
/// ```text
///     mov   %fs:counters, scratch
///     cmpl  $counter, METERED_LIMIT(scratch)
///     jbe   (returned)
/// ```
fn load_counters(code: &mut Assembler, scratch: Register, counter: u32) -> ForwardJump {
    code.load(scratch, ThreadLocal(hook::thread_words_offset() as i32));
    let limit = At(scratch, layout::COUNTERS_METERED_LIMIT as i32);
    code.compare_immediate(limit, counter);
    code.jump_if(BelowOrEqual)
}

impl Stub {
    /// A caller stub to run at `start`, which is within 2 GiB of the callee.
    ///
    /// ```text
    ///           push  %rbp
    ///           if (!load_counters()) goto give_way
    ///           incq  counter(%rbp)
    /// counted:  mov   %rsp, %rbp          or, for __fentry__:  pop %rbp
    /// copy:     (the rest of the prologue)
    ///           jmp   (behind the callee's call to the hook)
    /// give_way: pop   %rbp
    ///           jmp   callee
    /// ```
    ///
    /// `rbp` is the scratch register because a prologue saves it anyway.
    pub fn for_caller(start: usize, prologue: &Prologue, counter: u32) -> Self {
        let mut code = Assembler::new(start);
        code.push(Rbp);
        let beyond_limit = load_counters(&mut code, Rbp, counter);
        code.increment(At(Rbp, counter as i32));
        let counted = code.offset() as u8;
        match prologue.hook {
            Hook::Mcount => code.mov(Rbp, Rsp),
            Hook::Fentry => code.pop(Rbp),
        }
        let copy = code.offset() as u8;
        code.bytes(prologue.rest);
        code.jump(prologue.call.range().end);

        let give_way = code.offset() as u8;
        code.land(beyond_limit);
        code.pop(Rbp);
        code.jump(prologue.entry);

        let (original, entry_distance) =
            (prologue.entry + prologue.rest_offset, prologue.rest_offset as u8);
        let skipped = (prologue.skipped.len() as u8, crc32fast::hash(prologue.skipped));
        let shape =
            Shape::Caller { original, counter, entry_distance, skipped, counted, copy, give_way };
        Self { assembler: code, shape, entry: start }
    }

    /// A callee stub to run at `start`, for at most [`MAX_CALLERS`] callers. The word at `start`
    /// points at its entry.
    ///
    /// ```text
    ///           endbr64
    ///           mov   %rax, -8(%rsp)
    /// saved:    if (caller == known && counted) {     \
    /// counted:      mov  -8(%rsp), %rax               | once for
    ///               ret                               | each caller
    ///           }                                     /
    ///           mov   -8(%rsp), %rax
    ///           jmp   *hook
    /// ```
    pub fn for_callee(
        start: usize,
        hook: Hook,
        callers: impl Iterator<Item = KnownCaller>,
    ) -> Self {
        let mut code = Assembler::new(start);
        code.bytes(&(start + CALLEE_CODE).to_le_bytes());
        code.bytes(&hook.entry().to_le_bytes());
        code.endbr64();
        code.store(At(Rsp, SAVED_RAX), Rax);
        let saved = code.offset() as u8;

        let callers_address = match hook {
            Hook::Mcount => At(Rbp, 8),
            Hook::Fentry => At(Rsp, 8),
        };
        let mut counted = [[0; 2]; MAX_CALLERS];
        for (caller, [after_increment, ret]) in callers.zip(&mut counted) {
            let (CallerAddress::Fixed(address) | CallerAddress::InWord(address)) = caller.address;
            code.load_immediate(Rax, address as u64);
            if let CallerAddress::InWord(_) = caller.address {
                code.load(Rax, At(Rax, 0));
            }
            code.compare(Rax, callers_address);
            let is_another = code.jump_if(NotEqual);
            let beyond_limit = load_counters(&mut code, Rax, caller.counter);
            code.increment(At(Rax, caller.counter as i32));
            *after_increment = code.offset() as u16;
            code.load(Rax, At(Rsp, SAVED_RAX));
            *ret = code.offset() as u16;
            code.ret();
            code.land(is_another);
            code.land(beyond_limit);
        }
        code.load(Rax, At(Rsp, SAVED_RAX));
        code.jump_through(Near(start + HOOK_POINTER));
        let shape = Shape::Callee { hook, saved, counted };
        Self { assembler: code, shape, entry: start + CALLEE_CODE }
    }

    pub fn bytes(&self) -> &[u8] {
        self.assembler.code()
    }
}

/// The state outside a stub that is equivalent to one inside it.
pub struct Exit {
    pub registers: Registers,
    /// False if the stub was doing the callee's own work, in its copy of the prologue.
    pub is_overhead: bool,
    /// A counter that the stub has incremented, although the hook will now count the call too.
    counted_early: Option<u32>,
}

impl Shape {
    /// For a caller stub: the callee's code that it skips, and the checksum that this had.
    pub fn skipped_code(&self) -> Option<(Range<usize>, u32)> {
        let Self::Caller { original, entry_distance, skipped: (length, checksum), .. } = *self
        else {
            return None;
        };
        let entry = original - usize::from(entry_distance);
        Some((entry..entry + usize::from(length), checksum))
    }

    /// `registers` are those of a thread that was interrupted `offset` bytes into the stub, and `read`
    /// reads a word of its stack. A caller stub is left for the callee's own prologue, and a callee
    /// stub for the hook.
    pub fn exit(
        &self,
        offset: usize,
        mut registers: Registers,
        mut read: impl FnMut(usize) -> Option<usize>,
    ) -> Option<Exit> {
        let sp = registers.sp();
        let (pc, is_overhead, counted_early) = match *self {
            Self::Caller { original, counter, entry_distance, counted, copy, give_way, .. } => {
                let [counted, copy, give_way] = [counted, copy, give_way].map(usize::from);
                if (1..copy).contains(&offset) || offset == give_way {
                    registers.set(FRAME_POINTER, read(sp)?);
                    registers.set(STACK_POINTER, sp + 8);
                }
                let counted_early = (counted..give_way).contains(&offset).then_some(counter);
                if (copy..give_way).contains(&offset) {
                    (original + offset - copy, false, counted_early)
                } else {
                    (original - usize::from(entry_distance), true, counted_early)
                }
            }
            Self::Callee { hook, saved, counted } => {
                if offset >= saved.into() {
                    registers
                        .set(gimli::X86_64::RAX, read(sp.wrapping_add_signed(SAVED_RAX as isize))?);
                }
                let has_counted = counted.as_flattened().contains(&(offset as u16));
                (if has_counted { hook::return_instruction() } else { hook.entry() }, true, None)
            }
        };
        registers.set(RETURN_ADDRESS, pc);
        Some(Exit { registers, is_overhead, counted_early })
    }
}

impl Exit {
    /// For code of ours that lies in the function itself, and whose time is that function's.
    pub(super) fn in_own_function(registers: Registers) -> Self {
        Self { registers, is_overhead: false, counted_early: None }
    }

    /// Makes the interrupted thread go on outside the stub.
    ///
    /// # Safety
    /// This is the exit for `context`, which is the calling thread's, and no hook has run since.
    pub unsafe fn take(&self, context: &mut libc::ucontext_t) {
        use libc::{REG_RAX, REG_RBP, REG_RIP, REG_RSP};
        let changed = [
            (REG_RAX, gimli::X86_64::RAX),
            (REG_RBP, FRAME_POINTER),
            (REG_RSP, STACK_POINTER),
            (REG_RIP, RETURN_ADDRESS),
        ];
        for (index, register) in changed {
            context.uc_mcontext.gregs[index as usize] =
                self.registers.get(register).unwrap_or(0) as _;
        }
        if let Some(offset) = self.counted_early {
            let address = hook::thread_words().counters.load(Relaxed) + offset as usize;
            // SAFETY: the stub has just incremented this counter, and counters are never freed.
            unsafe { AtomicU64::from_ptr(address as *mut u64) }.fetch_sub(1, Relaxed);
        }
    }
}

/// Moves an interrupted thread back to `pc`.
pub fn rewind(context: &mut libc::ucontext_t, pc: usize) {
    context.uc_mcontext.gregs[libc::REG_RIP as usize] = pc as _;
}

/// Whether the interrupted code traps after each instruction. It must not be rewound, or it would
/// never get ahead.
pub fn is_single_stepping(context: &libc::ucontext_t) -> bool {
    const TRAP_FLAG: i64 = 0x100;
    context.uc_mcontext.gregs[libc::REG_EFL as usize] & TRAP_FLAG != 0
}
