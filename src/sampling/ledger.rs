//! Divides one thread's CPU time among its samples. It runs inside the guard.
//!
//! - A sample of the fine clock weighs that clock's period.
//! - Samples of the tick share the time that the fine clock did not see. Beside the fine clock, that
//!   is the time in the kernel, and a batch of samples shares it equally. Otherwise it is all the
//!   time since the last sample, so a late or missed tick loses none.
//! - A tick's signal is *held up* by a long system call, or by the guard. Its sample then also gets the
//!   time of the ticks that found it pending.
//! - Time that is far more than its samples can stand for is *unsampled*, and goes to no function.
//!
//! All times are in nanoseconds, and `now` is a reading of the thread's CPU clock.

use arrayvec::ArrayVec;

use super::ring::Sampled;

/// So many samples share a stretch of time in the kernel. Giving each the time since the one before
/// would favour the first after a gap.
const BATCH: usize = 16;
/// A fair timer misses a thread that sleeps at random for so many chances in a row one time in 400.
const MISSES: u64 = 6;
/// Each sample of the fine clock takes up the backlog divided by this.
const BACKLOG_PARTS: u64 = 4;
/// So many ticks in user mode, with no sample of the fine clock, mean that its signal is not coming.
const MOST_SILENT_TICKS: u32 = 8;

/// Where the time goes.
pub trait Accounts {
    fn add(&mut self, sample: Sampled, nanos: u64);
    fn add_unsampled(&mut self, nanos: u64);
}

#[derive(Clone, Copy, Default)]
pub struct Periods {
    /// The time between the kernel's ticks.
    pub kernel_tick: u64,
    /// The CPU time between the ticks of the thread's timer.
    pub timer: u64,
    /// The CPU time between samples that the user asked for.
    pub wanted: u64,
}

/// What is kept while the fine clock samples the thread.
#[derive(Clone, Copy)]
struct Fine {
    period: u64,
    fired_at: u64,
    /// Time in user mode that no sample has yet: from before the clock began, or while it was ignored.
    backlog: u64,
    silent_ticks: u32,
}

#[derive(Default)]
pub struct Ledger {
    periods: Periods,
    /// As much time as this has been given away, or discarded.
    attributed: u64,
    /// During a pause: when that began. The clock then counts as standing still.
    paused_at: Option<u64>,

    /// Its stack is 0 if there is none.
    pub last_sample: Sampled,
    /// The tick's samples that have no weight yet.
    batch: ArrayVec<Sampled, BATCH>,
    fine: Option<Fine>,
}

impl Ledger {
    /// The time before `now` belongs to no stack.
    pub fn new(now: u64, periods: Periods) -> Self {
        Self { periods, attributed: now, ..Self::default() }
    }

    pub fn is_on_fine_clock(&self) -> bool {
        self.fine.is_some()
    }

    pub fn unattributed(&self, now: u64) -> u64 {
        self.paused_at.unwrap_or(now).saturating_sub(self.attributed)
    }

    /// Makes the next samples weigh this much more, or less if it is negative.
    pub fn adjust(&mut self, nanos: i64) {
        self.attributed = self.attributed.saturating_add_signed(-nanos);
    }

    pub fn pause(&mut self, now: u64) {
        self.paused_at.get_or_insert(now);
    }

    /// Skips the pause. The time before it that no sample took goes to later samples.
    pub fn resume(&mut self, now: u64) {
        self.attributed += now.saturating_sub(self.paused_at.take().unwrap_or(now));
    }

    /// Forgets the samples and the time so far.
    pub fn discard(&mut self, now: u64) {
        self.attributed = self.paused_at.unwrap_or(now);
        self.last_sample = Sampled::default();
        self.batch.clear();
        self.fine = self.fine.map(|fine| Fine { backlog: 0, ..fine });
    }

