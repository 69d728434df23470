//! The time of threads that end before they are ever sampled.
//!
//! The first samples of other threads with the same routine show what such a thread does, so its
//! time goes to the latest of those. Failing any, it goes to the routine itself.

use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::stacks::{Label, STORE};
use crate::modules::Frame;

struct Pool {
    routine: AtomicU64,
    stack: AtomicU32,
    unplaced: AtomicU64,
}

static POOLS: [Pool; 64] = [const {
    Pool { routine: AtomicU64::new(0), stack: AtomicU32::new(0), unplaced: AtomicU64::new(0) }
}; 64];

fn pool(routine: Frame) -> Option<&'static Pool> {
    POOLS.iter().find(|pool| match pool.routine.compare_exchange(0, routine.0, Relaxed, Relaxed) {
        Ok(_) => true,
        Err(taken) => taken == routine.0,
    })
}

pub fn first_sample(routine: Frame, label: Label, frames: &[Frame]) {
    if let Some(pool) = pool(routine) {
        let (stack, _) = STORE.intern(Label { tid: 0, ..label }, frames);
        pool.stack.store(stack, Relaxed);
        STORE.add_time(stack, pool.unplaced.swap(0, Relaxed));
    }
}

pub fn add_unsampled(routine: Frame, nanos: u64) {
    match pool(routine).map(|pool| (pool, pool.stack.load(Relaxed))) {
        Some((pool, 0)) => drop(pool.unplaced.fetch_add(nanos, Relaxed)),
        Some((_, stack)) => STORE.add_time(stack, nanos),
        None => give_to_routine(routine, nanos),
    }
}

fn give_to_routine(routine: Frame, nanos: u64) {
    if nanos != 0 {
        STORE.add_time(STORE.intern(Label::default(), &[routine]).0, nanos);
    }
}

/// No more samples will come.
pub fn settle() {
    for pool in &POOLS {
        give_to_routine(Frame(pool.routine.load(Relaxed)), pool.unplaced.swap(0, Relaxed));
    }
}

pub fn forget() {
    for pool in POOLS.iter().filter(|pool| pool.routine.load(Relaxed) != 0) {
        pool.stack.store(0, Relaxed);
        pool.unplaced.store(0, Relaxed);
    }
}
