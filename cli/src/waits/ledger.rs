//! Works out how long one thread spent in each wait, from periodic samples of its state (*looks*).
//!
//! The kernel's clocks say exactly how long a thread waited: wall time, less CPU time, less time on
//! the run queue. The looks say where. Between two looks that find the very same wait, the time is
//! *certain*. Any other gap gives half its length as *votes* to the wait at either end. Now and
//! then the ledger is *settled*: the waiting that the clocks show and that is not certain is shared
//! out in proportion to the votes.
//!
//! Each moment goes to exactly one of CPU time, waiting and queued time. So they add up to the
//! thread's life, which is known to within the gaps before its first look and after its last.

use std::hash::Hash;

use foldhash::HashMap;

use super::births::Birth;
use super::clocks::Clocks;
use super::trail::{Activity, Trail};
use crate::raw::Budget;

/// Settle after this many uncertain gaps: the first number if one wait has all the votes, else the
/// second. Fewer would be unfair to rare waits, and more would let one phase of the program take
/// time from the next.
const GAPS_PER_SETTLEMENT: [u32; 2] = [32, 384];
/// Also settle when this many new waits in a row were at one site: a new phase has begun.
const LONGEST_STREAK: u32 = 32;
/// A wait gets at most this many times its votes. Time that the clocks leave over beyond that was
/// a wait that no look saw, or was taken by interrupts or by the host of a virtual machine.
const MOST_PER_VOTE: f64 = 4.0;
/// A thread is taken to have lived for half of the gap in which it was born, and half of that in
/// which it ended. That is right on average, but a long gap would give one thread the time of all
/// that were missed in it. So it gets at most this much of either half, or a tenth of its life.
const LONGEST_GUESS_NANOS: u64 = 1_000_000;
/// A longer life is never missed, so its guesses stand for no other thread, and may be longer.
const LONGEST_BRIEF_NANOS: u64 = 250_000_000;
/// A thread's trail gets coarser beyond this.
const MOST_SPANS: usize = 16 << 10;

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
    /// The halves of the gaps at its birth and its end, each with the wait that was seen next to it.
    guesses: Vec<(Site, u64)>,
    born: u64,
    /// It was born while we watched, and none of its time has been taken yet.
    is_whole: bool,
    /// Since when each look has found it running or ready to, and in the same turn on a CPU.
    ready_since: Option<u64>,
    /// How often it has blocked, and the longest uncertain gap. They bound the unseen waiting.
    blocks: u64,
    longest_gap: u64,
    totals: Totals<Site>,
}

pub struct Totals<Site> {
    pub life_nanos: u64,
    pub cpu_nanos: u64,
    pub waits: HashMap<Site, u64>,
    /// Waiting that fell between looks.
    pub unseen_nanos: u64,
    pub queued_nanos: u64,
    /// For a whole life that was brief: what was cut from its guesses. See `missed`.
    pub surplus: Option<Vec<(Site, u64)>>,
    pub trail: Trail<Activity<Site>>,
}

impl<Site> Default for Totals<Site> {
    fn default() -> Self {
        let (waits, trail) = (HashMap::default(), Trail::new(Budget::new(MOST_SPANS)));
        Self {
            life_nanos: 0,
            cpu_nanos: 0,
            waits,
            unseen_nanos: 0,
            queued_nanos: 0,
            surplus: None,
            trail,
        }
    }
}

impl<Site> Totals<Site> {
    pub fn adds_up(&self) -> bool {
        let waiting = self.waits.values().sum::<u64>() + self.unseen_nanos;
        self.cpu_nanos + waiting + self.queued_nanos == self.life_nanos
    }
}

impl<Site: Clone + Eq + Hash> Ledger<Site> {
    /// Begins with a first look at a thread that was there before.
    pub fn new(now: u64, clocks: Clocks, site: Option<Site>) -> Self {
        Self {
            settled: (now, clocks),
            latest: (now, clocks),
            ready_since: site.is_none().then_some(now),
            site,
            claims: HashMap::default(),
            uncertain_gaps: 0,
            streak: None,
            guesses: Vec::new(),
            born: now,
            is_whole: false,
            blocks: 0,
            longest_gap: 0,
            totals: Totals::default(),
        }
    }

    /// The same for a thread that was born while we watched, whose life so far counts too.
    pub fn since_birth(birth: Birth, now: u64, clocks: Clocks, site: Option<Site>) -> Self {
        let latest = birth.latest.min(now.saturating_sub(clocks.ready_nanos()));
        let half_gap = latest.saturating_sub(birth.earliest) / 2;
        let granted = half_gap.min(LONGEST_GUESS_NANOS);
        let mut ledger = Self::new(latest - granted, Clocks::AT_BIRTH, None);
        if let Some(site) = &site {
            // No look has a vote for the other half of the time so far.
            ledger.claims.entry(site.clone()).or_default().votes += (now - ledger.born) / 2;
            ledger.guesses.push((site.clone(), half_gap - granted));
        }
        ledger.changed(now, clocks, site);
        ledger.is_whole = true;
        ledger
    }

