//! A hash map from two words to one, where 0 stands for absent.

use crate::arch;
use crate::os::{Result, memory::Pages};

/// Any pair but all ones.
pub type Key = [u64; 2];

/// The key is inverted, so that zeroed memory is empty.
#[derive(Clone, Copy)]
struct Slot {
    inverted: Key,
    value: u64,
}

pub struct Map {
    pages: Pages,
    capacity: usize,
    keys: usize,
}

impl Map {
    pub const fn new() -> Self {
        Self { pages: Pages::NONE, capacity: 0, keys: 0 }
    }

    /// At least the number of entries.
    pub fn keys(&self) -> usize {
        self.keys
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, u64)> {
        // SAFETY: the pages hold `capacity` slots, and zeros are a valid one.
        let slots: &[Slot] =
            unsafe { core::slice::from_raw_parts(self.pages.start().cast(), self.capacity) };
        slots
            .iter()
            .filter(|slot| slot.value != 0)
            .map(|slot| (slot.inverted.map(|word| !word), slot.value))
    }

    /// Wraps, so adding the negative of a value subtracts it.
    pub fn add(&mut self, key: Key, amount: u64) -> Result {
        self.value(key).map(|value| *value = value.wrapping_add(amount))
    }

    /// As `add` for each. A large map is mostly cache misses, so several are started at once.
    pub fn add_all(&mut self, mut items: impl Iterator<Item = (Key, u64)>) -> Result {
        loop {
            let (mut batch, mut length) = ([([0; 2], 0); 16], 0);
            for (place, item) in batch.iter_mut().zip(&mut items) {
                let index = hash(item.0, self.capacity) & self.capacity.wrapping_sub(1);
                arch::prefetch(self.pages.start().cast::<Slot>().wrapping_add(index));
                (*place, length) = (item, length + 1);
            }
            batch[..length].iter().try_for_each(|(key, amount)| self.add(*key, *amount))?;
            if length < batch.len() {
                return Ok(());
            }
        }
    }

    pub fn value(&mut self, key: Key) -> Result<&mut u64> {
        self.reserve(1)?;
        let inverted = key.map(|word| !word);
        // SAFETY: as in `iter`, and the borrow is unique.
        let slots: &mut [Slot] =
            unsafe { core::slice::from_raw_parts_mut(self.pages.start().cast(), self.capacity) };
        let mut index = hash(key, self.capacity) & (self.capacity - 1);
        while slots[index].inverted != inverted && slots[index].inverted != [0, 0] {
            index = (index + 1) & (self.capacity - 1);
        }
        self.keys += usize::from(slots[index].inverted == [0, 0]);
        slots[index].inverted = inverted;
        Ok(&mut slots[index].value)
    }

    /// After this, `more` new keys cannot fail.
    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result {
        let needed = (self.keys + more) * 3 / 2 + 1;
        if needed > self.capacity { self.grow(needed) } else { Ok(()) }
    }

    #[cold]
    fn grow(&mut self, needed: usize) -> Result {
        let capacity = needed.next_power_of_two().max(128);
        let mut larger = Self {
            pages: Pages::new(capacity * size_of::<Slot>())?.populated(),
            capacity,
            keys: 0,
        };
        larger.add_all(self.iter())?;
        *self = larger;
        Ok(())
    }
}

/// Differs with the capacity, or copying a large map into a small one would pile its keys up.
fn hash(key: Key, capacity: usize) -> usize {
    let mix = |word: u64| {
        let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as u64 ^ product as u64
    };
    mix(mix(key[0] ^ capacity as u64) ^ key[1]) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};
    use std::collections::BTreeMap;

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn sums_like_an_ordered_map(changes in vec(((0..40u64, 0..40u64), -2..3i64), 0..3000)) {
            let (mut map, mut expected) = (Map::new(), BTreeMap::new());
            for ((first, second), amount) in changes {
                map.add([first << 48, second], amount as u64).unwrap();
                *expected.entry([first << 48, second]).or_insert(0) += amount;
            }
            expected.retain(|_, sum| *sum != 0);
            let found: Vec<_> = map.iter().map(|(key, sum)| (key, sum as i64)).collect();
            prop_assert_eq!(found.len(), expected.len());
            prop_assert_eq!(BTreeMap::from_iter(found), expected);
        }
    }
}
