//! A mutex that cannot deadlock with a signal handler on its own thread.
//!
//! It is taken only inside the guard, where signals are blocked. So a holder always finishes, and a
//! waiter waits only for another thread. A waiter polls, with short sleeps in between.

use core::cell::UnsafeCell;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::{AtomicBool, Ordering::*};

use super::Guard;
use crate::os::{clock, fork::NewChild};

#[derive(Default)]
pub struct Lock<T> {
    held: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: `held` gives one thread at a time the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self { held: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    pub fn try_take(&self, _: &Guard) -> Option<Held<'_, T>> {
        (!self.held.swap(true, Acquire)).then(|| Held(self))
    }

    pub fn take(&self, guard: &Guard) -> Held<'_, T> {
        loop {
            match self.try_take(guard) {
                Some(held) => return held,
                None => clock::sleep(20_000),
            }
        }
    }

    /// Takes the lock in a forked child, where its holder does not exist. If there was a holder,
    /// which the second value tells, the contents may be half changed.
    pub fn take_over(&self, _: &NewChild) -> (Held<'_, T>, bool) {
        (Held(self), self.held.swap(true, Acquire))
    }
}

pub struct Held<'a, T>(&'a Lock<T>);

impl<T> Deref for Held<'_, T> {
    type Target = T;
    fn deref(&self) -> &T {
        // SAFETY: this thread holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Held<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this thread holds the lock.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Held<'_, T> {
    fn drop(&mut self) {
        self.0.held.store(false, Release);
    }
}
