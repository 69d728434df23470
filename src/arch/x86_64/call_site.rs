//! The instruction that calls the hook, and its rewrites.
//!
//! | As compiled   | Sent to a stub | Switched off                    |
//! |---------------|----------------|---------------------------------|
//! | `ff 15` rel32 | `3e e9` rel32  | `3b 15` (a `cmp`), or `3e a9`   |
//! | `e8` rel32    | `e9` rel32     | `a9` imm32 (a `test`)           |

use core::ops::Range;

use super::hook::Hook;

const CACHE_LINE: usize = 64;
const INDIRECT_CALL: [u8; 2] = [0xff, 0x15];
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const COMPARE: u8 = 0x3b;
const TEST: u8 = 0xa9;
const IDLE_PREFIX: u8 = 0x3e;
/// A nested function's `pop %r10`. Its caller is not where a stub would look.
const NESTED: [u8; 2] = [0x41, 0x5a];

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CallSite {
    end: usize,
    /// The first is the site's own only in an indirect call, or a jump that has replaced one.
    bytes: [u8; 6],
}

/// A part of a loaded module, which may have unmapped gaps.
pub trait Memory {
    /// `None` unless all the bytes are inside it and readable.
    fn read<const N: usize>(&self, address: usize) -> Option<[u8; N]>;
}

fn relative(end: usize, operand: [u8; 4]) -> usize {
    end.wrapping_add_signed(i32::from_le_bytes(operand) as isize)
}

impl CallSite {
    /// Whatever is just before `end`.
    pub fn before(end: usize, code: &impl Memory) -> Option<Self> {
        Some(Self { end, bytes: code.read(end.checked_sub(6)?)? })
    }

    fn is_indirect(&self) -> bool {
        self.bytes.starts_with(&INDIRECT_CALL)
    }

    fn target(&self) -> usize {
        let [_, _, operand @ ..] = self.bytes;
        relative(self.end, operand)
    }

    pub fn jump_target(&self) -> Option<usize> {
        (self.bytes[1] == JUMP).then(|| self.target())
    }

    /// The hook that this calls, if it is in a known form. With a breakpoint in it, it is not.
    pub fn hook(&self, module: &impl Memory) -> Option<Hook> {
        let through = |slot| Hook::at(usize::from_le_bytes(module.read(slot)?));
        let through_plt = || {
            let entry: [u8; 16] = module.read(self.target())?;
            let mut rest = entry.strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(&entry);
            // mold's `mov $n, %r11d`, or a `bnd` prefix.
            if let [0x41, 0xbb, _, _, _, _, jump @ ..] | [0xf2, jump @ ..] = rest {
                rest = jump;
            }
            let operand = rest.strip_prefix(b"\xff\x25")?.first_chunk()?;
            through(relative(self.target() + entry.len() - rest.len() + 6, *operand))
        };
        match self.bytes {
            _ if self.is_indirect() => through(self.target()),
            [_, CALL, ..] => Hook::at(self.target()).or_else(through_plt),
            _ => None,
        }
    }

    pub fn is_in_nested_function(&self, code: &impl Memory) -> bool {
        code.read(self.end) == Some(NESTED)
    }

    pub fn range(&self) -> Range<usize> {
        self.end - self.bytes.len()..self.end
    }

    /// Of a call to the hook, or a jump to a stub.
    pub fn switched_off(mut self) -> Self {
        match self.is_indirect() {
            true => self.bytes[0] = COMPARE,
            false => self.bytes[1] = TEST,
        }
        self
    }

    /// Ignores a first byte that belongs to the instruction before, which may get a breakpoint.
    pub fn is_like(&self, other: &Self) -> bool {
        let own = usize::from(other.bytes[1] != INDIRECT_CALL[1]);
        self.bytes[own..] == other.bytes[own..]
    }

    /// The stub is within 2 GiB.
    pub fn jumping_to(self, stub: usize) -> Self {
        let [a, b, c, d] = (stub.wrapping_sub(self.end) as u32).to_le_bytes();
        let first = if self.is_indirect() { IDLE_PREFIX } else { self.bytes[0] };
        Self { end: self.end, bytes: [first, JUMP, a, b, c, d] }
    }

    /// The addresses of the first and last bytes that differ.
    fn change_to(&self, new: &Self) -> Option<(usize, usize)> {
        let mut changed = self
            .range()
            .zip(0..)
            .filter(|(_, at)| self.bytes[*at] != new.bytes[*at])
            .map(|(address, _)| address);
        let first = changed.next()?;
        Some((first, changed.last().unwrap_or(first)))
    }

    /// A processor fetches a cache line as a whole, so it sees all or none of one write there.
    pub fn changes_atomically_to(&self, new: &Self) -> bool {
        self.change_to(new).is_none_or(|(first, last)| first / CACHE_LINE == last / CACHE_LINE)
    }

    /// # Safety
    /// The site is writable, and nothing else is changing it. The change is atomic, or no other
    /// thread exists.
    pub unsafe fn rewrite(&self, new: &Self) {
        let Some((first, last)) = self.change_to(new) else { return };
        let word = first.min((last | (CACHE_LINE - 1)) - 7);
        // SAFETY: the word covers the change and shares its pages. One `mov` writes it.
        unsafe {
            let mut bytes = (word as *const [u8; 8]).read_volatile();
            for address in first..=last {
                bytes[address - word] = new.bytes[address - self.range().start];
            }
            core::arch::asm!("mov [{}], {}", in(reg) word, in(reg) u64::from_le_bytes(bytes), options(nostack));
        }
    }
}
