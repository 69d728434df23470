//! The call instructions that patching rewrites, and how to rewrite one that other threads may be
//! running.
//!
//! | As compiled               | Sent to a stub         | Switched off              |
//! |---------------------------|------------------------|---------------------------|
//! | `call target`             | `call stub`            | `test $distance, %eax`    |
//! | `call *pointer(%rip)`     | `call *pointer2(%rip)` | `cmp pointer(%rip), %edx` |
//!
//! A call of six bytes can also become `incl counter(%rip)`.
//!
//! Sending a call to a stub leaves its opcode alone. So the call stays valid when a debugger or a
//! uprobe puts a breakpoint on it, and later restores the first byte from the file.

use core::ops::Range;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rgmon_unwind::x86_64::calls_ending;

use super::assembler::mod_rm;

const CALL: u8 = 0xe8;
const TEST_EAX: u8 = 0xa9;
const COMPARE: u8 = 0x3b;
/// The opcode of indirect calls and jumps, which the register field of the ModRM byte tells apart.
const INDIRECT: u8 = 0xff;
const CALL_THROUGH_POINTER: [u8; 2] = [INDIRECT, mod_rm(0, 2, 5)];
const INCREMENT_NEAR: [u8; 2] = [INDIRECT, mod_rm(0, 0, 5)];
const BREAKPOINT: u8 = 0xcc;
const JUMP_TO_ITSELF: [u8; 2] = [0xeb, 0xfe];
const LONGEST: usize = 6;
/// Processors fetch this many aligned bytes of code as a whole.
const WORD: usize = 8;

/// A call, or what has replaced one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallSite {
    start: usize,
    length: u8,
    bytes: [u8; LONGEST],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Code(usize),
    /// The address of a pointer to the code.
    Pointer(usize),
}

fn relative(end: usize, distance: [u8; 4]) -> usize {
    end.wrapping_add_signed(i32::from_le_bytes(distance) as isize)
}

impl CallSite {
    /// The call that returns to `end`, given the bytes before that address, if it has one of the two
    /// forms above.
    ///
    /// Code cannot be decoded backwards in general. But what precedes a return address is a call. So the
    /// answer is certain if just one kind of call can end there, and otherwise there is none.
    pub fn before(end: usize, code: [u8; 7]) -> Option<Self> {
        let mut lengths = calls_ending(&code, end).map(|(length, _)| length);
        let length = lengths.next().filter(|_| lengths.next().is_none())?;
        Self::at(end - length, &code[code.len() - length..])
    }

    /// The call that `code` starts with, if it has one of the two forms above.
    pub fn at(start: usize, code: &[u8]) -> Option<Self> {
        let length = match code {
            [CALL, ..] => 5,
            _ if code.starts_with(&CALL_THROUGH_POINTER) => 6,
            _ => return None,
        };
        let mut bytes = [0; LONGEST];
        bytes[..length].copy_from_slice(code.get(..length)?);
        Some(Self { start, length: length as u8, bytes })
    }

    pub fn range(&self) -> Range<usize> {
        self.start..self.start + usize::from(self.length)
    }

    fn distance_offset(&self) -> usize {
        usize::from(self.length) - size_of::<u32>()
    }

    pub fn target(&self) -> Target {
        let distance = core::array::from_fn(|index| self.bytes[self.distance_offset() + index]);
        let address = relative(self.range().end, distance);
        if self.bytes[0] == CALL { Target::Code(address) } else { Target::Pointer(address) }
    }

    /// The same call to other code: to `code` if it is direct, and otherwise through `pointer`. Both
    /// are within 2 GiB.
    pub fn redirected(mut self, code: usize, pointer: usize) -> Self {
        let address = if self.bytes[0] == CALL { code } else { pointer };
        let (offset, distance) = (self.distance_offset(), address.wrapping_sub(self.range().end));
        self.bytes[offset..offset + 4].copy_from_slice(&(distance as u32).to_le_bytes());
        self
    }

    /// An instruction of the same length that only changes the flags.
    pub fn switched_off(mut self) -> Self {
        self.bytes[0] = if self.bytes[0] == CALL { TEST_EAX } else { COMPARE };
        self
    }

    /// A direct call together with the prefix before it, which makes it six bytes long.
    pub(super) fn with_prefix(self, prefix: u8) -> Self {
        let [a, b, c, d, e, _] = self.bytes;
        Self { start: self.start - 1, length: self.length + 1, bytes: [prefix, a, b, c, d, e] }
    }

    /// In place of a call of six bytes: an increment of the 32 bits at `counter`, within 2 GiB.
    pub fn incrementing(mut self, counter: usize) -> Self {
        self.bytes[..2].copy_from_slice(&INCREMENT_NEAR);
        self.redirected(counter, counter)
    }

    /// This instruction as a debugger leaves it when it sets a breakpoint there.
    pub fn under_breakpoint(mut self) -> Self {
        self.bytes[0] = BREAKPOINT;
        self
    }

    pub fn has_opcode_of(&self, other: &Self) -> bool {
        self.bytes[0] == other.bytes[0]
    }

