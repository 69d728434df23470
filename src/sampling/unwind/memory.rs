//! Reads words of the stack without ever faulting, whatever the registers held.

use crate::arch::PAGE;
use crate::os::memory;

#[derive(Default)]
pub struct Memory {
    /// The page that was last found readable, or 0.
    known: usize,
}

impl Memory {
    pub fn word(&mut self, address: usize) -> Option<usize> {
        let page = address & !(PAGE - 1);
        if !address.is_multiple_of(size_of::<usize>())
            || page == 0
            || page != self.known && !memory::is_readable(address)
        {
            return None;
        }
        self.known = page;
        // SAFETY: the word is aligned, and its page is readable.
        Some(unsafe { (address as *const usize).read_volatile() })
    }
}
