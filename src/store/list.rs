//! A lock-free list that only grows.

use core::sync::atomic::{AtomicPtr, Ordering::*};

use super::keep;
use crate::os::Result;

struct Link<T: 'static> {
    value: T,
    older: Option<&'static Link<T>>,
}

pub struct List<T: 'static> {
    newest: AtomicPtr<Link<T>>,
}

impl<T: Sync> List<T> {
    pub const fn new() -> Self {
        Self { newest: AtomicPtr::new(core::ptr::null_mut()) }
    }

    /// Newest first.
    pub fn iter(&self) -> impl Iterator<Item = &'static T> + use<T> {
        // SAFETY: links are complete before they are published, and are never freed.
        Self::from(unsafe { self.newest.load(Acquire).as_ref() })
    }

    fn from(first: Option<&'static Link<T>>) -> impl Iterator<Item = &'static T> + use<T> {
        core::iter::successors(first, |link| link.older).map(|link| &link.value)
    }

    pub fn push(&self, value: T) -> Result<&'static T> {
        self.push_unless(value, |_, _| None)
    }

    /// Adds `value`, unless `prefer` returns an existing item to use in its place. `prefer` gets
    /// the value, which it may change, and the items so far. It is called again if another thread
    /// adds an item meanwhile, so it always sees exactly the items that precede the value.
    pub fn push_unless(
        &self,
        value: T,
        prefer: impl Fn(&mut T, &mut dyn Iterator<Item = &'static T>) -> Option<&'static T>,
    ) -> Result<&'static T> {
        let link = keep(Link { value, older: None })?;
        loop {
            let newest = self.newest.load(Acquire);
            // SAFETY: as in `iter`.
            link.older = unsafe { newest.as_ref() };
            if let Some(other) = prefer(&mut link.value, &mut Self::from(link.older)) {
                return Ok(other);
            }
            if self.newest.compare_exchange(newest, link, Release, Relaxed).is_ok() {
                return Ok(&link.value);
            }
        }
    }
}
