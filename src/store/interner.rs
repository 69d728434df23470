//! Byte strings, each stored once, and numbered from 0 in the order of their arrival.

use super::Buffer;
use crate::os::{Errno, Result};

pub struct Interner {
    bytes: Buffer<u8>,
    /// Where each string ends in `bytes`.
    ends: Buffer<u32>,
    /// A hash table with linear probing. A slot is 0, or holds a string's number plus 1 in the bits
    /// that index the table. Its other bits are from the hash, which spares most comparisons.
    slots: Buffer<u32>,
    /// The number after the one that was last returned.
    expected: usize,
}

impl Interner {
    pub const fn new() -> Self {
        Self { bytes: Buffer::new(), ends: Buffer::new(), slots: Buffer::new(), expected: 0 }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline(always)]
    pub fn get(&self, number: usize) -> &[u8] {
        let start = number.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.bytes[start as usize..self.ends[number] as usize]
    }

    /// Returns the string's number, which is the old [`Self::len`] if it is new.
    pub fn add(&mut self, string: &[u8]) -> Result<usize> {
        // Strings often come again in the same order, and this guess reads memory in sequence.
        let is_expected = self.expected < self.len() && self.get(self.expected) == string;
        let number = if is_expected { self.expected } else { self.look_up_or_add(string)? };
        self.expected = number + 1;
        Ok(number)
    }

    #[inline]
    fn look_up_or_add(&mut self, string: &[u8]) -> Result<usize> {
        if (self.len() + 1) * 3 / 2 >= self.slots.len() {
            self.grow(self.len() + 1)?;
        }
        let (slot, tag) = self.slot_of(string);
        if self.slots[slot] == 0 {
            self.bytes.extend(string)?;
            self.ends.push(self.bytes.len().try_into().or(Err(Errno::NO_MEMORY))?)?;
            self.slots[slot] = tag | self.len() as u32;
        }
        Ok((self.slots[slot] ^ tag) as usize - 1)
    }

    /// Prepares an empty interner for so many strings, of so many bytes in all.
    pub fn expect(&mut self, strings: usize, bytes: usize) -> Result {
        self.bytes.make_room(bytes)?;
        self.ends.make_room(strings)?;
        self.grow(strings)
    }

    #[cold]
    fn grow(&mut self, strings: usize) -> Result {
        let mut slots = Buffer::new();
        slots.extend_with((strings * 3 / 2 + 1).next_power_of_two().max(256), 0)?;
        self.slots = slots;
        for number in 0..self.len() {
            let (slot, tag) = self.slot_of(self.get(number));
            self.slots[slot] = tag | (number as u32 + 1);
        }
        Ok(())
    }

    /// The slot that holds the string, or the empty one where it belongs; and its bits of the hash.
    #[inline(always)]
    fn slot_of(&self, string: &[u8]) -> (usize, u32) {
        let (hash, mask) = (hash(string) as u32, self.slots.len() as u32 - 1);
        let (mut slot, tag) = (hash & mask, hash & !mask);
        loop {
            let held = self.slots[slot as usize];
            if held == 0 || held & !mask == tag && self.get((held & mask) as usize - 1) == string {
                return (slot as usize, tag);
            }
            slot = (slot + 1) & mask;
        }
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
