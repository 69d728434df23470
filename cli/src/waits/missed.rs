//! Estimates the waiting of brief threads that no look saw.
//!
//! A look stands for the half gaps on either side of it. Summed over many brief threads, these
//! *weights* are right on average, but they can be far longer than the one life that was seen. So
//! that thread keeps only its own time, and the surplus is that of others like it. It goes first to
//! those that are known to have waited between looks, and the rest to a sum of short threads.

use std::hash::Hash;

use foldhash::HashMap;

/// The brief threads that have one name, in one process or among its descendants.
pub struct Likes<Thread, Site> {
    /// It is negative where threads were given more than the looks stand for.
    surplus: HashMap<Site, i64>,
    unseen: HashMap<Thread, u64>,
}

impl<Thread, Site> Default for Likes<Thread, Site> {
    fn default() -> Self {
        Self { surplus: HashMap::default(), unseen: HashMap::default() }
    }
}

impl<Thread: Eq + Hash, Site: Clone + Eq + Hash> Likes<Thread, Site> {
    pub fn add(
        &mut self,
        thread: Thread,
        weights: HashMap<Site, u64>,
        waits: &HashMap<Site, u64>,
        unseen_nanos: u64,
    ) {
        for (site, weight) in weights {
            let given = waits.get(&site).copied().unwrap_or(0);
            *self.surplus.entry(site).or_default() += weight as i64 - given as i64;
        }
        if unseen_nanos > 0 {
            *self.unseen.entry(thread).or_default() += unseen_nanos;
        }
    }

    /// Gives out all the time. The thread is `None` for those that were missed, and the site for
    /// unseen waiting that the surplus does not cover.
    pub fn share_out(self, mut give: impl FnMut(Option<&Thread>, Option<&Site>, u64)) {
        let surplus = || self.surplus.iter().filter(|(_, nanos)| **nanos > 0);
        let all_surplus: f64 = surplus().map(|(_, nanos)| *nanos as f64).sum();
        let all_unseen: f64 = self.unseen.values().map(|nanos| *nanos as f64).sum();
        let larger = all_surplus.max(all_unseen);
        for (thread, &unseen) in &self.unseen {
            let mut left = unseen;
            for (site, &nanos) in surplus() {
                let part = ((unseen as f64 * nanos as f64 / larger) as u64).min(left);
                give(Some(thread), Some(site), part);
                left -= part;
            }
            give(Some(thread), None, left);
        }
        for (site, &nanos) in surplus() {
            give(None, Some(site), (nanos as f64 * (1.0 - all_unseen / larger)) as u64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_surplus_fills_unseen_waiting_first_and_no_time_counts_twice() {
        for (weight, filled, left, missed) in [(50, 10, 0, 30), (14, 4, 6, 0), (5, 0, 10, 0)] {
            let (mut likes, nap) =
                (Likes::default(), |nanos| [("nap", nanos)].into_iter().collect());
            likes.add("seen", nap(weight), &nap(10), 0);
            likes.add("running", HashMap::default(), &HashMap::default(), 10);
            let mut given = HashMap::default();
            likes.share_out(|thread, site, nanos| {
                _ = given.insert((thread.copied(), site.copied()), nanos)
            });
            let of = |thread, site| given.get(&(thread, site)).copied().unwrap_or(0);
            let running = Some("running");
            let found = [of(running, Some("nap")), of(running, None), of(None, Some("nap"))];
            assert_eq!(found, [filled, left, missed]);
        }
    }
}
