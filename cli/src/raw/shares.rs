//! How the calls of one arc divide among the processes of a sum.

use std::rc::Rc;

/// A large job has millions of these, so each is packed into 12 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C, packed(4))]
struct Share {
    process: u32,
    calls: u64,
}

/// Calls by index of process. A process may occur several times. A clone shares the storage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shares(Option<Rc<Vec<Share>>>);

impl Shares {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn push(&mut self, process: u32, calls: u64) {
        Rc::make_mut(self.0.get_or_insert_default()).push(Share { process, calls });
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, u64)> {
        self.0.iter().flat_map(|list| list.iter()).map(|share| (share.process, share.calls))
    }

    /// The shares of `total` calls. What no share covers comes last, with `None` for its process.
    pub fn of(&self, total: u64) -> impl Iterator<Item = (Option<u32>, u64)> {
        let rest = self.iter().fold(total, |rest, (_, calls)| rest.saturating_sub(calls));
        let listed = self.iter().map(|(process, calls)| (Some(process), calls));
        listed.chain((rest > 0).then_some((None, rest)))
    }

    /// Gives each process the index that `new_index` has for it.
    pub fn renumber(&mut self, new_index: &[u32]) {
        for share in self.0.iter_mut().flat_map(|list| Rc::make_mut(list).iter_mut()) {
            share.process = new_index[share.process as usize];
        }
    }
}

impl FromIterator<(u32, u64)> for Shares {
    fn from_iter<T: IntoIterator<Item = (u32, u64)>>(shares: T) -> Self {
        let list: Vec<Share> =
            shares.into_iter().map(|(process, calls)| Share { process, calls }).collect();
        Self((!list.is_empty()).then(|| Rc::new(list)))
    }
}
