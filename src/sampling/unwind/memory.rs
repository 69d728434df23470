//! Reads the stack and code without ever faulting, whatever the registers held.

use crate::arch::PAGE;
use crate::arch::epilogue::{self, Code};
use crate::os::memory;

/// Valid for one sample.
#[derive(Default)]
pub struct Memory {
    /// A direct-mapped cache of the page numbers that the kernel has said are readable. 0 is empty.
    known: [usize; 8],
}

impl Memory {
    #[inline]
    fn is_readable(&mut self, address: usize) -> bool {
        let page = address / PAGE;
        let known = &mut self.known[page % 8];
        if *known != page && memory::is_readable(address) {
            *known = page;
        }
        page != 0 && *known == page
    }

    #[inline]
    pub fn word(&mut self, address: usize) -> Option<usize> {
        let is_there = address.is_multiple_of(size_of::<usize>()) && self.is_readable(address);
        // SAFETY: the word is aligned, and its page is readable.
        is_there.then(|| unsafe { (address as *const usize).read_volatile() })
    }
}

impl epilogue::Memory for Memory {
    fn word(&mut self, address: usize) -> Option<usize> {
        self.word(address)
    }

    /// The bytes at `address`. Any that lie in a following unreadable page are zeros.
    fn code(&mut self, address: usize) -> Option<Code> {
        let last =
            address.checked_add(size_of::<Code>() - 1).filter(|_| self.is_readable(address))?;
        if self.is_readable(last) {
            // SAFETY: the pages of both ends are readable.
            return Some(unsafe { (address as *const Code).read_unaligned() });
        }
        let mut code = Code::default();
        for (byte, at) in code.iter_mut().zip(address..last & !(PAGE - 1)) {
            // SAFETY: it is in the first page, which is readable.
            *byte = unsafe { (at as *const u8).read_volatile() };
        }
        Some(code)
    }
}
