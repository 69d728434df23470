//! Works out how long one thread spent in each wait, from periodic samples of its state (*looks*).
//!
//! The kernel's clocks say exactly how long a thread waited: wall time, less CPU time, less time on
//! the run queue. The looks say where. Between two looks that find the very same wait, the time is
//! *certain*. Any other gap gives half its length as *votes* to the wait at either end. Now and
//! then the ledger is *settled*: the waiting that the clocks show and that is not certain is shared
//! out in proportion to the votes.

use std::hash::Hash;

use foldhash::HashMap;

use super::kernel::Clocks;

/// Settle after this many uncertain gaps: the first number if one wait has all the votes, else the
/// second. Fewer would be unfair to rare waits, and more would let one phase of the program take
/// time from the next.
const GAPS_PER_SETTLEMENT: [u32; 2] = [32, 384];
/// Also settle when this many new waits in a row were at one site: a new phase has begun.
const LONGEST_STREAK: u32 = 32;
/// A wait gets at most this many times its votes. Time that the clocks leave over beyond that was
/// taken by interrupts or by the host of a virtual machine, and so counts as queued.
const MOST_PER_VOTE: f64 = 4.0;

/// The evidence for one site since the last settlement. Both fields are in nanoseconds.
#[derive(Clone, Copy, Default)]
struct Claim {
    certain: u64,
    votes: u64,
}

/// `Site` tells waits apart: a stack with its kind and target.
pub struct Ledger<Site> {
    /// The time and clocks at the last settlement, and at the last look.
    settled: (u64, Clocks),
    latest: (u64, Clocks),
    /// What the last look found; `None` if the thread was running.
    site: Option<Site>,
    claims: HashMap<Site, Claim>,
    uncertain_gaps: u32,
    /// The site of the latest new wait, and how many in a row were there.
    streak: Option<(Site, u32)>,
    totals: Totals<Site>,
}

pub struct Totals<Site> {
    pub waits: HashMap<Site, u64>,
    pub queued_nanos: u64,
}

impl<Site> Default for Totals<Site> {
    fn default() -> Self {
        Self { waits: HashMap::default(), queued_nanos: 0 }
    }
}

impl<Site: Clone + Eq + Hash> Ledger<Site> {
    /// Begins with a first look.
    pub fn new(now: u64, clocks: Clocks, site: Option<Site>) -> Self {
        Self {
            settled: (now, clocks),
            latest: (now, clocks),
            site,
            claims: HashMap::default(),
            uncertain_gaps: 0,
            streak: None,
            totals: Totals::default(),
        }
    }

    /// The thread was born in the `gap` before the first look, so its life so far counts too.
    pub fn add_birth(&mut self, gap: u64) {
        self.totals.queued_nanos += self.latest.1.queued_nanos;
        self.extend_wait(gap / 2);
    }

    /// The thread has ended since the last look.
    pub fn add_death(&mut self, now: u64) {
        self.extend_wait((now - self.latest.0) / 2);
    }

    fn extend_wait(&mut self, nanos: u64) {
        if let Some(site) = &self.site {
            *self.totals.waits.entry(site.clone()).or_default() += nanos;
        }
    }

    /// The thread has not run since the last look. `site` may name a new holder of its lock.
    pub fn still_waiting(&mut self, now: u64, site: &Site) {
        self.claims.entry(site.clone()).or_default().certain += now - self.latest.0;
        (self.latest.0, self.site) = (now, Some(site.clone()));
    }

    /// The thread may have run since the last look. If it is waiting now, `clocks` must be exact.
    pub fn changed(&mut self, now: u64, clocks: Clocks, site: Option<Site>) {
        for end in [self.site.take(), site.clone()].into_iter().flatten() {
            self.claims.entry(end).or_default().votes += (now - self.latest.0) / 2;
        }
        (self.latest, self.site) = ((now, clocks), site);
        self.uncertain_gaps += 1;
        let Some(site) = self.site.clone() else { return };
        let streak = self.streak.take().filter(|streak| streak.0 == site).map_or(1, |it| it.1 + 1);
        self.streak = Some((site, streak));
        let enough = GAPS_PER_SETTLEMENT[usize::from(self.claims.len() > 1)];
        if self.uncertain_gaps >= enough || streak >= LONGEST_STREAK {
            self.settle();
        }
    }

