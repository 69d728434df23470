//! Which of a thread's CPU time has been given to a stack, and which is still to be given.
//!
//! All times here are readings of that thread's CPU clock, in nanoseconds. The thread changes them
//! when it is sampled. Other threads do at a pause, a reset or the end, while they hold the session.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use super::short_processes::Youth;
use super::short_threads;
use super::stacks::{Label, STORE, StackId};
use crate::guard::Guard;
use crate::modules::Frame;
use crate::os::{clock, process, timer::Timer};
use crate::state::{self, Phase};
use crate::threads::PerThread;

/// Past this many threads, a thread's id is left out of its samples until it has used a second.
/// Otherwise a server with a thread for each request would fill the stack store with copies.
const LABELLED_THREADS: u32 = 1000;

pub static SAMPLERS: PerThread<ThreadSampler> = PerThread::new();
pub static THREADS_SAMPLED: AtomicU32 = AtomicU32::new(0);

#[derive(Default)]
pub struct ThreadSampler {
    pub timer: Timer,
    /// The thread had the timer's signal blocked when the runtime met it.
    pub refuses_timer: AtomicBool,
    /// All time before this has been given to a stack, or discarded.
    attributed_until: AtomicU64,
    paused_at: AtomicU64,
    /// The stack of the latest sample, or 0.
    pub last_stack: AtomicU32,
    pub was_sampled: AtomicBool,
    /// Its samples carry its id from the first.
    is_labelled: AtomicBool,
    /// The frame of the thread's start function, or 0 if that is not known.
    routine: AtomicU64,
    pub youth: Youth,
}

impl ThreadSampler {
    /// Starts afresh. The time before `now` belongs to no stack.
    pub fn start_from(&self, now: u64, routine: Option<Frame>) {
        self.attributed_until.store(now, Relaxed);
        self.paused_at.store(now, Relaxed);
        self.was_sampled.store(false, Relaxed);
        self.last_stack.store(0, Relaxed);
        self.routine.store(routine.map_or(0, |frame| frame.0), Relaxed);
        self.youth.end();
    }

    pub fn routine(&self) -> Option<Frame> {
        Some(self.routine.load(Relaxed)).filter(|routine| *routine != 0).map(Frame)
    }

    pub fn attributed_until(&self) -> u64 {
        self.attributed_until.load(Relaxed)
    }

    /// Makes the next sample weigh this much more.
    pub fn add_unattributed(&self, nanos: u64) {
        self.attributed_until.store(self.attributed_until().saturating_sub(nanos), Relaxed);
    }

    /// Returns the time up to `now` that no stack has yet, which the caller must give to one.
    pub fn take_unattributed(&self, now: u64) -> u64 {
        now.saturating_sub(self.attributed_until.fetch_max(now, Relaxed))
    }

    pub fn pause(&self, now: u64) {
        self.paused_at.store(now, Relaxed);
    }

    /// Skips the pause. The time before it that no sample took goes to the next sample.
    pub fn resume(&self, now: u64) {
        let before_pause = self.take_unattributed(self.paused_at.load(Relaxed));
        self.attributed_until.store(now.saturating_sub(before_pause), Relaxed);
    }

    pub fn discard_unsampled_time(&self, now: u64) {
        self.take_unattributed(now);
        self.paused_at.store(now, Relaxed);
        self.last_stack.store(0, Relaxed);
        self.youth.forget_excess();
    }

    /// Adds the time since the last sample to that sample's stack, as no further sample will come.
    pub fn attribute_unsampled_time(&self, guard: &Guard, tid: u32) {
        let now = match state::phase() {
            Phase::Running => clock::read(clock::of_thread(tid)).unwrap_or(0),
            _ => self.paused_at.load(Relaxed),
        };
        self.settle_youth(guard, now);
        let last_stack: StackId = self.last_stack.load(Relaxed);
        if last_stack != 0 {
            STORE.add_time(last_stack, self.take_unattributed(now));
        } else if let Some(routine) = self.routine() {
            short_threads::add_unsampled(routine, self.take_unattributed(now));
        }
    }

    /// Deals with the time since the last sample, if the thread ends young.
    fn settle_youth(&self, guard: &Guard, now: u64) {
        if self.youth.is_unsettled() {
            let last_stack = self.last_stack.load(Relaxed);
            self.youth.settle(guard, now, self.take_unattributed(now), last_stack);
        }
    }

    /// The name and id under which the calling thread's sample is stored.
    pub fn label(&self, tid: u32, now: u64) -> Label {
        if !self.was_sampled.swap(true, Relaxed) {
            let count = |sampled: u32| (sampled < LABELLED_THREADS).then_some(sampled + 1);
            let is_early = THREADS_SAMPLED.fetch_update(Relaxed, Relaxed, count).is_ok();
            self.is_labelled.store(is_early, Relaxed);
        }
        let is_labelled = self.is_labelled.load(Relaxed) || now >= clock::SECOND;
        Label { name: process::thread_name(), tid: if is_labelled { tid } else { 0 } }
    }
}