    /// Notes a signal of the fine clock that takes no sample. Later ones make up for it.
    pub fn skip_fine_sample(&mut self, now: u64) {
        if let Some(fine) = &mut self.fine {
            (fine.backlog, fine.fired_at) = (fine.backlog + fine.period, now);
            fine.silent_ticks = 0;
        }
    }

    /// Weighs a sample of the fine clock, which took `cost` to record.
    pub fn add_fine_sample(
        &mut self,
        sample: Sampled,
        now: u64,
        period: u64,
        cost: u64,
        accounts: &mut impl Accounts,
    ) {
        // Of the signals that come while a sample is taken, only one is delivered.
        let lost_signals = (cost / period).saturating_sub(1);
        let backlog = match self.fine {
            Some(fine) => fine.backlog,
            None => {
                self.settle(now, accounts);
                self.unattributed(now).saturating_sub(period)
            }
        };
        let taken_up = backlog.div_ceil(BACKLOG_PARTS);
        let nanos = (period + taken_up).min(self.unattributed(now));
        self.attributed += nanos;
        self.last_sample = sample;
        accounts.add(sample, nanos);
        let backlog = backlog - taken_up + lost_signals * period;
        self.fine = Some(Fine { period, fired_at: now, backlog, silent_ticks: 0 });
    }

    /// Notes a tick in user mode while the fine clock samples the thread. Leaves that clock if it
    /// has fallen silent, as when its signal was blocked where no wrapper saw it.
    pub fn note_user_tick(&mut self, now: u64, accounts: &mut impl Accounts) {
        let Some(fine) = &mut self.fine else { return };
        fine.silent_ticks += 1;
        if fine.silent_ticks > MOST_SILENT_TICKS {
            self.leave_fine_clock(now, accounts);
        }
    }

    pub fn leave_fine_clock(&mut self, now: u64, accounts: &mut impl Accounts) {
        if !self.batch.is_empty() {
            self.share(now, accounts);
        }
        self.fine = None;
    }

    /// `held_up` is the CPU time for which the sample's signal was pending.
    pub fn add_tick_sample(
        &mut self,
        sample: Sampled,
        now: u64,
        held_up: u64,
        accounts: &mut impl Accounts,
    ) {
        if held_up != 0 {
            accounts.add(sample, self.take(held_up.min(self.time_for_ticks(now))));
        }
        self.last_sample = sample;
        self.batch.push(sample);
        if self.fine.is_none() || self.batch.is_full() {
            self.share(now, accounts);
        }
    }

    /// Gives a sample all the time since the last, however long that is.
    pub fn add_late_sample(&mut self, sample: Sampled, now: u64, accounts: &mut impl Accounts) {
        self.last_sample = sample;
        accounts.add(sample, self.take(self.unattributed(now)));
    }

    /// Gives away the time that no later sample should get. Call before the times are read.
    pub fn settle(&mut self, now: u64, accounts: &mut impl Accounts) {
        if !self.batch.is_empty() || self.time_for_ticks(now) > self.most_for(1) {
            self.share(now, accounts);
        }
    }

    /// Settles all, as no further sample will come. Returns the time since the last sample, if that
    /// is short enough to be more of the same work.
    pub fn close(&mut self, now: u64, accounts: &mut impl Accounts) -> u64 {
        self.settle(now, accounts);
        let longest = match self.fine {
            Some(_) => self.periods.wanted,
            None => self.periods.timer + MISSES / 2 * self.periods.kernel_tick,
        };
        if self.time_for_ticks(now) > longest {
            self.share(now, accounts);
        }
        self.take(self.unattributed(now))
    }

    fn take(&mut self, nanos: u64) -> u64 {
        self.attributed += nanos;
        nanos
    }

    /// The unattributed time, less what the fine clock's next samples will stand for.
    fn time_for_ticks(&self, now: u64) -> u64 {
        let for_fine_clock = self
            .fine
            .map_or(0, |fine| fine.backlog + now.saturating_sub(fine.fired_at) % fine.period);
        self.unattributed(now).saturating_sub(for_fine_clock)
    }

