//! A record for each thread.
//!
//! Records are never freed. An ended thread's record goes to the next new thread, along with all
//! that the other parts keep for it in a [`PerThread`], such as its counts.

mod per_thread;

use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::*};

use crate::guard::{Guard, local};
use crate::os::{Result, fork::NewChild, process};
use crate::state;
use crate::store::List;
pub use per_thread::PerThread;

/// `Thread::owner` holds a running thread's id, or one of these. A reserved record has been set
/// aside for a thread that has not begun yet.
const RESERVED: u32 = 0;
const FREE: u32 = u32::MAX;
/// Added to the id once the thread has begun to exit. Its hooks may fire until it is gone.
const ENDING: u32 = 1 << 30;
/// Stands for the id where a sandbox refuses `gettid`.
const UNKNOWN_ID: u32 = ENDING - 1;

#[derive(Default)]
pub struct Thread {
    /// Counts from 0, in the order that the records were made.
    index: usize,
    owner: AtomicU32,
    pub launch: Launch,
}

/// What the creating thread writes for the new one to read.
#[derive(Default)]
pub struct Launch {
    /// The thread's start function; 0 if the runtime did not see the thread being created.
    pub routine: AtomicUsize,
    pub argument: AtomicUsize,
    /// Until the thread begins: a number that tells its creation from all others that are under way.
    pub creation: AtomicUsize,
}

static THREADS: List<Thread> = List::new();
static RECORDS: AtomicUsize = AtomicUsize::new(0);
/// How many records are free or ending. At 0 there is no need to search for one.
static SPARE: AtomicUsize = AtomicUsize::new(0);

pub fn all() -> impl Iterator<Item = &'static Thread> {
    THREADS.iter()
}

/// The threads that have begun and have not begun to exit, each with its id.
pub fn running() -> impl Iterator<Item = (&'static Thread, u32)> {
    all().filter_map(|thread| Some((thread, thread.running_id()?)))
}

#[inline(always)]
pub fn current() -> Option<&'static Thread> {
    // SAFETY: null, or a record, which is never freed.
    unsafe { local::get().thread.load(Relaxed).cast::<Thread>().as_ref() }
}

/// Sets aside a record, an ended thread's if there is one, for a thread that is yet to call
/// [`Thread::make_current`].
pub fn reserve(_: &Guard) -> Result<&'static Thread> {
    if SPARE.load(Relaxed) == 0 && RECORDS.load(Relaxed).is_power_of_two() {
        // A thread can end without running its destructors. Asking the kernel about every thread
        // is costly, so it is done only each time that the number of records has doubled.
        for (thread, tid) in running() {
            if process::thread_is_gone(state::pid(), tid) {
                thread.mark_ending(tid);
            }
        }
    }
    if SPARE.load(Relaxed) != 0
        && let Some(thread) = all().find(|thread| thread.take_if_spare())
    {
        SPARE.fetch_sub(1, Relaxed);
        return Ok(thread);
    }
    THREADS.push(Thread { index: RECORDS.fetch_add(1, Relaxed), ..Thread::default() })
}

impl Thread {
    pub fn id(&self) -> u32 {
        self.owner.load(Relaxed) & !ENDING
    }

    pub fn running_id(&self) -> Option<u32> {
        Some(self.owner.load(SeqCst)).filter(|owner| (1..ENDING).contains(owner))
    }

    fn take_if_spare(&self) -> bool {
        let owner = self.owner.load(Relaxed);
        let is_spare = owner == FREE
            || owner & ENDING != 0 && process::thread_is_gone(state::pid(), owner & !ENDING);
        is_spare && self.owner.compare_exchange(owner, RESERVED, Acquire, Relaxed).is_ok()
    }

    /// Lets another thread have the record as soon as the kernel says that this one is gone.
    pub fn mark_ending(&self, tid: u32) {
        if self.owner.compare_exchange(tid, tid | ENDING, Release, Relaxed).is_ok() {
            SPARE.fetch_add(1, Relaxed);
        }
    }

    /// Gives back a reserved record.
    pub fn release(&self) {
        SPARE.fetch_add(1, Relaxed);
        self.owner.store(FREE, Release);
    }

    /// Makes a reserved record the calling thread's.
    pub fn make_current(&'static self, _: &Guard) {
        self.owner.store(process::tid().unwrap_or(UNKNOWN_ID), SeqCst);
        local::get().thread.store(core::ptr::from_ref(self).cast_mut().cast(), Relaxed);
    }
}

/// Frees every record but the caller's, which gets the caller's new id.
pub fn keep_only_current(_: &NewChild) {
    SPARE.store(0, Relaxed);
    for thread in all() {
        if current().is_some_and(|own| core::ptr::eq(own, thread)) {
            thread.launch.routine.store(0, Relaxed);
            thread.owner.store(process::tid().unwrap_or(UNKNOWN_ID), SeqCst);
        } else {
            thread.release();
        }
    }
}
