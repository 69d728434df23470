//! Sampled CPU time.
//!
//! [`clocks`] signal each thread. Its `observer` then takes a sample, and its `recorder` stores that
//! in [`stacks`], with the weight that its `ledger` gives. The [`ring`] keeps when that was.

pub mod clocks;
mod kernel;
mod ledger;
mod observer;
mod recorder;
mod rhythm;
pub mod ring;
mod short_processes;
mod short_threads;
pub mod stacks;
mod unwind;

use core::sync::atomic::Ordering::Relaxed;

use crate::arch::signal_frame;
use crate::guard::Guard;
use crate::life_cycle::Part;
use crate::modules::{self, Frame};
use crate::os::{clock, fork::NewChild, process};
use crate::settings::{self, Clock};
use crate::signals::cause::Source;
use crate::state::{self, Phase};
use crate::threads::{self, Thread};
use clocks::Engine;
use observer::{OBSERVERS, Observer};
use recorder::{RECORDERS, Recorder, THREADS_SAMPLED};
pub use recorder::{SAMPLES, SHORTENED_SAMPLES};
use stacks::STORE;

/// Handles a clock's signal, which interrupted the calling thread at `context`. `is_new` says that
/// it is the first that the runtime has seen of the thread.
pub fn on_signal(
    guard: &Guard,
    thread: &Thread,
    is_new: bool,
    source: Source,
    context: &libc::ucontext_t,
) {
    crate::patching::on_sample(guard, clocks::has_met(clocks::Obstacle::Sandbox));
    observer::observe(guard, thread, is_new, source, context);
    if source == Source::ProcessTimer {
        clocks::let_program_advance(guard, signal_frame::interrupted_address(context));
    }
}

/// Starts the clocks of a process that another profiled one has started, and that may well end
/// within milliseconds. See `short_processes`.
pub fn start_as_one_of_many(guard: &Guard) {
    clocks::begin_process(settings::get().clock != Clock::Itimer);
    clocks::start(guard);
    if let Some(thread) = threads::current()
        && clocks::OF_THREADS.get(thread).is_some_and(|it| it.own_timer.is_running())
        && let Some(recorder) = RECORDERS.get(thread)
    {
        // No tick can find the time so far, which went into the fork and our own start.
        let now = clock::own_cpu_time().unwrap_or(0);
        let mut recorder = recorder.take(guard);
        recorder.reset(now);
        recorder.youth.begin(now, clocks::kernel_tick());
    }
}

/// Weighs the samples that have no weight yet. Call before the stacks' times are read.
pub fn settle(guard: &Guard) {
    for_each_thread(guard, &|recorder, now| recorder.settle(now));
}

/// Gives away each thread's CPU time since its last sample. Call before a last profile.
pub fn attribute_unsampled_time(guard: &Guard) {
    for_each_thread(guard, &|recorder, now| recorder.close(guard, now));
    short_threads::attribute_waiting_time();
}

/// Calls `visit` with the recorder of each running thread, and its CPU time.
fn for_each_thread(guard: &Guard, visit: &dyn Fn(&mut Recorder, u64)) {
    threads::running().for_each(|(thread, tid)| visit_thread(guard, thread, tid, visit));
}

fn visit_thread(guard: &Guard, thread: &Thread, tid: u32, visit: &dyn Fn(&mut Recorder, u64)) {
    if let (Some(recorder), Ok(now)) = (RECORDERS.get(thread), clock::read(clock::of_thread(tid))) {
        visit(&mut recorder.take(guard), now);
    }
}

pub struct Sampling;

impl Part for Sampling {
    fn start(&self, _: &Guard) {
        STORE.prepare();
        clocks::begin_process(false);
    }

    fn resuming(&self, guard: &Guard) {
        for_each_thread(guard, &|recorder, now| recorder.ledger.resume(now));
    }

    /// The clocks run on through a pause, so that windows shorter than a period get their samples.
    fn phase_changed(&self, guard: &Guard, _: Phase) {
        if state::phase() != Phase::Running {
            for_each_thread(guard, &|recorder, now| recorder.ledger.pause(now));
        }
    }

    fn reset(&self, guard: &Guard) {
        for_each_thread(guard, &|recorder, now| recorder.reset(now));
        short_threads::clear();
    }

    fn thread_begins(&self, guard: &mut Guard, thread: &'static Thread) {
        clocks::thread_begins(guard, thread);
        let (Ok(recorder), Ok(observer)) =
            (RECORDERS.get_or_create(thread), OBSERVERS.get_or_create(thread))
        else {
            return;
        };
        let (now, routine) = match thread.launch.routine.load(Relaxed) {
            // The thread may have run for long before the runtime met it.
            0 => (clock::own_cpu_time().unwrap_or(0), None),
            // SAFETY: the thread is about to run this function.
            routine => (0, Some(Frame::inside(unsafe { modules::find(guard, routine) }, routine))),
        };
        let name = process::thread_name();
        *recorder.take(guard) = Recorder::new(thread.id(), name, now, routine);
        *observer.take(guard) = Observer::default();
    }

    fn thread_ends(&self, guard: &Guard, thread: &'static Thread) {
        clocks::thread_ends(guard, thread);
        visit_thread(guard, thread, thread.id(), &|recorder, now| recorder.close(guard, now));
    }

    fn unload_ends(&self, _: &Guard, any_module_gone: bool) {
        if any_module_gone {
            unwind::forget_rules();
        }
    }

    fn forked(&self, _: &Guard, child: &NewChild) {
        clocks::forget(child);
        // Another thread's are made afresh when a new thread gets its record.
        RECORDERS.all().for_each(|recorder| drop(recorder.take_over(child)));
        OBSERVERS.all().for_each(|observer| drop(observer.take_over(child)));
        if let Some(thread) = threads::current()
            && let (Some(recorder), Some(observer)) = (RECORDERS.get(thread), OBSERVERS.get(thread))
        {
            // A child's CPU clock starts at 0.
            *recorder.take_over(child).0 =
                Recorder::new(thread.id(), process::thread_name(), 0, None);
            *observer.take_over(child).0 = Observer::default();
        }
        STORE.clear(child);
        ring::RING.clear(child);
        short_threads::forked(child);
        SAMPLES.store(0, Relaxed);
        SHORTENED_SAMPLES.store(0, Relaxed);
        THREADS_SAMPLED.store(0, Relaxed);
    }
}
