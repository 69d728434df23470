//! Where a module is at present, and access to its memory for no longer than it is known to stay.

use core::marker::PhantomData;
use core::ops::{Deref, Range};
use core::sync::atomic::{AtomicU64, Ordering::*};

use super::{Frame, Module};
use crate::arch::{ADDRESS_BITS, PAGE};
use crate::guard::Guard;
use crate::os::elf::Image;

/// A place has the number of a module's first page in so many bits, and its load's number above.
const PAGE_NUMBER_BITS: u32 = ADDRESS_BITS - PAGE.ilog2();
/// The place of a library that has been unloaded.
const NOWHERE: u64 = 0;

/// Where a module is now. It is one word, so that a signal handler may read or set it.
pub(super) struct Place(AtomicU64);

/// One stay of a module in memory, from its loading to its unloading.
#[derive(Clone, Copy)]
pub struct Load {
    pub module: &'static Module,
    place: u64,
}

/// A module that stays loaded until the thread leaves the guard, which is the lifetime `'g`.
#[derive(Clone, Copy)]
pub struct Loaded<'g> {
    pub load: Load,
    guard: PhantomData<&'g ()>,
}

fn new_place(start: usize) -> u64 {
    static LOADS: AtomicU64 = AtomicU64::new(1);
    LOADS.fetch_add(1, Relaxed) << PAGE_NUMBER_BITS | (start / PAGE) as u64
}

impl Place {
    pub fn new(start: usize) -> Self {
        Self(AtomicU64::new(new_place(start)))
    }
}

impl Module {
    /// `None` if it has been unloaded.
    pub fn current_load(&'static self) -> Option<Load> {
        let place = self.place.0.load(SeqCst);
        (place != NOWHERE).then_some(Load { module: self, place })
    }

    /// Notes that an unloaded library has come back, unless another thread has just done so.
    pub(super) fn note_return(&self, start: usize) {
        let _ = self.place.0.compare_exchange(NOWHERE, new_place(start), SeqCst, SeqCst);
    }
}

impl Load {
    pub fn is_gone(self) -> bool {
        self.module.place.0.load(SeqCst) != self.place
    }

    pub(super) fn note_gone(self) {
        let _ = self.module.place.0.compare_exchange(self.place, NOWHERE, SeqCst, SeqCst);
    }

    /// Tells this load from the others of all modules.
    pub fn number(self) -> u32 {
        (self.place >> PAGE_NUMBER_BITS) as u32
    }

    /// How far the module has moved since its first load.
    fn shift(self) -> usize {
        let start = (self.place & ((1 << PAGE_NUMBER_BITS) - 1)) as usize * PAGE;
        start.wrapping_sub(self.module.span.start & !(PAGE - 1))
    }

    /// The present address of what was at `first_address` in the first load.
    pub fn address(self, first_address: usize) -> usize {
        first_address.wrapping_add(self.shift())
    }

    /// The frame for a present address.
    pub fn frame(self, address: usize) -> Frame {
        Frame::new(self.module.id, address.wrapping_sub(self.shift()))
    }

    fn range(self, first_range: &Range<usize>) -> Range<usize> {
        self.address(first_range.start)..self.address(first_range.end)
    }

    pub fn span(self) -> Range<usize> {
        self.range(&self.module.span)
    }

    pub fn code(self) -> Range<usize> {
        self.range(&self.module.code)
    }
}

impl PartialEq for Load {
    fn eq(&self, other: &Self) -> bool {
        self.place == other.place
    }
}

impl<'g> Loaded<'g> {
    /// # Safety
    /// The module stays loaded until the thread leaves the guard.
    pub(super) unsafe fn new(_: &'g Guard, load: Load) -> Self {
        Self { load, guard: PhantomData }
    }

    pub fn image(self) -> Option<Image<'g>> {
        match self.module.is_executable() {
            true => Image::of_executable(),
            // SAFETY: this is the module's first page, and it stays loaded for `'g`.
            false => unsafe { Image::at(self.span().start) },
        }
    }

    /// `.eh_frame_hdr`, and the whole segment that holds it and `.eh_frame`.
    pub fn unwind_tables(self) -> Option<(&'g [u8], &'g [u8])> {
        let bytes = |range: &Range<usize>| {
            let range = self.range(range);
            // SAFETY: both ranges are inside a readable segment of the module. Or else the index is
            // ours, and the module has not moved.
            unsafe { core::slice::from_raw_parts(range.start as *const u8, range.len()) }
        };
        self.module.unwind_tables.as_ref().map(|(index, segment)| (bytes(index), bytes(segment)))
    }
}

impl Deref for Loaded<'_> {
    type Target = Load;
    fn deref(&self) -> &Load {
        &self.load
    }
}
