//! Byte strings, each stored once, and numbered from 0 in the order of their arrival.

use super::Buffer;
use crate::os::{Errno, Result};

pub struct Interner {
    bytes: Buffer<u8>,
    /// Where each string ends in `bytes`.
    ends: Buffer<u32>,
    /// A hash table with linear probing. A slot holds a string's number plus 1, or 0.
    slots: Buffer<u32>,
}

impl Interner {
    pub const fn new() -> Self {
        Self { bytes: Buffer::new(), ends: Buffer::new(), slots: Buffer::new() }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, number: usize) -> &[u8] {
        let start = number.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start as usize..self.ends[number] as usize]
    }

    /// Returns the string's number, which is the old [`Self::len`] if it is new.
    pub fn add(&mut self, string: &[u8]) -> Result<usize> {
        self.make_room(self.len() + 1)?;
        let slot = self.slot_of(string);
        if self.slots[slot] == 0 {
            self.bytes.extend(string)?;
            self.ends.push(self.bytes.len().try_into().or(Err(Errno::NO_MEMORY))?)?;
            self.slots[slot] = self.len() as u32;
        }
        Ok(self.slots[slot] as usize - 1)
    }

    /// Makes the hash table large enough for so many strings in all.
    #[inline]
    pub fn make_room(&mut self, strings: usize) -> Result {
        if strings * 3 / 2 < self.slots.len() { Ok(()) } else { self.grow(strings) }
    }

    #[cold]
    fn grow(&mut self, strings: usize) -> Result {
        let mut slots = Buffer::new();
        slots.extend_with((strings * 2).next_power_of_two().max(256), 0)?;
        self.slots = slots;
        for number in 0..self.len() {
            let slot = self.slot_of(self.get(number));
            self.slots[slot] = number as u32 + 1;
        }
        Ok(())
    }

    /// The slot that holds the string, or the empty one where it belongs.
    #[inline]
    fn slot_of(&self, string: &[u8]) -> usize {
        let mask = self.slots.len() - 1;
        let mut slot = hash(string) as usize & mask;
        while self.slots[slot] != 0 && self.get(self.slots[slot] as usize - 1) != string {
            slot = (slot + 1) & mask;
        }
        slot
    }
}

#[inline]
fn hash(string: &[u8]) -> u64 {
    let (words, rest) = string.as_chunks();
    let last = rest.iter().fold(1, |word, byte| word << 8 | u64::from(*byte));
    words.iter().fold(super::mix(last), |hash, word| super::mix(hash ^ u64::from_ne_bytes(*word)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};

    proptest! {
        #![proptest_config(crate::seeded(32))]

        #[test]
        fn equal_strings_get_one_number_and_others_the_next(strings in vec(vec(0..2u8, 0..11), 0..1500)) {
            let (mut interner, mut seen) = (Interner::new(), Vec::new());
            for string in &strings {
                let expected = seen.iter().position(|known| *known == string).unwrap_or_else(|| {
                    seen.push(string);
                    seen.len() - 1
                });
                prop_assert_eq!(interner.add(string), Ok(expected));
                prop_assert_eq!(interner.get(expected), &string[..]);
            }
        }
    }
}
