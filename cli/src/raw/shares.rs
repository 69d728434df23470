//! How the calls of one arc divide among the processes of a sum.

use std::rc::Rc;

use prost::encoding::{decode_varint, encode_varint};

/// Calls by index of process. A process may occur several times. A clone shares the storage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shares(Option<Rc<List>>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct List {
    /// Each process and its calls, as varints. A large job has millions of shares, and most then
    /// take 3 to 6 bytes.
    packed: Vec<u8>,
    /// The sum of the calls.
    calls: u64,
}

impl Shares {
    pub fn push(&mut self, process: u32, calls: u64) {
        let list = Rc::make_mut(self.0.get_or_insert_default());
        encode_varint(process.into(), &mut list.packed);
        encode_varint(calls, &mut list.packed);
        list.calls = list.calls.saturating_add(calls);
    }

    fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        let mut packed = self.0.as_ref().map_or(&[][..], |list| &list.packed);
        let mut next = move || (!packed.is_empty()).then(|| decode_varint(&mut packed).ok())?;
        std::iter::from_fn(move || Some((next()? as u32, next()?)))
    }

    /// How many of `total` calls no share covers.
    pub fn rest_of(&self, total: u64) -> u64 {
        total.saturating_sub(self.0.as_ref().map_or(0, |list| list.calls))
    }

    /// The shares of `total` calls. The rest comes last, with `None` for its process.
    pub fn of(&self, total: u64) -> impl Iterator<Item = (Option<u32>, u64)> {
        let rest = self.rest_of(total);
        let listed = self.iter().map(|(process, calls)| (Some(process), calls));
        listed.chain((rest > 0).then_some((None, rest)))
    }

    /// Gives each process the index that `new_index` has for it.
    pub fn renumber(&mut self, new_index: &[u32]) {
        let old = std::mem::take(self);
        old.iter().for_each(|(process, calls)| self.push(new_index[process as usize], calls));
    }
}
