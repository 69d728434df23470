//! What counting library calls needs to know about x86_64: the relocations of import slots, the
//! instructions that use those slots, and the stub in `asm/hook.S` that a slot is pointed at.

use core::ops::Range;

use libc::{REG_RIP, REG_RSP, ucontext_t};

use super::hook_layout as layout;
use super::registers::{Registers, STACK_POINTER};

/// The relocation of a slot that only the procedure linkage table uses. It may be bound lazily.
pub const JUMP_SLOT: u32 = 7;
/// The relocation of a slot that any code may call through, or read for the symbol's address.
pub const GLOBAL_DATA: u32 = 6;

/// The distance from one stub to the next, and from one stub's record to the next.
pub const STRIDE: usize = layout::IMPORT_STRIDE;
/// The distance from a stub to its record.
pub const RECORD_DISTANCE: usize = layout::IMPORT_RECORD_DISTANCE;

unsafe extern "C" {
    safe static rgmon_import_stub: [u8; STRIDE];
    safe static rgmon_import_stub_pushed: u8;
    safe static rgmon_import_entry: u8;
    safe static rgmon_import_entry_for_loader: u8;
}

/// The code of every stub.
pub fn stub_template() -> &'static [u8; STRIDE] {
    &rgmon_import_stub
}

/// Where a stub goes on to. The second kind looks for new modules first.
pub fn entry(is_loader_function: bool) -> usize {
    match is_loader_function {
        false => (&raw const rgmon_import_entry).addr(),
        true => (&raw const rgmon_import_entry_for_loader).addr(),
    }
}

fn has_pushed(pc: usize) -> bool {
    pc % STRIDE >= (&raw const rgmon_import_stub_pushed).addr() - stub_template().as_ptr().addr()
}

/// The caller of a stub in which the thread was interrupted.
pub fn caller_of_stub(
    mut registers: Registers,
    read: impl FnMut(usize) -> Option<usize>,
) -> Option<Registers> {
    if has_pushed(registers.pc()) {
        registers.set(STACK_POINTER, registers.sp() + size_of::<usize>());
    }
    registers.after_return(read)
}

/// Does the rest of the interrupted stub's work, so that the thread resumes in code that has unwind
/// information.
///
/// # Safety
/// The calling thread was interrupted in a stub, which has this record and entry.
pub unsafe fn finish_stub(context: &mut ucontext_t, record: usize, entry: usize) {
    let registers = &mut context.uc_mcontext.gregs;
    if !has_pushed(registers[REG_RIP as usize] as usize) {
        registers[REG_RSP as usize] -= size_of::<usize>() as i64;
        // SAFETY: the word is in the red zone of a function that has yet to use it.
        unsafe { (registers[REG_RSP as usize] as *mut usize).write_unaligned(record) };
    }
    registers[REG_RIP as usize] = entry as i64;
}

/// An instruction whose operand is a slot, addressed from the instruction pointer.
pub struct SlotUse {
    pub slot: usize,
    /// It calls or jumps through the slot. Any other instruction wants the function's address.
    pub is_call: bool,
    /// The address of its 32-bit distance, which ends the instruction.
    pub distance_at: usize,
}

/// Finds all uses of these slots, without decoding the code. It tries each byte as the start of an
/// operand, so it misses none. A false call would take six given bytes by chance.
pub fn slot_uses(code: &[u8], slots: Range<usize>) -> impl Iterator<Item = SlotUse> {
    const INDIRECT: u8 = 0xff;
    const CALL_RELATIVE_OPERAND: u8 = 0x15;
    const JUMP_RELATIVE_OPERAND: u8 = 0x25;
    let mut rest = code;
    core::iter::from_fn(move || {
        loop {
            let (start, slot) = first_distance_into(rest, &slots)?;
            let [opcode, operand] = [rest[start], rest[start + 1]];
            let distance_at = rest.as_ptr().addr() + start + 2;
            rest = &rest[start + 1..];
            let is_relative = operand & 0b1100_0111 == 0b0000_0101;
            if is_relative && slot.is_multiple_of(size_of::<usize>()) {
                let goes_there = [CALL_RELATIVE_OPERAND, JUMP_RELATIVE_OPERAND].contains(&operand);
                let is_call = opcode == INDIRECT && goes_there;
                return Some(SlotUse { slot, is_call, distance_at });
            }
        }
    })
}

/// The first place where two bytes and a 32-bit distance would lead into `slots`, and where to. This
/// runs over all of a module's code at start-up, so the loop is kept to one comparison.
#[inline(never)]
fn first_distance_into(code: &[u8], slots: &Range<usize>) -> Option<(usize, usize)> {
    const LENGTH: usize = 6;
    let first_end = (code.as_ptr().addr() + LENGTH).wrapping_sub(slots.start);
    let (size, mut start) = (slots.len(), 0);
    while start < code.len().saturating_sub(LENGTH - 1) {
        // SAFETY: `LENGTH` bytes from `start` are in the slice.
        let distance = unsafe { code.as_ptr().add(start + 2).cast::<i32>().read_unaligned() };
        let offset = first_end.wrapping_add(start).wrapping_add_signed(distance as isize);
        if offset < size {
            return Some((start, slots.start + offset));
        }
        start += 1;
    }
    None
}

impl SlotUse {
    /// The distance that would make it use another slot, if that is within reach.
    pub fn distance_to(&self, slot: usize) -> Option<[u8; 4]> {
        let distance = slot.wrapping_sub(self.distance_at + 4) as isize;
        i32::try_from(distance).ok().map(i32::to_le_bytes)
    }
}
