//! Access to a module's memory, for no longer than the module is known to stay loaded.

use core::marker::PhantomData;
use core::ops::{Deref, Range};

use super::Module;
use crate::arch::call_site::Memory;
use crate::guard::Guard;
use crate::os::memory;

/// A module that stays loaded until the thread leaves the guard, which is the lifetime `'g`.
#[derive(Clone, Copy)]
pub struct Loaded<'g> {
    record: &'static Module,
    guard: PhantomData<&'g ()>,
}

impl<'g> Loaded<'g> {
    /// # Safety
    /// The module stays loaded until the thread leaves the guard.
    pub(super) unsafe fn new(_: &'g Guard, record: &'static Module) -> Self {
        Self { record, guard: PhantomData }
    }

    /// `.eh_frame_hdr`, and the whole segment that holds it and `.eh_frame`.
    pub fn unwind_tables(self) -> Option<(&'g [u8], &'g [u8])> {
        let bytes = |range: &Range<usize>| {
            // SAFETY: both ranges are inside a readable segment of the module, or the index is ours.
            unsafe { core::slice::from_raw_parts(range.start as *const u8, range.len()) }
        };
        self.record.unwind_tables.as_ref().map(|(index, segment)| (bytes(index), bytes(segment)))
    }

    pub fn code_window(self) -> Window<'g> {
        Window { range: self.code.clone(), guard: self.guard }
    }

    pub fn whole_window(self) -> Window<'g> {
        Window { range: self.span.clone(), guard: self.guard }
    }
}

impl Deref for Loaded<'_> {
    type Target = Module;
    fn deref(&self) -> &Module {
        self.record
    }
}

/// A range of a loaded module's addresses.
pub struct Window<'g> {
    range: Range<usize>,
    guard: PhantomData<&'g ()>,
}

impl<'g> Window<'g> {
    /// # Safety
    /// Nothing unmaps the range until the thread leaves the guard.
    pub unsafe fn new(_: &'g Guard, range: Range<usize>) -> Self {
        Self { range, guard: PhantomData }
    }
}

impl Memory for Window<'_> {
    fn read<const N: usize>(&self, address: usize) -> Option<[u8; N]> {
        let ends = [address, address.checked_add(N - 1)?];
        // A module may have gaps, so its range alone does not say.
        let is_there = |end: &usize| self.range.contains(end) && memory::is_readable(*end);
        // SAFETY: both ends are readable, and stay so while the module is loaded.
        ends.iter().all(is_there).then(|| unsafe { (address as *const [u8; N]).read_volatile() })
    }
}
