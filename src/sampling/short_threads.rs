//! The CPU time of threads that end before their first sample.
//!
//! Such a thread has no stack of its own to show. Other threads with the same start function
//! probably do the same work, so its time is added to the stack at which one of those was first
//! sampled. If none ever is, the time goes to the start function itself.
//!
//! One such thread shows no rhythm, so whether they are in step with the tick is judged of them all.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use rgmon_common::sample::{Clock, Sampling};

use super::rhythm::{Lockstep, Reading};
use super::ring::{NANOS_PER_MICRO, Sampled};
use super::stacks::{Label, STORE};
use crate::guard::{Guard, Lock};
use crate::modules::Frame;
use crate::os::fork::NewChild;

/// The most CPU time that a thread is taken to use without a timer.
const UNTIMED_NANOS: u64 = 200_000;

/// The threads that share one start function.
struct Pool {
    /// That function's frame, or 0 while the pool is unused.
    routine: AtomicU64,
    /// The latest first sample of any of the threads, or 0.
    stack: AtomicU32,
    /// Nanoseconds that wait for such a sample.
    waiting: AtomicU64,
}

static POOLS: [Pool; 64] = [const {
    Pool { routine: AtomicU64::new(0), stack: AtomicU32::new(0), waiting: AtomicU64::new(0) }
}; 64];

/// The threads that have ended within a tick, as if they were one that slept between its jobs.
static JOBS: Lock<Option<(Reading, Lockstep)>> = Lock::new(None);
static ARE_IN_STEP: AtomicBool = AtomicBool::new(false);

pub fn are_in_step() -> bool {
    ARE_IN_STEP.load(Relaxed)
}

/// Notes a thread that has ended after `cpu` nanoseconds, which is less than a `tick`.
pub fn note_end(guard: &Guard, cpu: u64, sample: Sampled, tick: u64) {
    let Some(mut jobs) = JOBS.try_take(guard) else { return };
    let (sum, lockstep) = jobs.get_or_insert_default();
    (sum.cpu, sum.sleeps) = (sum.cpu + cpu, sum.sleeps + 1);
    if sample.stack != 0 {
        (sum.wall, sum.ticked) = (sample.moment * NANOS_PER_MICRO, sum.ticked + tick);
        // A thread has no timer while it starts and ends, so only far too few samples are a sign.
        let excused = sum.cpu.min(2 * sum.ticked + sum.sleeps * UNTIMED_NANOS);
        lockstep.note(Reading { ticked: sum.ticked.max(excused), ..*sum }, tick);
        ARE_IN_STEP.store(lockstep.is_in_step, Relaxed);
    }
}

pub fn forked(child: &NewChild) {
    *JOBS.take_over(child).0 = None;
    ARE_IN_STEP.store(false, Relaxed);
    clear();
}

/// Finds or claims the function's pool. `None` if all are taken.
fn pool(routine: Frame) -> Option<&'static Pool> {
    POOLS.iter().find(|pool| match pool.routine.compare_exchange(0, routine.0, Relaxed, Relaxed) {
        Ok(_) => true,
        Err(taken) => taken == routine.0,
    })
}

/// Notes the stack at which a thread with this start function was first sampled.
pub fn first_sample(routine: Frame, label: Label, frames: &[Frame]) {
    if let Some(pool) = pool(routine) {
        let (stack, _) = STORE.intern(Label { tid: 0, ..label }, frames);
        pool.stack.store(stack, Relaxed);
        Sampled::now(stack).add_time(pool.waiting.swap(0, Relaxed));
    }
}

/// Adds the time of a thread that was never sampled.
pub fn add_unsampled(routine: Frame, nanos: u64) {
    match pool(routine).map(|pool| (pool, pool.stack.load(Relaxed))) {
        Some((pool, 0)) => drop(pool.waiting.fetch_add(nanos, Relaxed)),
        Some((_, stack)) => Sampled::now(stack).add_time(nanos),
        None => give_to_routine(routine, nanos),
    }
}

fn give_to_routine(routine: Frame, nanos: u64) {
    if nanos != 0 {
        let sampling = Sampling { clock: Some(Clock::Tick), kernel: None };
        let (stack, _) = STORE.intern(Label { sampling, ..Label::default() }, &[routine]);
        Sampled::now(stack).add_time(nanos);
    }
}

/// Gives the time that still waits for a sample to the start functions, as none will come.
pub fn attribute_waiting_time() {
    for pool in &POOLS {
        give_to_routine(Frame(pool.routine.load(Relaxed)), pool.waiting.swap(0, Relaxed));
    }
}

/// Forgets the stacks and the waiting time, at a reset or a fork.
pub fn clear() {
    for pool in POOLS.iter().filter(|pool| pool.routine.load(Relaxed) != 0) {
        pool.stack.store(0, Relaxed);
        pool.waiting.store(0, Relaxed);
    }
}
