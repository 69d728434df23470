//! A growable array like `Vec`, in memory from `mmap`. Growing it can fail.

use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use crate::os::Result;
use crate::os::memory::{Pages, SMALL_BLOCK};

pub struct Buffer<T: Copy> {
    pages: Pages,
    length: usize,
    items: PhantomData<T>,
}

impl<T: Copy> Buffer<T> {
    /// Each growth costs a copy and three system calls, so the first steps are left out.
    const LEAST_MAPPED: usize = 64 << 10;

    pub const fn new() -> Self {
        Self { pages: Pages::NONE, length: 0, items: PhantomData }
    }

    /// An empty array that needs no more memory until it outgrows these pages.
    pub fn in_pages(pages: Pages) -> Self {
        Self { pages, length: 0, items: PhantomData }
    }

    #[inline]
    pub fn push(&mut self, item: T) -> Result {
        self.extend(&[item])
    }

    #[inline]
    pub fn extend(&mut self, items: &[T]) -> Result {
        let end = self.reserve(items.len())?;
        // SAFETY: `reserve` made room at `end`, and `items` is borrowed from elsewhere.
        unsafe { end.copy_from_nonoverlapping(items.as_ptr(), items.len()) };
        self.length += items.len();
        Ok(())
    }

    /// Appends `count` copies of `item`, and returns them.
    pub fn extend_with(&mut self, count: usize, item: T) -> Result<&mut [T]> {
        let end = self.reserve(count)?;
        // SAFETY: `reserve` made room at `end`.
        (0..count).for_each(|index| unsafe { end.add(index).write(item) });
        let start = self.length;
        self.length += count;
        Ok(&mut self[start..])
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    /// Drops the other items, and keeps the order.
    pub fn retain(&mut self, mut is_kept: impl FnMut(&T) -> bool) {
        let mut kept = 0;
        for index in 0..self.length {
            if is_kept(&self[index]) {
                // Not storing what is already there spares a forked child a copy of the page.
                if kept != index {
                    self[kept] = self[index];
                }
                kept += 1;
            }
        }
        self.length = kept;
    }

    /// After this, adding `count` items cannot fail. It takes little more memory than that needs.
    pub fn make_room(&mut self, count: usize) -> Result {
        let needed = (self.length + count) * size_of::<T>();
        if needed > self.pages.len() { self.grow(needed, 0) } else { Ok(()) }
    }

    #[inline]
    fn reserve(&mut self, count: usize) -> Result<*mut T> {
        let needed = (self.length + count) * size_of::<T>();
        if needed > self.pages.len() {
            self.grow(needed, Self::LEAST_MAPPED)?;
        }
        Ok(self.pages.start().cast::<T>().wrapping_add(self.length))
    }

    #[cold]
    fn grow(&mut self, needed: usize, least_mapped: usize) -> Result {
        let larger = match (needed <= SMALL_BLOCK).then(Pages::small).flatten() {
            Some(block) => block,
            None => Pages::new(needed.max(least_mapped).max(2 * self.pages.len()))?,
        };
        // SAFETY: the new pages are separate, and larger than what is in use.
        unsafe { larger.start().cast::<T>().copy_from_nonoverlapping(self.as_ptr(), self.length) };
        // In this order, a child that is forked meanwhile never sees pages that are gone.
        drop(core::mem::replace(&mut self.pages, larger));
        Ok(())
    }
}

impl<T: Copy> Deref for Buffer<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        // SAFETY: the pages are aligned, and their first `length` items have been written.
        unsafe { core::slice::from_raw_parts(self.pages.start().cast(), self.length) }
    }
}

impl<T: Copy> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the borrow is unique.
        unsafe { core::slice::from_raw_parts_mut(self.pages.start().cast(), self.length) }
    }
}