    /// All that has not been taken yet, for a thread that has ended since the last look.
    pub fn close(mut self, now: u64) -> Totals<Site> {
        if let Some(site) = self.site.take() {
            self.guesses.push((site, (now - self.latest.0) / 2));
        }
        let is_brief = self.is_whole && self.latest.0 - self.born < LONGEST_BRIEF_NANOS;
        let most = self.longest_guess();
        let cut = |(site, nanos): &(Site, u64)| (site.clone(), nanos.saturating_sub(most));
        let surplus = is_brief.then(|| self.guesses.iter().map(cut).collect());
        Totals { surplus, ..self.take() }
    }

    pub fn last_look(&self) -> u64 {
        self.latest.0
    }

    /// Whether the clocks have gone back since the last look, or gained more time than has passed.
    pub fn is_jump(&self, now: u64, clocks: Clocks) -> bool {
        let (then, before) = self.latest;
        clocks.cpu_nanos < before.cpu_nanos
            || clocks.queued_nanos < before.queued_nanos
            || clocks.ready_nanos() > before.ready_nanos() + (now - then)
    }

    fn longest_guess(&self) -> u64 {
        match self.latest.0 - self.born {
            life @ LONGEST_BRIEF_NANOS.. => life / 2,
            life => (life / 10).max(LONGEST_GUESS_NANOS),
        }
    }

    /// The thread has blocked so often since it was born, or since the first look at it.
    pub fn note_blocks(&mut self, blocks: u64) {
        self.blocks = blocks;
    }

    /// The thread has not run since the last look. `site` may name a new holder of its lock.
    pub fn still_waiting(&mut self, now: u64, site: &Site) {
        self.claims.entry(site.clone()).or_default().certain += now - self.latest.0;
        let waiting = Activity::Waiting(site.clone());
        self.totals.trail.note(waiting, self.latest.0..now, now - self.latest.0);
        (self.latest.0, self.site) = (now, Some(site.clone()));
    }

    /// The thread may have run since the last look. If it is waiting now, `clocks` must be exact.
    pub fn changed(&mut self, now: u64, clocks: Clocks, site: Option<Site>) {
        self.extend_trail(now, clocks, site.as_ref());
        let gap = now - self.latest.0;
        for end in [self.site.take(), site.clone()].into_iter().flatten() {
            self.claims.entry(end).or_default().votes += gap / 2;
        }
        let since = self.ready_since.filter(|_| clocks.turns == self.latest.1.turns);
        self.ready_since = site.is_none().then_some(since.unwrap_or(now));
        (self.latest, self.site) = ((now, clocks), site);
        self.longest_gap = self.longest_gap.max(gap);
        self.uncertain_gaps += 1;
        let Some(site) = self.site.clone() else { return };
        let streak = self.streak.take().filter(|streak| streak.0 == site).map_or(1, |it| it.1 + 1);
        self.streak = Some((site, streak));
        let enough = GAPS_PER_SETTLEMENT[usize::from(self.claims.len() > 1)];
        if self.uncertain_gaps >= enough || streak >= LONGEST_STREAK {
            self.settle();
        }
    }

    /// Notes what the thread did between the last look and a new one, which found it changed.
    fn extend_trail(&mut self, now: u64, clocks: Clocks, site: Option<&Site>) {
        let ((then, before), trail) = (self.latest, &mut self.totals.trail);
        let cpu = clocks.cpu_nanos.saturating_sub(before.cpu_nanos);
        let off_cpu = (now - then).saturating_sub(cpu);
        let queued = clocks.queued_nanos.zip(before.queued_nanos);
        let queued = queued.map_or(0, |(after, before)| after.saturating_sub(before));
        // The clocks lag, so they may show more than fits in the gap.
        trail.note(Activity::Running, now.saturating_sub(cpu).min(then)..now, cpu);
        trail.note(Activity::Queued, now.saturating_sub(queued).min(then)..now, queued);
        if self.site.is_none() && site.is_none() {
            trail.note(Activity::Unseen, then..now, off_cpu.saturating_sub(queued));
        }
        let middle = then.midpoint(now);
        for (end, half) in [(self.site.as_ref(), then..middle), (site, middle..now)] {
            if let Some(site) = end {
                trail.note(Activity::Waiting(site.clone()), half, (now - then) / 2);
            }
        }
    }

