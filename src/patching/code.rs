//! Writing to code that other threads may be running.

use core::ops::Range;

use crate::arch::{PAGE, call_site::CallSite};
use crate::os::{Result, memory};

pub const CODE: i32 = libc::PROT_READ | libc::PROT_EXEC;

pub struct CodeWriter {
    /// The pages that are writable just now, for a child forked meanwhile.
    writable: Option<Range<usize>>,
}

impl CodeWriter {
    pub const fn new() -> Self {
        Self { writable: None }
    }

    /// The pages stay executable throughout. Taking the write access away interrupts the processors
    /// of the other threads, so they all see the change.
    ///
    /// # Safety
    /// The bytes are mapped as read-only code.
    pub unsafe fn write(&mut self, bytes: Range<usize>, write: impl FnOnce()) -> Result {
        let pages = bytes.start & !(PAGE - 1)..bytes.end.next_multiple_of(PAGE);
        self.writable = Some(pages.clone());
        // SAFETY: as the caller promised.
        let opened = unsafe { memory::protect(pages.start, pages.len(), CODE | libc::PROT_WRITE) };
        opened.map(|()| write()).and(self.seal())
    }

    /// # Safety
    /// As for [`Self::write`] and [`CallSite::rewrite`].
    pub unsafe fn rewrite(&mut self, site: &CallSite, new: &CallSite) -> Result {
        // SAFETY: as the caller promised.
        unsafe { self.write(site.range(), || site.rewrite(new)) }
    }

    pub fn seal(&mut self) -> Result {
        // SAFETY: the pages get back the access that they had.
        let sealed = self
            .writable
            .as_ref()
            .map_or(Ok(()), |pages| unsafe { memory::protect(pages.start, pages.len(), CODE) });
        self.writable = None;
        sealed
    }
}
