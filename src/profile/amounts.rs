//! Counts or times by id, as a list that is sorted by id and leaves out the zeros.

use crate::os::{Result, memory::Pages};
use crate::store::Buffer;

/// Packed, since a list may have millions.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Entry {
    id: u32,
    /// Sums and differences wrap.
    amount: u64,
}

pub struct Amounts(Buffer<Entry>);

impl Amounts {
    pub const fn new() -> Self {
        Self(Buffer::new())
    }

    /// An empty list that needs no more memory until it outgrows these pages.
    pub fn in_pages(pages: Pages) -> Self {
        Self(Buffer::in_pages(pages))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn clear(&mut self) {
        self.0.truncate(0);
    }

    /// The id is greater than all so far.
    #[inline]
    pub fn push(&mut self, id: u32, amount: u64) -> Result {
        self.0.push(Entry { id, amount })
    }

    /// After this, adding a list of so many entries cannot fail.
    pub fn make_room(&mut self, entries: usize) -> Result {
        self.0.make_room(entries)
    }

    pub fn add(&mut self, other: &Self) -> Result {
        let mut own = self.len();
        self.0.extend(&other.0)?;
        // Merges from the back, where the room is. Each id that both lists have leaves a gap of one.
        let mut free = self.len();
        for &Entry { id, mut amount } in other.0.iter().rev() {
            while own > 0 && self.0[own - 1].id > id {
                (own, free) = (own - 1, free - 1);
                self.0[free] = self.0[own];
            }
            if own > 0 && self.0[own - 1].id == id {
                own -= 1;
                amount = amount.wrapping_add(self.0[own].amount);
            }
            free -= 1;
            self.0[free] = Entry { id, amount };
        }
        let length = self.len() - (free - own);
        self.0.copy_within(free.., own);
        self.0.truncate(length);
        Ok(())
    }

    /// `self + plus - minus`, worked out on the way, so that it takes no memory.
    pub fn combined<'a>(&'a self, plus: &'a Self, minus: &'a Self) -> Combined<'a> {
        Combined([&self.0, &plus.0, &minus.0])
    }
}

/// What is left of the three lists of [`Amounts::combined`].
pub struct Combined<'a>([&'a [Entry]; 3]);

impl Iterator for Combined<'_> {
    type Item = (u32, u64);

    #[inline]
    fn next(&mut self) -> Option<(u32, u64)> {
        const END: u32 = u32::MAX;
        let [first, plus, minus] = &mut self.0;
        loop {
            let head = |list: &[Entry]| list.first().map_or(END, |entry| entry.id);
            let id = head(first).min(head(plus)).min(head(minus));
            if id == END {
                return None;
            }
            let take = |list: &mut &[Entry]| match list.split_first() {
                Some((entry, rest)) if entry.id == id => {
                    *list = rest;
                    entry.amount
                }
                _ => 0,
            };
            let amount = take(first).wrapping_add(take(plus)).wrapping_sub(take(minus));
            if amount != 0 {
                return Some((id, amount));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::btree_map, prelude::*};
    use std::collections::BTreeMap;

    fn list(map: &BTreeMap<u32, u64>) -> Amounts {
        let mut list = Amounts::new();
        map.iter().for_each(|(id, amount)| list.push(*id, *amount).unwrap());
        list
    }

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn lists_add_and_subtract_like_maps(
            maps in prop::array::uniform4(btree_map(0..60u32, 1..4u64, 0..50)),
        ) {
            let [mut first, added, plus, minus] = maps.each_ref().map(list);
            first.add(&added).unwrap();
            let amount = |map: usize, id| maps[map].get(&id).copied().unwrap_or(0);
            let expected = (0..60)
                .map(|id| (id, (amount(0, id) + amount(1, id) + amount(2, id)).wrapping_sub(amount(3, id))))
                .filter(|(_, amount)| *amount != 0);
            prop_assert_eq!(Vec::from_iter(first.combined(&plus, &minus)), Vec::from_iter(expected));
        }
    }
}
