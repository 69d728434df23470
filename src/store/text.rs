//! Bytes of bounded length, for the stack.

use core::ffi::CStr;
use core::fmt;
use core::mem::MaybeUninit;

use crate::os::{Errno, Result};

pub type Path = Text<{ libc::PATH_MAX as usize }>;

/// What does not fit is cut off, and [`Text::c_str`] then fails.
pub struct Text<const SIZE: usize> {
    bytes: [MaybeUninit<u8>; SIZE],
    length: usize,
    cut: bool,
}

impl<const SIZE: usize> Text<SIZE> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { bytes: [MaybeUninit::uninit(); SIZE], length: 0, cut: false }
    }

    #[inline(always)]
    pub fn from(bytes: &[u8]) -> Self {
        let mut text = Self::new();
        text.push(bytes);
        text
    }

    pub fn push(&mut self, bytes: &[u8]) -> &mut Self {
        let fitting = bytes.len().min(SIZE - 1 - self.length);
        self.bytes[self.length..][..fitting].write_copy_of_slice(&bytes[..fitting]);
        self.length += fitting;
        self.cut |= fitting < bytes.len();
        self
    }

    /// Adds the next part of a path.
    pub fn join(&mut self, part: &[u8]) -> &mut Self {
        if self.bytes().last().is_some_and(|last| *last != b'/') {
            self.push(b"/");
        }
        self.push(part)
    }

    pub fn truncate(&mut self, length: usize) {
        self.cut &= length >= self.length;
        self.length = self.length.min(length);
    }

    /// Replaces the text with what `write` puts at an address, given the room there.
    ///
    /// # Safety
    /// `write` returns how many bytes it wrote.
    pub unsafe fn fill(&mut self, write: impl FnOnce(*mut u8, usize) -> Result<usize>) -> Result {
        self.truncate(0);
        self.length = write(self.bytes.as_mut_ptr().cast(), SIZE - 1)?.min(SIZE - 1);
        Ok(())
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the first `length` bytes have been written.
        unsafe { self.bytes[..self.length].assume_init_ref() }
    }

    pub fn c_str(&mut self) -> Result<&CStr> {
        if self.cut {
            return Err(Errno(libc::ENAMETOOLONG));
        }
        self.bytes[self.length].write(0);
        // SAFETY: the text and its NUL have been written.
        Ok(unsafe { CStr::from_ptr(self.bytes.as_ptr().cast()) })
    }
}

impl<const SIZE: usize> fmt::Write for Text<SIZE> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}
