//! Per-thread storage that other threads can read too, such as a thread's counters.
//!
//! Values are looked up by the thread's record, a [`Thread`]. Nothing here takes a lock, so it may
//! be used in a signal handler.

use core::marker::PhantomData;

use once_cell::race::OnceRef;

use super::Thread;
use crate::os::{Result, memory::Pages};
use crate::store::keep;

/// How many records the first chunk has room for.
const FIRST_CHUNK: usize = 512;

/// One `T` for each thread record, made on first use. Values are never freed or reset: when an
/// ended thread's record passes to a new thread, so does its value.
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

    /// Every value that has been made, including those of ended threads.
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