    /// Whether memory holds this instruction now.
    ///
    /// # Safety
    /// Its range is readable.
    pub unsafe fn is_in_memory(&self) -> bool {
        // SAFETY: as the caller promised.
        let read = |address: usize| unsafe { (address as *const u8).read_volatile() };
        self.range().zip(self.bytes).all(|(address, byte)| read(address) == byte)
    }

    /// The forms that this instruction passes through on its way to `new`, ending with `new`.
    ///
    /// Each form differs from the last in one aligned word only. If the change covers two words, the
    /// instruction first becomes a jump to itself, which holds up any thread that gets there while its
    /// second word changes. All processors must be serialised between two such steps.
    ///
    /// AMD's manual (volume 2, 7.6.1) lets code that is running be changed by a store within an aligned
    /// quadword. Intel's (3A, 8.1.3) does not: it wants the executing processor to serialise before it
    /// runs the changed code. So on Intel's processors this rests on common practice, as in HotSpot.
    pub fn steps_to(&self, new: &Self) -> Steps {
        let in_first_word = (WORD - self.start % WORD).min(LONGEST);
        let differs = |part: Range<usize>| self.bytes[part.clone()] != new.bytes[part];
        if !(differs(0..in_first_word) && differs(in_first_word..LONGEST)) {
            return Steps::One;
        }
        if in_first_word < JUMP_TO_ITSELF.len() {
            return Steps::None;
        }
        let mut held = *self;
        held.bytes[..2].copy_from_slice(&JUMP_TO_ITSELF);
        let mut with_new_end = held;
        with_new_end.bytes[in_first_word..].copy_from_slice(&new.bytes[in_first_word..]);
        Steps::Three([held, with_new_end])
    }

    /// Puts this instruction in memory, with one atomic store to each aligned word that it covers.
    ///
    /// # Safety
    /// The pages are writable. Memory holds this instruction, or the form before it in
    /// [`Self::steps_to`].
    pub unsafe fn write(&self) {
        let range = self.range();
        for address in (range.start & !(WORD - 1)..range.end).step_by(WORD) {
            // SAFETY: the word is aligned, so it lies in one of the instruction's pages.
            let word = unsafe { AtomicU64::from_ptr(address as *mut u64) };
            let with_own_bytes = |old: u64| {
                let mut bytes = old.to_le_bytes();
                for (place, byte) in range.clone().zip(self.bytes) {
                    if let Some(old) = bytes.get_mut(place.wrapping_sub(address)) {
                        *old = byte;
                    }
                }
                Some(u64::from_le_bytes(bytes))
            };
            let _ = word.fetch_update(SeqCst, SeqCst, with_own_bytes);
        }
    }
}

/// See [`CallSite::steps_to`].
pub enum Steps {
    One,
    /// The two forms in between.
    Three([CallSite; 2]),
    /// There is no way that is safe while another thread may be running it.
    None,
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn an_indirect_call_that_ends_like_a_direct_one_is_refused() {
        let direct = CallSite::before(0x1000, [0x89, 0xc7, CALL, 0x10, 0, 0, 0]);
        assert_eq!(direct.map(|site| site.target()), Some(Target::Code(0x1010)));
        // `call *0x10(%rax,%rbp,8)`, and `call *%rbx` after an instruction that holds 0xe8.
        assert_eq!(CallSite::before(0x1000, [0xff, 0x94, CALL, 0x10, 0, 0, 0]), None);
        assert_eq!(CallSite::before(0x1000, [0, 0, CALL, 0x10, 0, 0xff, 0xd3]), None);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn each_step_changes_one_aligned_word_and_is_a_whole_instruction(
            end in 8..24usize, is_direct: bool, old_distance in 0..0x7f7f_7f7fu32, new_distance: i32,
        ) {
            let mut memory = [0x9090_9090_9090_9090u64; 3];
            let base = memory.as_mut_ptr().expose_provenance();
            let opcode = if is_direct { [0x90, CALL] } else { CALL_THROUGH_POINTER };
            let [a, b, c, d] = (old_distance & 0x7f7f_7f7f).to_le_bytes();
            let old = CallSite::before(base + end, [0x90, opcode[0], opcode[1], a, b, c, d]).unwrap();
            let target = (base + end).wrapping_add_signed(new_distance as isize);
            let new = old.redirected(target, target);
            let between = match old.steps_to(&new) {
                Steps::One => vec![],
                Steps::Three(forms) => forms.to_vec(),
                Steps::None => panic!("a call can always be redirected"),
            };
            prop_assert!(between.iter().all(|form| form.bytes.starts_with(&JUMP_TO_ITSELF)));
            // SAFETY: the instruction lies in `memory`, which nothing else uses meanwhile.
            unsafe {
                let read = || (base as *const [u64; 3]).read_volatile();
                old.write();
                for form in between.into_iter().chain([new]) {
                    let before = read();
                    form.write();
                    prop_assert!(before.iter().zip(read()).filter(|(old, new)| **old != *new).count() <= 1);
                    prop_assert!(form.is_in_memory());
                }
            }
            prop_assert!(matches!(new.target(), Target::Code(to) | Target::Pointer(to) if to == target));
        }
    }
}
