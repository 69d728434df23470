//! Text and paths of bounded length, which live on the stack.

use core::ffi::CStr;
use core::fmt;

use arrayvec::ArrayVec;

use super::{Errno, Result};

pub type Path = Text<{ libc::PATH_MAX as usize }>;

/// Up to `SIZE - 1` bytes. What does not fit is cut off, and [`Text::c_str`] then fails.
pub struct Text<const SIZE: usize> {
    bytes: ArrayVec<u8, SIZE>,
    was_cut: bool,
}

impl<const SIZE: usize> Text<SIZE> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { bytes: ArrayVec::new(), was_cut: false }
    }

    #[inline(always)]
    pub fn from(bytes: &[u8]) -> Self {
        let mut text = Self::new();
        text.push(bytes);
        text
    }

    pub fn push(&mut self, bytes: &[u8]) -> &mut Self {
        let fitting = bytes.len().min(self.bytes.remaining_capacity() - 1);
        let _ = self.bytes.try_extend_from_slice(&bytes[..fitting]);
        self.was_cut |= fitting < bytes.len();
        self
    }

    /// Adds the next part of a path, with a slash before it if need be.
    pub fn join(&mut self, part: &[u8]) -> &mut Self {
        if self.bytes.last().is_some_and(|last| *last != b'/') {
            self.push(b"/");
        }
        self.push(part)
    }

    pub fn truncate(&mut self, length: usize) {
        self.was_cut &= length >= self.bytes.len();
        self.bytes.truncate(length);
    }

    /// Replaces the text with what `write` puts at an address, given the room there.
    ///
    /// # Safety
    /// `write` returns how many bytes it wrote.
    pub unsafe fn fill(&mut self, write: impl FnOnce(*mut u8, usize) -> Result<usize>) -> Result {
        self.truncate(0);
        let length = write(self.bytes.as_mut_ptr(), SIZE - 1)?.min(SIZE - 1);
        // SAFETY: that many bytes have been written, as the caller promised.
        unsafe { self.bytes.set_len(length) };
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn c_str(&mut self) -> Result<&CStr> {
        if self.was_cut {
            return Err(Errno(libc::ENAMETOOLONG));
        }
        let start = self.bytes.as_mut_ptr();
        // SAFETY: the last byte of the array is always free for the closing NUL.
        unsafe {
            start.add(self.bytes.len()).write(0);
            Ok(CStr::from_ptr(start.cast()))
        }
    }
}

impl<const SIZE: usize> fmt::Write for Text<SIZE> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}
