//! Gives equal values the same small number.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

pub struct Interner<T>(IndexSet<T, RandomState>);

impl<T: Hash + Eq> Interner<T> {
    /// Numbers count up from 0 in the order of first appearance.
    pub fn add(&mut self, value: T) -> usize {
        self.0.insert_full(value).0
    }

    /// The values, in the order of their numbers.
    pub fn into_values(self) -> Vec<T> {
        self.0.into_iter().collect()
    }
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}
