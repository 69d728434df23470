//! Gives one thread's samples and CPU time to the store of stacks. It runs inside the guard.
//!
//! The thread uses its recorder when it is sampled. Other threads do at a snapshot, a pause, a reset
//! or the end, while they hold the session. Times are readings of the thread's CPU clock.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rgmon_common::sample::{Clock, Sampling};

use super::clocks;
use super::ledger::{Accounts, Ledger, Periods};
use super::ring::{NANOS_PER_MICRO, Sampled};
use super::short_processes::Youth;
use super::short_threads;
use super::stacks::{Label, STORE};
use crate::guard::{Guard, Lock};
use crate::modules::Frame;
use crate::os::clock;
use crate::state::{self, Phase};
use crate::threads::PerThread;

/// Past this many threads, a thread's id is left out of its samples until it has used a second.
/// Otherwise a server with a thread for each request would fill the stack store with copies.
const LABELLED_THREADS: u32 = 1000;

pub static RECORDERS: PerThread<Lock<Recorder>> = PerThread::new();
pub static THREADS_SAMPLED: AtomicU32 = AtomicU32::new(0);
pub static SAMPLES: AtomicU64 = AtomicU64::new(0);
/// The samples whose stack was cut to its innermost frame, because the store was full.
pub static SHORTENED_SAMPLES: AtomicU64 = AtomicU64::new(0);

/// What a signal's handler has found.
pub struct Sample<'a> {
    /// Innermost first.
    pub frames: &'a [Frame],
    pub thread_name: [u8; 16],
    pub sampling: Sampling,
    pub now: u64,
    pub weight: Weight,
}

/// How a sample is weighed. `ledger` explains the first two.
pub enum Weight {
    Fine {
        period: u64,
        cost: u64,
    },
    Tick {
        held_up: u64,
    },
    /// From a timer that threads share, which may pass one of them over for long.
    SharedTick,
}

#[derive(Default)]
pub struct Recorder {
    pub ledger: Ledger,
    pub youth: Youth,
    tid: u32,
    /// As of the latest sample.
    name: [u8; 16],
    /// Whether its samples carry its id from the first. `None` before that one.
    is_labelled: Option<bool>,
    /// The thread's start function, if that is known.
    routine: Option<Frame>,
}

/// The store, as the accounts of one thread.
struct Stored(Label);

impl Accounts for Stored {
    fn add(&mut self, sample: Sampled, nanos: u64) {
        sample.add_time(nanos);
    }

    fn add_unsampled(&mut self, nanos: u64) {
        Sampled::now(STORE.intern(self.0, &[Frame::UNSAMPLED]).0).add_time(nanos);
    }
}

impl Recorder {
    /// The time before `now` belongs to no stack. `name` serves until the first sample.
    pub fn new(tid: u32, name: [u8; 16], now: u64, routine: Option<Frame>) -> Self {
        let periods = Periods {
            kernel_tick: clocks::kernel_tick(),
            timer: clocks::tick_period(),
            wanted: clocks::wanted_period(),
        };
        let mut ledger = Ledger::new(now, periods);
        if state::phase() != Phase::Running {
            ledger.pause(now);
        }
        Self { ledger, tid, name, routine, ..Self::default() }
    }

    /// Whether the thread may still turn out to be one of many short ones. The fine clock would
    /// sample all of those at the same points of their work, but the tick falls at random.
    pub fn may_be_short(&self, now: u64) -> bool {
        let age = self.routine.map(|_| now).or(self.youth.age(now));
        age.is_some_and(|age| age < clocks::kernel_tick())
    }

    pub fn record(&mut self, sample: Sample) {
        let Sample { frames, thread_name, sampling, now, weight } = sample;
        let is_first = self.is_labelled.is_none();
        self.is_labelled.get_or_insert_with(|| {
            let count = |sampled: u32| (sampled < LABELLED_THREADS).then_some(sampled + 1);
            THREADS_SAMPLED.fetch_update(Relaxed, Relaxed, count).is_ok()
        });
        self.name = thread_name;
        let mut accounts = self.accounts(now);
        let label = Label { sampling, ..accounts.0 };
        let (stack, was_shortened) = STORE.intern(label, frames);
        let sample = Sampled::now(stack);
        match weight {
            Weight::Fine { period, cost } => {
                self.end_youth();
                self.ledger.add_fine_sample(sample, now, period, cost, &mut accounts);
            }
            Weight::Tick { held_up } => {
                if is_first {
                    sample.add_time(self.youth.first_excess(self.ledger.unattributed(now)));
                }
                self.ledger.add_tick_sample(sample, now, held_up, &mut accounts);
            }
            Weight::SharedTick => self.ledger.add_late_sample(sample, now, &mut accounts),
        }
        SAMPLES.fetch_add(1, Relaxed);
        SHORTENED_SAMPLES.fetch_add(was_shortened.into(), Relaxed);
        if is_first && let Some(routine) = self.routine {
            short_threads::first_sample(routine, label, frames);
        }
    }

    /// Later samples make up for what the first weighed too much.
    pub fn end_youth(&mut self) {
        self.ledger.adjust(-self.youth.end().cast_signed());
    }

    pub fn note_user_tick(&mut self, now: u64) {
        self.ledger.note_user_tick(now, &mut self.accounts(now));
    }

    pub fn leave_fine_clock(&mut self, now: u64) {
        self.ledger.leave_fine_clock(now, &mut self.accounts(now));
    }

    pub fn settle(&mut self, now: u64) {
        self.ledger.settle(now, &mut self.accounts(now));
    }

    pub fn reset(&mut self, now: u64) {
        self.ledger.discard(now);
        self.youth.forget_excess();
    }

    /// Adds the time since the last sample to that sample's stack, as no further sample will come.
    /// `short_threads` and `short_processes` deal with a thread that was too short for that.
    pub fn close(&mut self, guard: &Guard, now: u64) {
        let tail = self.ledger.close(now, &mut self.accounts(now));
        let Sampled { stack: last_stack, moment } = self.ledger.last_sample;
        if self.routine.is_some() && self.may_be_short(now) {
            short_threads::note_end(guard, now, self.ledger.last_sample, clocks::kernel_tick());
        }
        if self.youth.lasts() {
            self.youth.settle(guard, now, tail, last_stack);
        } else if last_stack != 0 {
            // The thread may have slept for long since.
            Sampled { stack: last_stack, moment: moment + tail / NANOS_PER_MICRO }.add_time(tail);
        } else if let Some(routine) = self.routine {
            short_threads::add_unsampled(routine, tail);
        }
    }

    fn accounts(&self, now: u64) -> Stored {
        let is_labelled = self.is_labelled != Some(false) || now >= clock::SECOND;
        let clock = if self.ledger.is_on_fine_clock() { Clock::Fine } else { Clock::Tick };
        let sampling = Sampling { clock: Some(clock), kernel: None };
        Stored(Label { name: self.name, tid: if is_labelled { self.tid } else { 0 }, sampling })
    }
}
