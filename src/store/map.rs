//! A hash map from a pair of `u64` to a `u64`, with linear probing. A value of 0 stands for absent.

use super::mix;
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

    fn iter(&self) -> impl Iterator<Item = (Key, u64)> {
        // SAFETY: the pages hold `capacity` slots, and zeros are a valid one.
        let slots: &[Slot] =
            unsafe { core::slice::from_raw_parts(self.pages.start().cast(), self.capacity) };
        slots
            .iter()
            .filter(|slot| slot.value != 0)
            .map(|slot| (slot.inverted.map(|word| !word), slot.value))
    }

    /// The value for a key, which is added with the value 0 if it is new.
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
    fn reserve(&mut self, more: usize) -> Result {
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
        for (key, value) in self.iter() {
            *larger.value(key)? = value;
        }
        *self = larger;
        Ok(())
    }
}

/// Differs with the capacity, or copying a large map into a small one would pile its keys up.
fn hash(key: Key, capacity: usize) -> usize {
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
                let value = map.value([first << 48, second]).unwrap();
                *value = value.wrapping_add_signed(amount);
                *expected.entry([first << 48, second]).or_insert(0) += amount;
            }
            expected.retain(|_, sum| *sum != 0);
            let found: Vec<_> = map.iter().map(|(key, sum)| (key, sum as i64)).collect();
            prop_assert_eq!(found.len(), expected.len());
            prop_assert_eq!(BTreeMap::from_iter(found), expected);
        }
    }
}
