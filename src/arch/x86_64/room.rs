//! The count that goes into the room that `-fpatchable-function-entry` leaves at a function's start.
//!
//! ```text
//!           nop                          the room's first instruction, as compiled
//! start:    push  %rax
//! LOAD:     mov   %fs:room_offset, %rax
//! COUNT:    ds incq counter(%rax)        `ds` does nothing, and can become `lock`
//! RESTORE:  pop   %rax
//!           (as few nops as fill the rest)
//! ```
//!
//! The first `nop` stays because a uprobe runs the instruction that the *file* has at the entry, and
//! goes on behind that. No register is free: a `no_caller_saved_registers` function must keep even
//! `r11`, and nothing in its code need show that.

use super::assembler::Memory::{At, ThreadLocal};
use super::assembler::{Assembler, Register::Rax};
use super::hook;
use super::prologue::{self, Prologue};
use super::registers::{RETURN_ADDRESS, Registers, STACK_POINTER};
use super::stub::Exit;

const LOAD: usize = 1;
const COUNT: usize = 10;
const RESTORE: usize = 18;
const LENGTH: usize = 19;

const NO_EFFECT: u8 = 0x3e;
const LOCK: u8 = 0xf0;

impl<'a> Prologue<'a> {
    /// Where a count would start, and the `nop`s that it would replace, if there is room for one.
    pub fn room_for_count(&self) -> Option<(usize, &'a [u8])> {
        let room = &self.skipped[self.room.clone()];
        let kept = prologue::nop_length(room)?;
        (room.len() - kept >= LENGTH).then(|| (self.entry + self.room.start + kept, &room[kept..]))
    }
}

/// The code for a room of this length. `counter` is an address in the lowest 2 GiB, to which each
/// thread adds its own offset.
pub fn count(counter: usize, length: usize) -> Assembler {
    let mut code = Assembler::new(0);
    code.push(Rax);
    code.load(Rax, ThreadLocal(hook::room_offset_from_thread_pointer() as i32));
    code.bytes(&[NO_EFFECT]);
    code.increment(At(Rax, counter as i32));
    code.pop(Rax);
    code.nops(length - LENGTH);
    code
}

/// Makes the count at `start` an atomic one. That changes one byte, so threads may be running it.
///
/// # Safety
/// Its page is writable.
pub unsafe fn make_atomic(start: usize) {
    let prefix = (start + COUNT) as *mut u8;
    // SAFETY: as the caller promised.
    unsafe {
        if prefix.read_volatile() == NO_EFFECT {
            prefix.write_volatile(LOCK);
        }
    }
}

/// For a thread that was interrupted in a count while `rax` was on the stack: the equivalent state
/// before or after the count, where the function's unwind information is right. `read_code` reads a
/// count's first bytes, and `read` a word of the stack.
pub fn exit(
    mut registers: Registers,
    mut read_code: impl FnMut(usize) -> Option<[u8; COUNT]>,
    mut read: impl FnMut(usize) -> Option<usize>,
) -> Option<Exit> {
    // Only our own code loads this word of the thread's storage.
    let sample = count(i32::MAX as usize, LENGTH);
    let (pc, sp) = (registers.pc(), registers.sp());
    let is_at = |offset: &usize| {
        read_code(pc.wrapping_sub(*offset)).is_some_and(|code| sample.code().starts_with(&code))
    };
    let offset = [LOAD, COUNT, RESTORE].into_iter().find(is_at)?;
    registers.set(gimli::X86_64::RAX, read(sp)?);
    registers.set(STACK_POINTER, sp + 8);
    registers.set(RETURN_ADDRESS, if offset == RESTORE { pc + 1 } else { pc - offset });
    Some(Exit::in_own_function(registers))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_fills_any_room_with_whole_instructions() {
        for length in LENGTH..prologue::LONGEST {
            let count = count(0x4000_0000, length);
            let code = count.code();
            assert_eq!((code.len(), code[COUNT], code[RESTORE]), (length, NO_EFFECT, 0x58));
            let mut rest = &code[LENGTH..];
            while !rest.is_empty() {
                rest = &rest[prologue::nop_length(rest).unwrap()..];
            }
        }
    }
}
