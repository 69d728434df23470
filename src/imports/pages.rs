//! Writes to a module's memory, whatever its protection, and then puts that protection back.

use crate::arch::PAGE;
use crate::os::elf::Image;
use crate::os::{Errno, Result, code, memory};
use crate::store::Buffer;

pub struct ModuleWriter<'a> {
    module: &'a Image<'a>,
    /// The pages that were made writable, each with its earlier access.
    opened: Buffer<(usize, i32)>,
    /// The page that was written last, which is still writable.
    latest: usize,
}

impl<'a> ModuleWriter<'a> {
    pub fn new(module: &'a Image<'a>) -> Self {
        Self { module, opened: Buffer::new(), latest: 0 }
    }

    /// An aligned word is written in one step.
    ///
    /// # Safety
    /// The address is in the module, and the value is right for whatever reads it there.
    pub unsafe fn write<T: Copy>(&mut self, address: usize, value: T) -> Result {
        self.open(address / PAGE * PAGE)?;
        self.open((address + size_of::<T>() - 1) / PAGE * PAGE)?;
        // SAFETY: both ends are writable, and the caller answers for the rest.
        unsafe { (address as *mut T).write_unaligned(value) };
        Ok(())
    }

    fn open(&mut self, page: usize) -> Result {
        if page != self.latest && !code::is_writable(page) {
            // A page of a writable segment is read-only because of RELRO.
            let runs =
                self.module.readable_code().any(|code| code.start < page + PAGE && page < code.end);
            let access = libc::PROT_READ | if runs { libc::PROT_EXEC } else { 0 };
            self.opened.push((page, access)).or(Err(Errno::NO_MEMORY))?;
            // SAFETY: this only adds an access.
            unsafe { memory::protect(page, PAGE, access | libc::PROT_WRITE) }?;
        }
        self.latest = page;
        Ok(())
    }
}

impl Drop for ModuleWriter<'_> {
    fn drop(&mut self) {
        for (page, access) in self.opened.iter() {
            // SAFETY: the page gets back the access that it had.
            let _ = unsafe { memory::protect(*page, PAGE, *access) };
        }
    }
}
