//! The CPU time of threads that end before their first sample.
//!
//! Such a thread has no stack of its own to show. Other threads with the same start function
//! probably do the same work, so its time is added to the stack at which one of those was first
//! sampled. If none ever is, the time goes to the start function itself.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rgmon_common::sample::{Clock, Sampling};

use super::ring::Sampled;
use super::stacks::{Label, STORE};
use crate::modules::Frame;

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
