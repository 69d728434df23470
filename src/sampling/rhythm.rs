//! What a thread's sleeping means for its clocks. It may sleep too often for the fine clock, or so
//! regularly that its work is in step with the kernel's tick. This runs in a signal handler.

use crate::os::clock::SECOND;

/// The kernel sets the fine clock's timer again at each switch, for 2 to 5 µs. So a thread goes
/// back to the tick above the first of these rates of sleeps a second, and returns below the second.
const TOO_MANY_SLEEPS: u64 = 2500;
const FEW_ENOUGH_SLEEPS: u64 = 1500;
/// The rate is judged after so many sleeps or so many nanoseconds, whichever comes first.
const SLEEPS_JUDGED: u64 = 256;
const TIME_JUDGED: u64 = SECOND / 4;

/// A verdict on being in step holds until so many samples have not confirmed it.
const WINDOW: u64 = 256;
/// The first samples of each window are searched for a cycle of up to so many ticks. 60 frames a
/// second meet a tick of 250 Hz at the same points every 25 ticks.
const SAMPLES_SEARCHED: u64 = 128;
const LONGEST_CYCLE: usize = 64;
/// Work that is sampled at more points than this gets fair enough shares.
const MOST_POINTS: u64 = 32;
/// A cycle counts if fair samples would show it less often than this.
const CHANCE: f64 = 1e-7;
/// Work that repeats faster meets the tick at too many points for a cycle to matter.
const MOST_SLEEPS_IN_CYCLE: u64 = 600;

/// One look at a thread. Its times are in nanoseconds.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub wall: u64,
    pub cpu: u64,
    /// The time of the kernel's ticks that found the thread running.
    pub ticked: u64,
    pub sleeps: u64,
}

impl Reading {
    fn since(self, earlier: Self) -> Self {
        Self {
            wall: self.wall.saturating_sub(earlier.wall),
            cpu: self.cpu.saturating_sub(earlier.cpu),
            ticked: self.ticked.saturating_sub(earlier.ticked),
            sleeps: self.sleeps.saturating_sub(earlier.sleeps),
        }
    }

    fn sleeps_a_second(self) -> u64 {
        self.sleeps.saturating_mul(SECOND) / self.wall.max(1)
    }
}

#[derive(Default)]
pub struct SleepRate {
    since: Option<Reading>,
    pub is_too_high: bool,
}

impl SleepRate {
    pub fn note(&mut self, now: Reading) {
        let span = now.since(*self.since.get_or_insert(now));
        if span.sleeps >= SLEEPS_JUDGED || span.wall >= TIME_JUDGED {
            let most = if self.is_too_high { FEW_ENOUGH_SLEEPS } else { TOO_MANY_SLEEPS };
            self.is_too_high = span.sleeps_a_second() > most;
            self.since = Some(now);
        }
    }
}

/// Looks at the ticks that find a thread running.
pub struct Lockstep {
    pub is_in_step: bool,
    /// Whether the current window has confirmed that.
    is_confirmed: bool,
    first: Reading,
    /// How many samples have followed the first. `None` before that one.
    samples: Option<u64>,
    /// For cycles of 1, 2, 3... ticks: a bit for each place in the cycle that has had a sample.
    places: [u64; LONGEST_CYCLE],
}

impl Default for Lockstep {
    fn default() -> Self {
        let (first, places) = (Reading::default(), [0; _]);
        Self { is_in_step: false, is_confirmed: false, first, samples: None, places }
    }
}

impl Lockstep {
    /// `tick` is the time between the kernel's ticks, and is not 0.
    pub fn note(&mut self, now: Reading, tick: u64) {
        let Some(samples) = self.samples.map(|so_far| so_far + 1).filter(|it| *it <= WINDOW) else {
            let is_in_step = self.is_confirmed;
            *self = Self { is_in_step, first: now, samples: Some(0), ..Self::default() };
            return;
        };
        self.samples = Some(samples);
        let span = now.since(self.first);
        if samples <= SAMPLES_SEARCHED {
            let ticks = (span.wall + tick / 2) / tick;
            (1..).zip(&mut self.places).for_each(|(cycle, places)| *places |= 1 << (ticks % cycle));
        }
        let rests = span.sleeps >= samples.div_ceil(8) && span.cpu < span.wall / 20 * 19;
        if self.is_confirmed || !rests || !samples.is_multiple_of(4) {
            return;
        }
        // A timer that lets ticks pass has a rhythm of its own, which only time off the CPU blurs.
        let draws = match span.ticked > (samples + 1) * tick {
            true => samples.min((span.wall - span.cpu) * 3 / (2 * tick)),
            false => samples,
        };
        let has_cycle = || {
            let mut cycles = (1..).zip(self.places);
            cycles.any(|(cycle, places)| is_too_few(places.count_ones().into(), cycle, draws))
        };
        let rate = span.sleeps_a_second();
        self.is_confirmed = rate <= TOO_MANY_SLEEPS && is_hit_unfairly(span, tick)
            || rate <= MOST_SLEEPS_IN_CYCLE && samples <= SAMPLES_SEARCHED && has_cycle();
        self.is_in_step |= self.is_confirmed;
    }
}

