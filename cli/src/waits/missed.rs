//! Estimates the waiting of brief threads that no look saw.
//!
//! The first and the last look at a thread each stand for half of the gap beyond. Summed over many
//! brief threads that is right on average, but it can be far longer than the one life that was seen.
//! So that thread keeps only a little of it, and the *surplus* is the time of others like it. That
//! covers those which are known to have waited between looks, and the rest goes to a sum of short
//! threads.

use std::hash::Hash;

use foldhash::HashMap;

/// The brief threads that have one name, in one process or among its descendants.
pub struct Likes<Thread, Site> {
    /// All their waiting that looks saw, with the surplus.
    seen: HashMap<Site, u64>,
    surplus: HashMap<Site, u64>,
    unseen: HashMap<Thread, u64>,
}

impl<Thread, Site> Default for Likes<Thread, Site> {
    fn default() -> Self {
        Self { seen: HashMap::default(), surplus: HashMap::default(), unseen: HashMap::default() }
    }
}

impl<Thread: Eq + Hash, Site: Clone + Eq + Hash> Likes<Thread, Site> {
    pub fn add(
        &mut self,
        thread: Thread,
        surplus: Vec<(Site, u64)>,
        waits: &HashMap<Site, u64>,
        unseen_nanos: u64,
    ) {
        for (site, nanos) in waits {
            *self.seen.entry(site.clone()).or_default() += nanos;
        }
        for (site, nanos) in surplus {
            *self.seen.entry(site.clone()).or_default() += nanos;
            *self.surplus.entry(site).or_default() += nanos;
        }
        if unseen_nanos > 0 {
            *self.unseen.entry(thread).or_default() += unseen_nanos;
        }
    }

    /// Gives out all the time. The thread is `None` for those that were missed. A thread's unseen
    /// waiting is divided as that of its likes is, and has no site if none was ever seen waiting.
    pub fn share_out(self, mut give: impl FnMut(Option<&Thread>, Option<&Site>, u64)) {
        for (thread, &unseen) in &self.unseen {
            let (mut left, mut seen_left) = (unseen, self.seen.values().sum::<u64>());
            for (site, &seen) in &self.seen {
                let part = scaled(left, seen, seen_left);
                give(Some(thread), Some(site), part);
                (left, seen_left) = (left - part, seen_left - seen);
            }
            give(Some(thread), None, left);
        }
        let surplus: u64 = self.surplus.values().sum();
        let missed = surplus.saturating_sub(self.unseen.values().sum());
        for (site, &nanos) in &self.surplus {
            give(None, Some(site), scaled(missed, nanos, surplus));
        }
    }
}

fn scaled(nanos: u64, part: u64, whole: u64) -> u64 {
    (u128::from(nanos) * u128::from(part) / u128::from(whole.max(1))) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_surplus_covers_unseen_waiting_first_and_no_time_counts_twice() {
        for (seen, surplus, expected) in
            [(10, 40, [10, 0, 30]), (10, 4, [10, 0, 0]), (0, 0, [0, 10, 0])]
        {
            let mut likes = Likes::default();
            likes.add("seen", vec![("nap", surplus)], &[("nap", seen)].into_iter().collect(), 0);
            likes.add("running", Vec::new(), &HashMap::default(), 10);
            let mut given = HashMap::default();
            likes.share_out(|thread, site, nanos| {
                _ = given.insert((thread.copied(), site.copied()), nanos)
            });
            let of = |thread, site| given.get(&(thread, site)).copied().unwrap_or(0);
            let running = Some("running");
            let found = [of(running, Some("nap")), of(running, None), of(None, Some("nap"))];
            assert_eq!(found, expected);
        }
    }
}