    /// The time up to the last look that has not been taken yet.
    pub fn take(&mut self) -> Totals<Site> {
        self.settle();
        self.is_whole = false;
        let mut totals = std::mem::take(&mut self.totals);
        let most = self.longest_guess();
        for (site, nanos) in self.guesses.drain(..) {
            *totals.waits.entry(site).or_default() += nanos.min(most);
            totals.life_nanos += nanos.min(most);
        }
        totals
    }

    fn settle(&mut self) {
        let ((start, before), (end, after)) = (self.settled, self.latest);
        let life = end - start;
        let certain: u64 = self.claims.values().map(|claim| claim.certain).sum();
        let votes: u64 = self.claims.values().map(|claim| claim.votes).sum();
        let cpu = after.cpu_nanos.saturating_sub(before.cpu_nanos);
        let waited = match after.queued_nanos.zip(before.queued_nanos) {
            Some((after, before)) => life.saturating_sub(cpu + after.saturating_sub(before)),
            // Only the looks can tell waiting from queued time.
            None => life.min(certain + votes),
        };
        let seen = self.share_out(waited, certain, votes);

        // The clocks lag behind a thread that is running or queued, which has not waited meanwhile.
        let lag = self.ready_since.map_or(0, |since| end - since.max(start));
        let most_unseen = self.blocks.saturating_mul(self.longest_gap);
        let unseen = (waited - seen).saturating_sub(lag).min(most_unseen);
        let cpu = cpu.min(life - seen - unseen);
        self.totals.life_nanos += life;
        self.totals.cpu_nanos += cpu;
        self.totals.unseen_nanos += unseen;
        self.totals.queued_nanos += life - seen - unseen - cpu;
        // CPU time that did not fit, as its clock is coarse, goes to the next settlement.
        self.settled = (end, Clocks { cpu_nanos: before.cpu_nanos + cpu, ..after });
        (self.uncertain_gaps, self.streak) = (0, None);
    }

    /// Gives the claims up to `waited` between them, and returns how much that came to.
    fn share_out(&mut self, waited: u64, certain: u64, votes: u64) -> u64 {
        // Even certain time is scaled down to what the clocks show, because a thread that has been
        // woken looks unchanged until it gets a CPU.
        let per_certain = (waited as f64 / certain.max(1) as f64).min(1.0);
        let per_vote =
            (waited.saturating_sub(certain) as f64 / votes.max(1) as f64).min(MOST_PER_VOTE);
        let mut given = 0;
        for (site, claim) in self.claims.drain() {
            let share = claim.certain as f64 * per_certain + claim.votes as f64 * per_vote;
            let nanos = (share.ceil() as u64).min(waited - given);
            *self.totals.waits.entry(site).or_default() += nanos;
            given += nanos;
        }
        given
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks about every millisecond at a thread that repeats `cycle`: steps of `(what, nanos)`,
    /// where `what` is `cpu`, `queue` or the name of a wait.
    fn watch(cycle: &[(&'static str, u64)], cycles: u64) -> Totals<&'static str> {
        let mut random = fastrand::Rng::with_seed(7);
        let mut ledger = Ledger::new(0, Clocks::AT_BIRTH, None);
        let (mut start, mut next_look, mut clocks) = (0, 0, Clocks::AT_BIRTH);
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
            let queued = if what == "queue" { nanos } else { 0 };
            clocks.queued_nanos = clocks.queued_nanos.map(|before| before + queued);
        }
        ledger.changed(start, clocks, None);
        let totals = ledger.take();
        assert!(totals.adds_up() && totals.life_nanos == start);
        totals
    }

    const MS: u64 = 1_000_000;

    #[test]
    fn a_long_gap_at_either_end_does_not_stretch_a_short_life() {
        let clocks = Clocks { cpu_nanos: MS, queued_nanos: Some(0), turns: 1 };
        let birth = Birth { earliest: 0, latest: 80 * MS };
        let mut ledger = Ledger::since_birth(birth, 80 * MS, clocks, Some("nap"));
        ledger.still_waiting(85 * MS, &"nap");
        let totals = ledger.close(165 * MS);
        assert!(totals.adds_up() && (5 * MS..=8 * MS).contains(&totals.waits["nap"]));
        assert_eq!(totals.surplus.unwrap(), [("nap", 37 * MS + MS / 2), ("nap", 39 * MS)]);
    }

    #[test]
    fn time_between_looks_is_waiting_only_if_the_thread_has_blocked() {
        for (blocks, unseen, queued) in [(1, 19 * MS, 0), (0, 0, 19 * MS)] {
            let mut ledger = Ledger::<&str>::new(0, Clocks::AT_BIRTH, None);
            ledger.changed(20 * MS, Clocks { cpu_nanos: MS, turns: 2, ..Clocks::AT_BIRTH }, None);
            ledger.note_blocks(blocks);
            let totals = ledger.take();
            assert_eq!((totals.unseen_nanos, totals.queued_nanos), (unseen, queued));
        }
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
