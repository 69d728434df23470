//! Gives equal values the same small number.

use std::hash::Hash;

use foldhash::HashMap;

pub struct Interner<T> {
    numbers: HashMap<T, usize>,
}

impl<T: Hash + Eq> Interner<T> {
    /// Numbers count up from 0 in the order of first appearance.
    pub fn add(&mut self, value: T) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(value).or_insert(next)
    }

    /// The values, in the order of their numbers.
    pub fn into_values(self) -> Vec<T> {
        let mut slots: Vec<Option<T>> = self.numbers.iter().map(|_| None).collect();
        for (value, number) in self.numbers {
            slots[number] = Some(value);
        }
        slots.into_iter().flatten().collect()
    }
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { numbers: HashMap::default() }
    }
}
