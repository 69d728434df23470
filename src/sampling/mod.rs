//! Sampled time. A timer only picks the moment: a sample weighs all the CPU time that its thread has
//! used since the last one, so a late or missed tick loses nothing.

pub mod clocks;
mod short_threads;
pub mod stacks;
mod unwind;

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use crate::arch::registers::Registers;
use crate::modules::{self, Frame};
use crate::os::{clock, process, timer::Timer};
use crate::state::{self, Phase};
use crate::threads::{self, Thread, guard::Guard};
use stacks::{Label, MAX_DEPTH, STORE};

/// Past this many, a thread's id is left out of its samples until it has used a second. Otherwise
/// a server with a thread for each request would fill the stack store with copies.
const LABELLED_THREADS: u32 = 1000;
/// Unwinding a very deep stack may take at most one part in this many of a thread's time.
const UNWINDING_SHARE: u64 = 30;

pub static SAMPLES: AtomicU64 = AtomicU64::new(0);
pub static SHORTENED_SAMPLES: AtomicU64 = AtomicU64::new(0);
static THREADS_SAMPLED: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tick {
    Process,
    Thread,
}

/// Times are readings of the thread's CPU clock. Other threads change them at a pause or an end.
#[derive(Default)]
pub struct ThreadSampler {
    timer: Timer,
    charged_until: AtomicU64,
    paused_at: AtomicU64,
    rest_until: AtomicU64,
    last_stack: AtomicU32,
    was_sampled: AtomicBool,
    is_labelled: AtomicBool,
    /// The frame of the thread's routine, or 0.
    routine: AtomicU64,
}

fn own_clock() -> Option<u64> {
    clock::read(libc::CLOCK_THREAD_CPUTIME_ID).ok()
}

impl ThreadSampler {
    /// Starts on the calling thread, which has just begun unless `routine` is 0.
    pub fn begin(&self, routine: usize) {
        self.timer.stop();
        self.start_from(if routine == 0 { own_clock().unwrap_or(0) } else { 0 });
        self.name_routine(routine);
    }

    pub fn name_routine(&self, routine: usize) {
        let frame = if routine == 0 { 0 } else { Frame::inside(modules::find(routine), routine).0 };
        self.routine.store(frame, Relaxed);
    }

    /// The child's clock starts at 0.
    pub fn clear_in_child(&self) {
        self.timer.forget();
        self.start_from(0);
        self.routine.store(0, Relaxed);
    }

    fn start_from(&self, now: u64) {
        self.charged_until.store(now, Relaxed);
        self.paused_at.store(now, Relaxed);
        self.rest_until.store(0, Relaxed);
        self.was_sampled.store(false, Relaxed);
        self.last_stack.store(0, Relaxed);
    }

    fn take_owed(&self, now: u64) -> u64 {
        now.saturating_sub(self.charged_until.fetch_max(now, Relaxed))
    }

    fn routine(&self) -> Option<Frame> {
        Some(self.routine.load(Relaxed)).filter(|routine| *routine != 0).map(Frame)
    }

    /// Gives the time since the last sample to that sample.
    fn settle(&self, tid: u32) {
        let stack = self.last_stack.load(Relaxed);
        let until = match state::phase() {
            _ if stack == 0 && self.routine().is_none() => return,
            Phase::Running => clock::read(clock::of_thread(tid)).unwrap_or(0),
            _ => self.paused_at.load(Relaxed),
        };
        match self.routine().filter(|_| stack == 0) {
            Some(routine) => short_threads::add_unsampled(routine, self.take_owed(until)),
            None => STORE.add_time(stack, self.take_owed(until)),
        }
    }

    fn label(&self, tid: u32, now: u64) -> Label {
        if !self.was_sampled.swap(true, Relaxed) {
            let count = |sampled: u32| (sampled < LABELLED_THREADS).then_some(sampled + 1);
            self.is_labelled
                .store(THREADS_SAMPLED.fetch_update(Relaxed, Relaxed, count).is_ok(), Relaxed);
        }
        let is_labelled = self.is_labelled.load(Relaxed) || now >= clock::SECOND;
        Label { name: process::thread_name(), tid: if is_labelled { tid } else { 0 } }
    }

