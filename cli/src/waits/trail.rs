//! Remembers when a thread was seen doing what, in bounded memory. The `Ledger` decides how much time
//! each wait gets, and a trail only says how to spread that. Moments are on the monotonic clock.

use std::hash::Hash;
use std::ops::Range;

use foldhash::HashMap;

use crate::raw::{Budget, Span};

/// What a span of a trail is evidence of.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Activity<Site> {
    Waiting(Site),
    Running,
    Queued,
    /// Neither the clocks nor a look account for it.
    Unseen,
}

pub struct Trail<Key> {
    spans: HashMap<Key, Vec<Span>>,
    budget: Budget,
}

impl<Key> Trail<Key> {
    pub fn new(budget: Budget) -> Self {
        Self { spans: HashMap::default(), budget }
    }
}

impl<Key: Eq + Hash> Trail<Key> {
    pub fn note(&mut self, key: Key, range: Range<u64>, nanos: u64) {
        if nanos > 0 {
            self.extend(key, &[Span::new(range, nanos)]);
        }
    }

    pub fn extend(&mut self, key: Key, spans: &[Span]) {
        let list = self.spans.entry(key).or_default();
        spans.iter().for_each(|span| self.budget.push(list, *span));
        if self.budget.is_exceeded() {
            self.budget.coarsen(self.spans.values_mut());
        }
    }

    pub fn get(&self, key: &Key) -> &[Span] {
        self.spans.get(key).map_or(&[], |spans| spans)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &[Span])> {
        self.spans.iter().map(|(key, spans)| (key, &spans[..]))
    }
}
