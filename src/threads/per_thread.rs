//! A value for each thread record, kept by the part of the runtime that needs it.

use core::marker::PhantomData;

use once_cell::race::OnceRef;

use super::Thread;
use crate::os::{Result, memory::Pages};
use crate::store::keep;

const FIRST_CHUNK: usize = 512;

/// Values are never freed. When a record passes to a new thread, so does its value.
pub struct PerThread<T: 'static> {
    /// Arrays of references, by the record's index. Each is twice as long as the one before.
    chunks: [OnceRef<'static, Pages>; 16],
    values: PhantomData<T>,
}

impl<T: Default + Sync> PerThread<T> {
    pub const fn new() -> Self {
        Self { chunks: [const { OnceRef::new() }; _], values: PhantomData }
    }

    pub fn get(&self, thread: &Thread) -> Option<&'static T> {
        let (chunk, place) = position(thread);
        Self::slot(self.chunks.get(chunk)?.get()?, place).get()
    }

    pub fn get_or_create(&self, thread: &Thread) -> Result<&'static T> {
        let (chunk, place) = position(thread);
        let map = || keep(Pages::new((FIRST_CHUNK << chunk) * size_of::<&T>())?).map(|it| &*it);
        let pages = self.chunks[chunk].get_or_try_init(map)?;
        Self::slot(pages, place).get_or_try_init(|| keep(T::default()).map(|it| &*it))
    }

    /// Those of ended threads too.
    pub fn all(&self) -> impl Iterator<Item = &'static T> {
        super::all().filter_map(|thread| self.get(thread))
    }

    fn slot(chunk: &'static Pages, place: usize) -> &'static OnceRef<'static, T> {
        // SAFETY: the chunk has room for this place, and zeros are an empty `OnceRef`.
        unsafe { &*chunk.start().cast::<OnceRef<T>>().add(place) }
    }
}

/// The chunk that holds a record's value, and its place there.
fn position(thread: &Thread) -> (usize, usize) {
    let chunk = (thread.index / FIRST_CHUNK + 1).ilog2() as usize;
    (chunk, thread.index + FIRST_CHUNK - (FIRST_CHUNK << chunk))
}
