//! A record for each thread. Records are never freed: a dead thread's goes to the next new one,
//! with its counts still in it.

pub mod guard;
pub mod local;
pub mod signal_stack;

use core::ffi::c_void;
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::*};

use crate::counting::ThreadArcs;
use crate::os::{Result, process};
use crate::sampling::ThreadSampler;
use crate::signals::masks;
use crate::store::List;
use crate::{sampling, state};
use guard::Guard;
use signal_stack::SignalStack;

/// What `Thread::owner` holds besides a running thread's id.
const RESERVED: u32 = 0;
const FREE: u32 = u32::MAX;
/// Added to the id once the thread has begun to exit. Its hooks may fire until it is gone.
const ENDING: u32 = 1 << 30;

#[derive(Default)]
pub struct Thread {
    owner: AtomicU32,
    pub arcs: ThreadArcs,
    pub sampler: ThreadSampler,
    pub signal_stack: SignalStack,
    pub launch: Launch,
}

/// What `pthread_create` hands to the new thread.
#[derive(Default)]
pub struct Launch {
    /// 0 for a thread that came about some other way.
    pub routine: AtomicUsize,
    pub argument: AtomicUsize,
    pub hidden: masks::Hidden,
}

static THREADS: List<Thread> = List::new();
static RECORDS: AtomicUsize = AtomicUsize::new(0);
/// How many records are free or ending, so that a search that cannot succeed is not made.
static SPARE: AtomicUsize = AtomicUsize::new(0);
/// The key whose destructor tells of a thread's end, plus 1.
static END_KEY: AtomicU32 = AtomicU32::new(0);

pub fn all() -> impl Iterator<Item = &'static Thread> {
    THREADS.iter()
}

/// Each with its id.
pub fn running() -> impl Iterator<Item = (&'static Thread, u32)> {
    all().filter_map(|thread| Some((thread, thread.running_id()?)))
}

#[inline(always)]
pub fn current() -> Option<&'static Thread> {
    // SAFETY: null, or a record, which is never freed.
    unsafe { local::get().thread.load(Relaxed).as_ref() }
}

pub fn watch_for_ends() {
    let mut key = 0;
    // SAFETY: fills in the key, with neither lock nor allocation.
    if unsafe { libc::pthread_key_create(&raw mut key, Some(thread_ends)) } == 0 {
        END_KEY.store(key + 1, Relaxed);
    }
}

/// This thread's record, made now if need be.
pub fn attach(guard: &mut Guard) -> Result<&'static Thread> {
    if let Some(thread) = current() {
        return Ok(thread);
    }
    let thread = reserve()?;
    thread.launch.routine.store(0, Relaxed);
    thread.attach(guard);
    Ok(thread)
}

/// A record for a thread that is yet to [`Thread::attach`].
pub fn reserve() -> Result<&'static Thread> {
    if SPARE.load(Relaxed) == 0 && RECORDS.load(Relaxed).is_power_of_two() {
        // A thread can end unannounced. Looking only when the list has doubled keeps this cheap.
        for (thread, tid) in
            running().filter(|(_, tid)| process::thread_is_gone(state::pid(), *tid))
        {
            thread.mark_ending(tid);
        }
    }
    if SPARE.load(Relaxed) != 0
        && let Some(thread) = all().find(|thread| thread.take_if_spare())
    {
        SPARE.fetch_sub(1, Relaxed);
        return Ok(thread);
    }
    RECORDS.fetch_add(1, Relaxed);
    THREADS.push(Thread::default())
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

    fn mark_ending(&self, tid: u32) {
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
    pub fn attach(&'static self, guard: &mut Guard) {
        self.sampler.begin(self.launch.routine.load(Relaxed));
        self.owner.store(process::tid().unwrap_or(ENDING - 1), SeqCst);
        local::get().thread.store(core::ptr::from_ref(self).cast_mut(), Relaxed);
        self.signal_stack.install();
        masks::hide_blocked(guard.mask);
        sampling::clocks::thread_began(self);
        // libc allocates for keys from 32 up, which only a thread's very start can afford.
        let may_allocate = self.launch.routine.load(Relaxed) != 0;
        if let Some(key) =
            END_KEY.load(Relaxed).checked_sub(1).filter(|key| *key < 32 || may_allocate)
        {
            // SAFETY: the key is ours, and its destructor ignores the value.
            unsafe { libc::pthread_setspecific(key, core::ptr::from_ref(self).cast()) };
        }
    }
}

extern "C" fn thread_ends(_: *mut c_void) {
    crate::control::enter(|_| {
        if let Some(thread) = current() {
            thread.mark_ending(thread.id());
            sampling::thread_ends(thread);
        }
    });
}

/// In a forked child, frees every record but the caller's, and empties them all.
///
/// # Safety
/// The caller is the only thread.
pub unsafe fn forget_in_child() {
    SPARE.store(0, Relaxed);
    for thread in all() {
        // SAFETY: as the caller promised.
        unsafe { thread.arcs.clear_in_child() };
        thread.sampler.clear_in_child();
        if current().is_some_and(|own| core::ptr::eq(own, thread)) {
            thread.owner.store(process::tid().unwrap_or(ENDING - 1), SeqCst);
        } else {
            thread.release();
        }
    }
}