    fn record(&self, label: Label, frames: &[Frame], nanos: u64) -> u32 {
        let (stack, shortened) = STORE.intern(label, frames);
        STORE.add_time(stack, nanos);
        SAMPLES.fetch_add(1, Relaxed);
        SHORTENED_SAMPLES.fetch_add(shortened.into(), Relaxed);
        stack
    }
}

#[inline(never)]
pub fn sample(guard: &mut Guard, tick: Tick, context: &mut libc::ucontext_t) {
    let is_new = threads::current().is_none();
    let Ok(thread) = threads::attach(guard) else { return };
    thread.signal_stack.install_on_return(context);
    let sampler = &thread.sampler;
    if is_new {
        let before = sampler.charged_until.load(Relaxed).saturating_sub(clocks::period());
        sampler.charged_until.store(before, Relaxed);
    }
    if tick == Tick::Thread || clocks::accept_process_tick(thread) {
        take_sample(thread, Registers::interrupted(context));
    }
}

/// Never inlined, so that the frame which `registers` describe stays as it is.
#[inline(never)]
fn take_sample(thread: &Thread, registers: Registers) {
    if state::phase() != Phase::Running {
        return;
    }
    let sampler = &thread.sampler;
    let now = own_clock().unwrap_or_else(|| sampler.charged_until.load(Relaxed) + clocks::period());
    if now < sampler.rest_until.load(Relaxed) {
        return;
    }
    let is_first = !sampler.was_sampled.load(Relaxed);
    let (label, nanos) = (sampler.label(thread.id(), now), sampler.take_owed(now));
    let mut stack = unwind::Stack::new();
    let frames = stack.capture(registers);
    sampler.last_stack.store(sampler.record(label, frames, nanos), Relaxed);
    if let Some(routine) = sampler.routine().filter(|_| is_first) {
        short_threads::first_sample(routine, label, frames);
    }
    if stack.depth > MAX_DEPTH {
        let cost = own_clock().unwrap_or(now).saturating_sub(now);
        sampler.rest_until.store(now + cost * UNWINDING_SHARE, Relaxed);
    }
}

/// For a tick that interrupted the runtime itself, which takes the sample as it leaves the guard.
pub fn postpone(tick: Tick) {
    if threads::current()
        .is_some_and(|thread| tick == Tick::Thread || !thread.sampler.timer.exists())
    {
        threads::local::get().owes_sample.store(true, Relaxed);
    }
}

#[inline(never)]
pub fn sample_here() {
    if let Some(thread) = threads::current() {
        take_sample(thread, Registers::here());
    }
}

pub fn thread_ends(thread: &Thread) {
    thread.sampler.timer.stop();
    thread.sampler.settle(thread.id());
}

fn with_each_clock(visit: impl Fn(&ThreadSampler, u64)) {
    for (thread, tid) in threads::running() {
        if let Ok(now) = clock::read(clock::of_thread(tid)) {
            visit(&thread.sampler, now);
        }
    }
}

/// The timers run on through a pause, so that windows shorter than a period get their samples.
pub fn pause() {
    with_each_clock(|sampler, now| sampler.paused_at.store(now, Relaxed));
}

pub fn resume() {
    with_each_clock(|sampler, now| {
        let owed = sampler.take_owed(sampler.paused_at.load(Relaxed));
        sampler.charged_until.store(now.saturating_sub(owed), Relaxed);
    });
}

/// Places the time that no sample has taken, before a last profile.
pub fn settle() {
    threads::running().for_each(|(thread, tid)| thread.sampler.settle(tid));
    short_threads::settle();
}

/// Drops the time that no sample has taken, at a reset.
pub fn forgive() {
    with_each_clock(|sampler, now| {
        sampler.take_owed(now);
        sampler.paused_at.store(now, Relaxed);
        sampler.last_stack.store(0, Relaxed);
    });
    short_threads::forget();
}

/// # Safety
/// The caller is the only thread.
pub unsafe fn forget_in_child() {
    // SAFETY: as the caller promised.
    unsafe { STORE.clear_in_child() };
    short_threads::forget();
    SAMPLES.store(0, Relaxed);
    SHORTENED_SAMPLES.store(0, Relaxed);
    THREADS_SAMPLED.store(0, Relaxed);
}
