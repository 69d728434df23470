//! Sampled CPU time.
//!
//! A timer only picks the moment. A sample weighs all the CPU time that its thread has used since
//! the last one, so a late or missed tick loses no time.

pub mod clocks;
mod short_processes;
mod short_threads;
pub mod stacks;
mod thread;
mod unwind;

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::arch::registers::Registers;
use crate::guard::{self, Guard};
use crate::life_cycle::Part;
use crate::modules::{self, Frame};
use crate::os::{clock, fork::NewChild};
use crate::settings::{self, Clock};
use crate::signals::cause::Tick;
use crate::state::{self, Phase};
use crate::threads::{self, Thread};
use stacks::STORE;
use thread::{SAMPLERS, THREADS_SAMPLED, ThreadSampler};

pub static SAMPLES: AtomicU64 = AtomicU64::new(0);
/// The samples whose stack was cut to its innermost frame, because the store was full.
pub static SHORTENED_SAMPLES: AtomicU64 = AtomicU64::new(0);

fn own_cpu_time() -> Option<u64> {
    clock::read(libc::CLOCK_THREAD_CPUTIME_ID).ok()
}

/// Handles a timer's tick, which interrupted the calling thread at `registers`.
/// `is_new` says that this tick is the first that the runtime has seen of the thread.
pub fn tick(guard: &Guard, thread: &Thread, is_new: bool, tick: Tick, registers: Registers) {
    crate::patching::wait_for_writer(guard);
    let Some(sampler) = SAMPLERS.get(thread) else { return };
    if is_new {
        sampler.add_unattributed(clocks::period());
    }
    // `ITIMER_PROF` may be running for the sake of another thread.
    if tick == Tick::Thread || !sampler.timer.exists() {
        take_sample(guard, thread, sampler, registers);
    }
    if tick == Tick::Process {
        clocks::let_program_advance(guard, registers.pc());
    } else if let Some(excess) = sampler.youth.age() {
        sampler.take_unattributed(sampler.attributed_until() + excess);
        clocks::youth_has_ended(guard, sampler);
    }
}

#[inline(never)]
fn take_sample(guard: &Guard, thread: &Thread, sampler: &ThreadSampler, registers: Registers) {
    if state::phase() != Phase::Running {
        return;
    }
    let now = own_cpu_time().unwrap_or_else(|| sampler.attributed_until() + clocks::period());
    let is_first = !sampler.was_sampled.load(Relaxed);
    let label = sampler.label(thread.id(), now);
    let mut stack = unwind::Stack::new();
    let (mut room, mut frames) = (Some(&mut stack), None);
    let mut unwind = || frames = room.take().map(|stack| stack.capture(guard, registers));
    // SAFETY: unwinding takes no lock, and a module joins the list in one step.
    unsafe { guard::try_reading(guard, &mut unwind) };
    // After a fault, the time goes to the next sample.
    let Some(frames) = frames else { return };

    let (id, was_shortened) = STORE.intern(label, frames);
    let nanos = sampler.take_unattributed(now);
    STORE.add_time(id, if is_first { sampler.youth.first_weight(nanos) } else { nanos });
    sampler.last_stack.store(id, Relaxed);
    SAMPLES.fetch_add(1, Relaxed);
    SHORTENED_SAMPLES.fetch_add(was_shortened.into(), Relaxed);
    if is_first && let Some(routine) = sampler.routine() {
        short_threads::first_sample(routine, label, frames);
    }
}

/// Starts the timers of a process that another profiled one has started, and that may well end
/// within milliseconds. See `short_processes`.
pub fn start_as_one_of_many(guard: &Guard) {
    let sampler = threads::current().and_then(|thread| SAMPLERS.get(thread));
    if let Some(sampler) = sampler.filter(|_| settings::get().clock != Clock::Itimer) {
        // No tick can find the time so far, which went into the fork and our own start.
        let now = own_cpu_time().unwrap_or(0);
        sampler.start_from(now, None);
        sampler.youth.begin(now, clock::kernel_tick());
    }
    clocks::start(guard);
}

/// Adds each thread's CPU time since its last sample to that sample's stack; `short_threads` deals
/// with threads that have none. Call before a last profile.
pub fn attribute_unsampled_time(guard: &Guard) {
    for (thread, tid) in threads::running() {
        if let Some(sampler) = SAMPLERS.get(thread) {
            sampler.attribute_unsampled_time(guard, tid);
        }
    }
    short_threads::attribute_waiting_time();
}

/// Calls `visit` with each running thread's sampler and CPU time.
fn for_each_thread(visit: fn(&ThreadSampler, u64)) {
    for (thread, tid) in threads::running() {
        if let (Some(sampler), Ok(now)) = (SAMPLERS.get(thread), clock::read(clock::of_thread(tid)))
        {
            visit(sampler, now);
        }
    }
}

pub struct Sampling;

impl Part for Sampling {
    fn start(&self, _: &Guard) {
        STORE.prepare();
    }

    fn resuming(&self, _: &Guard) {
        for_each_thread(ThreadSampler::resume);
    }

    /// The timers run on through a pause, so that windows shorter than a period get their samples.
    fn phase_changed(&self, _: &Guard, previous: Phase) {
        if previous == Phase::Running && state::phase() != Phase::Running {
            for_each_thread(ThreadSampler::pause);
        }
    }

    fn reset(&self, _: &Guard) {
        for_each_thread(ThreadSampler::discard_unsampled_time);
        short_threads::clear();
    }

    fn thread_begins(&self, guard: &mut Guard, thread: &'static Thread) {
        let Ok(sampler) = SAMPLERS.get_or_create(thread) else { return };
        match thread.launch.routine.load(Relaxed) {
            // The thread may have run for long before the runtime met it.
            0 => sampler.start_from(own_cpu_time().unwrap_or(0), None),
            routine => {
                // SAFETY: the thread is about to run this function.
                let module = unsafe { modules::find(guard, routine) };
                sampler.start_from(0, Some(Frame::inside(module, routine)));
            }
        }
        clocks::thread_begins(guard, sampler, thread.id());
    }

    fn thread_ends(&self, guard: &Guard, thread: &'static Thread) {
        if let Some(sampler) = SAMPLERS.get(thread) {
            clocks::thread_ends(guard, sampler);
            sampler.attribute_unsampled_time(guard, thread.id());
        }
    }

    fn unload_ends(&self, _: &Guard, any_module_gone: bool) {
        if any_module_gone {
            unwind::forget_rules();
        }
    }

    fn forked(&self, _: &Guard, child: &NewChild) {
        clocks::forget(child);
        for sampler in SAMPLERS.all() {
            // A child's CPU clock starts at 0.
            sampler.start_from(0, None);
            sampler.refuses_timer.store(false, Relaxed);
        }
        STORE.clear(child);
        short_threads::clear();
        SAMPLES.store(0, Relaxed);
        SHORTENED_SAMPLES.store(0, Relaxed);
        THREADS_SAMPLED.store(0, Relaxed);
    }
}