    /// The time up to the last look that has not been taken yet.
    pub fn take(&mut self) -> Totals<Site> {
        self.settle();
        std::mem::take(&mut self.totals)
    }

    fn settle(&mut self) {
        let ((start, before), (end, after)) = (self.settled, self.latest);
        let cpu = after.cpu_nanos.saturating_sub(before.cpu_nanos);
        let queued = after.queued_nanos.saturating_sub(before.queued_nanos);
        let off_cpu = (end - start).saturating_sub(cpu);
        let waited = off_cpu.saturating_sub(queued) as f64;

        let certain: f64 = self.claims.values().map(|claim| claim.certain as f64).sum();
        let votes: f64 = self.claims.values().map(|claim| claim.votes as f64).sum();
        // Even certain time is scaled down to what the clocks show, because a thread that has been
        // woken looks unchanged until it gets a CPU.
        let per_certain = (waited / certain.max(1.0)).min(1.0);
        let per_vote = ((waited - certain) / votes.max(1.0)).clamp(0.0, MOST_PER_VOTE);
        let mut given = 0;
        for (site, claim) in self.claims.drain() {
            let nanos = (claim.certain as f64 * per_certain + claim.votes as f64 * per_vote) as u64;
            *self.totals.waits.entry(site).or_default() += nanos;
            given += nanos;
        }
        self.totals.queued_nanos += off_cpu.saturating_sub(given);
        (self.settled, self.uncertain_gaps, self.streak) = (self.latest, 0, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks about every millisecond at a thread that repeats `cycle`: steps of `(what, nanos)`,
    /// where `what` is `cpu`, `queue` or the name of a wait.
    fn watch(cycle: &[(&'static str, u64)], cycles: u64) -> Totals<&'static str> {
        let mut random = fastrand::Rng::with_seed(7);
        let mut ledger = Ledger::new(0, Clocks::default(), None);
        let (mut start, mut next_look, mut clocks) = (0, 0, Clocks::default());
        for &(what, nanos) in (0..cycles).flat_map(|_| cycle) {
            let site = Some(what).filter(|what| !matches!(*what, "cpu" | "queue"));
            let mut was_seen = false;
            while next_look < start + nanos {
                match site.filter(|_| std::mem::replace(&mut was_seen, true)) {
                    Some(site) => ledger.still_waiting(next_look, &site),
                    None => ledger.changed(next_look, clocks, site),
                }
                next_look += random.u64(500_000..1_500_000);
            }
            start += nanos;
            clocks.cpu_nanos += if what == "cpu" { nanos } else { 0 };
            clocks.queued_nanos += if what == "queue" { nanos } else { 0 };
        }
        ledger.changed(start, clocks, None);
        ledger.take()
    }

    #[test]
    fn short_and_long_waits_get_their_own_time_and_all_adds_up() {
        let cycle =
            [("cpu", 2_000_000), ("short", 50_000), ("queue", 700_000), ("long", 3_000_000)];
        let totals = watch(&cycle, 100_000);
        let times = [totals.waits["short"], totals.queued_nanos, totals.waits["long"]];
        for (measured, (what, nanos)) in times.into_iter().zip(&cycle[1..]) {
            let ratio = measured as f64 / (100_000 * nanos) as f64;
            assert!((0.95..1.05).contains(&ratio), "{what}: {ratio}");
        }
        assert!(times.iter().sum::<u64>().abs_diff(100_000 * 3_750_000) < 5_000_000);
    }

    #[test]
    fn a_preempted_thread_never_waits() {
        let totals = watch(&[("cpu", 3_000_000), ("queue", 9_000_000)], 100);
        assert_eq!((totals.waits.len(), totals.queued_nanos), (0, 900_000_000));
    }
}