    /// The most time that so many samples of a fair tick stand for.
    fn most_for(&self, samples: u64) -> u64 {
        // Alone, a timer that is due tries again at each kernel tick.
        let chance =
            if self.fine.is_some() { self.periods.timer } else { self.periods.kernel_tick };
        2 * samples * self.periods.timer + MISSES * chance
    }

    /// Divides the tick's time among the batch, which may be empty.
    fn share(&mut self, now: u64, accounts: &mut impl Accounts) {
        let (nanos, samples) = (self.time_for_ticks(now), self.batch.len() as u64);
        let is_fair = samples != 0 && nanos <= self.most_for(samples);
        let each = if is_fair { nanos / samples } else { self.periods.timer };
        for sample in self.batch.take() {
            accounts.add(sample, self.take(each));
        }
        if !is_fair {
            accounts.add_unsampled(self.take(nanos - each * samples));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{collection::vec, prelude::*};

    const MS: u64 = 1_000_000;
    const PERIODS: Periods = Periods { kernel_tick: 4 * MS, timer: 4 * MS, wanted: MS };
    const UNSAMPLED: usize = 0;

    fn at(stack: u32) -> Sampled {
        Sampled { stack, moment: 0 }
    }

    impl Accounts for [u64; 4] {
        fn add(&mut self, sample: Sampled, nanos: u64) {
            self[sample.stack as usize] += nanos;
        }

        fn add_unsampled(&mut self, nanos: u64) {
            self[UNSAMPLED] += nanos;
        }
    }

    #[test]
    fn a_stray_tick_does_not_get_the_time_that_no_sample_saw() {
        let (mut ledger, mut times) = (Ledger::new(0, PERIODS), [0; 4]);
        ledger.add_tick_sample(at(1), 3 * MS, 0, &mut times);
        ledger.add_tick_sample(at(2), 103 * MS, 0, &mut times);
        assert_eq!(ledger.close(123 * MS, &mut times), 0);
        assert_eq!(times, [116 * MS, 3 * MS, 4 * MS, 0]);
    }

    #[test]
    fn ticks_in_the_kernel_share_equally_what_the_fine_clock_missed() {
        let (mut ledger, mut times) = (Ledger::new(0, PERIODS), [0; 4]);
        ledger.add_fine_sample(at(1), MS, MS, 0, &mut times);
        ledger.add_tick_sample(at(2), 10 * MS, 0, &mut times);
        ledger.add_tick_sample(at(3), 11 * MS, 0, &mut times);
        ledger.add_fine_sample(at(1), 12 * MS, MS, 0, &mut times);
        assert_eq!(ledger.close(12 * MS, &mut times), 0);
        assert_eq!(times, [0, 2 * MS, 5 * MS, 5 * MS]);
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn all_time_is_given_away_once(
            events in vec((0..7u8, 1..4u32, prop_oneof![0..3 * MS, 0..60 * MS]), 0..200),
        ) {
            let (mut ledger, mut times) = (Ledger::new(0, PERIODS), [0; 4]);
            let (mut now, mut paused) = (0, 0);
            for (event, stack, nanos) in events {
                now += nanos;
                match event {
                    0 => ledger.add_fine_sample(at(stack), now, MS, nanos / 8, &mut times),
                    1 => ledger.skip_fine_sample(now),
                    2 => ledger.note_user_tick(now, &mut times),
                    3 => ledger.add_tick_sample(at(stack), now, nanos / 2, &mut times),
                    4 => ledger.settle(now, &mut times),
                    5 => ledger.leave_fine_clock(now, &mut times),
                    _ => {
                        ledger.pause(now - nanos);
                        ledger.resume(now);
                        paused += nanos;
                    }
                }
            }
            let tail = ledger.close(now, &mut times);
            prop_assert_eq!(times.iter().sum::<u64>() + tail, now - paused);
        }
    }
}
