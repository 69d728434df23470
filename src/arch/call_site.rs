//! The instruction that calls the hook, and its rewrites.
//!
//! | Form     | As compiled     | Switched off            | Redirected    |
//! |----------|-----------------|-------------------------|---------------|
//! | Indirect | `ff 15` rel32   | `3b 15` rel32 (a `cmp`) | `67 e8` rel32 |
//! | Direct   | `e8` rel32      | `a9` imm32 (a `test`)   | `e8` rel32    |

use core::ops::Range;

use super::stubs::{self, Hook};
use crate::os::memory;

const CACHE_LINE: usize = 64;

#[derive(Clone, Copy)]
pub struct CallSite {
    end: usize,
    is_indirect: bool,
    operand: i32,
    hook: Hook,
}

/// # Safety
/// Nothing unmaps `within` meanwhile.
unsafe fn read<const N: usize>(address: usize, within: &Range<usize>) -> Option<[u8; N]> {
    let last = address.checked_add(N - 1)?;
    let is_there = within.contains(&address) && within.contains(&last);
    // SAFETY: both ends are readable. A module may have gaps, so its range alone does not say.
    (is_there && memory::is_readable(address) && memory::is_readable(last))
        .then(|| unsafe { (address as *const [u8; N]).read_volatile() })
}

fn relative(end: usize, operand: [u8; 4]) -> usize {
    end.wrapping_add_signed(i32::from_le_bytes(operand) as isize)
}

impl CallSite {
    /// The call that returns to `end`, if it is in a known form and goes to a hook. One that holds
    /// a breakpoint is in no known form.
    ///
    /// # Safety
    /// `code` and `module` are the ranges of a module that stays loaded.
    pub unsafe fn before(end: usize, code: &Range<usize>, module: &Range<usize>) -> Option<Self> {
        // SAFETY: as the caller promised, here and in the reads below.
        let through = |slot| Hook::at(usize::from_le_bytes(unsafe { read(slot, module) }?));
        let through_plt = |entry: usize| {
            // SAFETY: as above.
            let bytes: [u8; 16] = unsafe { read(entry, code) }?;
            let mut rest = bytes.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(&bytes);
            if let [0x41, 0xbb, _, _, _, _, after_move @ ..] | [0xf2, after_move @ ..] = rest {
                rest = after_move;
            }
            let operand = rest.strip_prefix(b"\xff\x25")?.first_chunk()?;
            through(relative(entry + bytes.len() - rest.len() + 6, *operand))
        };
        // SAFETY: as above.
        let [first, second, operand @ ..] = unsafe { read::<6>(end.checked_sub(6)?, code) }?;
        let target = relative(end, operand);
        let hook = match (first, second) {
            (0xff, 0x15) => through(target),
            (_, 0xe8) => Hook::at(target).or_else(|| through_plt(target)),
            _ => None,
        }?;
        Some(Self { end, is_indirect: second == 0x15, operand: i32::from_le_bytes(operand), hook })
    }

    pub fn bytes(&self) -> Range<usize> {
        self.end - if self.is_indirect { 6 } else { 5 }..self.end
    }

    pub fn hook(&self) -> Hook {
        self.hook
    }

    pub fn calls_stub(&self) -> bool {
        !self.is_indirect && stubs::contain(relative(self.end, self.operand.to_le_bytes()))
    }

    /// A processor fetches a cache line as a whole, so it sees all or none of one write there.
    pub fn is_atomic(&self) -> bool {
        self.bytes().start / CACHE_LINE == (self.end - 1) / CACHE_LINE
    }

    fn opcode(&self, on: bool) -> u8 {
        [[0xa9, 0xe8], [0x3b, 0xff]][usize::from(self.is_indirect)][usize::from(on)]
    }

    /// # Safety
    /// The site is mapped.
    pub unsafe fn is_off(&self) -> bool {
        // SAFETY: as the caller promised.
        unsafe {
            (self.bytes().start as *const u8).read_volatile() == self.opcode(false)
                && ((self.end - 4) as *const i32).read_unaligned() == self.operand
        }
    }

    /// # Safety
    /// The site is writable, and nothing else changes it.
    pub unsafe fn switch(&self, on: bool) {
        // SAFETY: as the caller promised. Either byte gives a whole, harmless instruction.
        unsafe { (self.bytes().start as *mut u8).write_volatile(self.opcode(on)) };
    }

    /// # Safety
    /// As for [`Self::switch`]. The stub is in reach. The site is atomic, or there is one thread.
    pub unsafe fn redirect(&self, stub: usize) {
        let [a, b, c, d] = (stub.wrapping_sub(self.end) as u32).to_le_bytes();
        let (call, site) = ([0x67, 0xe8, a, b, c, d], self.bytes());
        let word = if self.is_atomic() {
            site.start.min((site.start | (CACHE_LINE - 1)) - 7)
        } else {
            site.start
        };
        // SAFETY: the word covers the site and shares its pages. One `mov` writes it.
        unsafe {
            let mut bytes = (word as *const [u8; 8]).read_volatile();
            bytes[site.start - word..site.end - word]
                .copy_from_slice(&call[call.len() - site.len()..]);
            core::arch::asm!("mov [{}], {}", in(reg) word, in(reg) u64::from_le_bytes(bytes), options(nostack));
        }
    }
}
