//! Access to a module's memory, for no longer than the module is known to stay loaded.

use core::marker::PhantomData;
use core::ops::{Deref, Range};

use super::Module;
use crate::guard::Guard;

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
}

impl Deref for Loaded<'_> {
    type Target = Module;
    fn deref(&self) -> &Module {
        self.record
    }
}