/// Whether ticks found the thread running far more or less often than its CPU time calls for.
fn is_hit_unfairly(span: Reading, tick: u64) -> bool {
    let (fair_hits, hits) = (span.cpu as f64 / tick as f64, span.ticked as f64 / tick as f64);
    let variance = fair_hits * (1.0 - span.cpu as f64 / span.wall as f64);
    // The span begins and ends at a hit, which is worth up to two.
    let error = (hits - fair_hits).abs() - 2.0;
    error > fair_hits / 12.0 && error * error > 4.0 * 4.0 * variance
}

/// Whether so many independent samples would hardly ever fall on only `used` of a cycle's places.
fn is_too_few(used: u64, cycle: u64, samples: u64) -> bool {
    let choices: f64 = (0..used).map(|taken| (cycle - taken) as f64 / (taken + 1) as f64).product();
    let all_inside: f64 = (0..samples).map(|_| used as f64 / cycle as f64).product();
    used <= MOST_POINTS.min(samples / 2) && choices * all_inside < CHANCE
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const US: u64 = 1000;
    const TICK: u64 = 4000 * US;

    /// The share of 1,000 samples that are marked, for a thread that works and sleeps as `next` says,
    /// with a timer of this period. `None` if the ticks miss it.
    fn share_marked(start: u64, period: u64, mut next: impl FnMut() -> (u64, u64)) -> Option<f64> {
        let (mut lockstep, mut now) = (Lockstep::default(), Reading::default());
        let (mut woke, mut due, mut samples, mut marked) = (start, period, 0, 0);
        while samples < 1000 && now.sleeps < 200_000 {
            let (work, sleep) = next();
            for tick in (woke.next_multiple_of(TICK)..woke + work).step_by(TICK as usize) {
                now.ticked += TICK;
                let cpu = now.cpu + tick - woke;
                if cpu >= due {
                    due = cpu.next_multiple_of(period);
                    lockstep.note(Reading { wall: tick, cpu, ..now }, TICK);
                    (samples, marked) = (samples + 1, marked + u32::from(lockstep.is_in_step));
                }
            }
            (woke, now.cpu, now.sleeps) = (woke + work + sleep, now.cpu + work, now.sleeps + 1);
        }
        (samples > 0).then(|| f64::from(marked) / f64::from(samples))
    }

    fn timer_periods() -> impl Strategy<Value = u64> {
        prop::sample::select(vec![1000 * US, 10_000 * US])
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn periodic_work_is_in_step(
            frame in prop::sample::select(vec![1000, 2000, 4000, 8000, 10_000, 20_000]),
            busy in 0.05..0.75,
            start in 0..TICK,
            period in timer_periods(),
        ) {
            let work = ((frame * US) as f64 * busy) as u64;
            let marked = share_marked(start, period, || (work, frame * US - work));
            prop_assert!(marked.is_none_or(|share| share > 0.5), "{marked:?}");
        }

        #[test]
        fn random_work_is_not(
            mean_work in 20..20_000u64,
            mean_sleep in 20..20_000u64,
            mut seed: u64,
            period in timer_periods(),
        ) {
            let mut up_to = |most: u64| {
                seed = seed.wrapping_add(1);
                crate::store::mix(seed) % (most * US)
            };
            let marked = share_marked(0, period, || (up_to(2 * mean_work), up_to(2 * mean_sleep)));
            prop_assert_eq!(marked, Some(0.0));
        }
    }

    #[test]
    fn the_timers_own_rhythm_does_not_mark_a_thread_that_is_nearly_always_busy() {
        for (mean_work, mean_sleep) in [(7879, 385), (2500, 280), (3500, 185), (10_700, 930)] {
            let mut seed = 0;
            let mut up_to = |most: u64| {
                seed += 1;
                crate::store::mix(seed) % (most * US)
            };
            let next = || (up_to(2 * mean_work), up_to(2 * mean_sleep));
            assert_eq!(share_marked(0, 10_000 * US, next), Some(0.0), "{mean_work} µs");
        }
    }

    #[test]
    fn the_fine_clock_is_left_at_a_high_rate_of_sleeps_and_taken_up_at_a_low_one() {
        let (mut rate, mut now) = (SleepRate::default(), Reading::default());
        let verdicts = [1000, 2000, 3000, 2000, 1000].map(|sleeps_a_second| {
            for _ in 0..100 {
                (now.wall, now.sleeps) =
                    (now.wall + SECOND / 100, now.sleeps + sleeps_a_second / 100);
                rate.note(now);
            }
            rate.is_too_high
        });
        assert_eq!(verdicts, [false, false, true, true, false]);
    }
}
