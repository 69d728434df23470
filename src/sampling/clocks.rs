//! The timers that ask for samples.
//!
//! A program linked with `-pg` starts on `ITIMER_PROF`, as under glibc. That timer can do harm: its
//! SIGPROF may be wanted or blocked by the program, it wakes a sleeping thread when the busy one has
//! the signal blocked, and it outlives `exec`. So at the first [`Obstacle`] the sampler changes to a
//! POSIX timer for each thread, which has none of these faults. Any other program starts on those.
//! `ITIMER_PROF` then serves only threads that cannot have a timer of their own.
//!
//! `ITIMER_PROF` lets the first kernel tick pass, so a young process has a thread timer beside it.

use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering::*};

use super::thread::{SAMPLERS, ThreadSampler};
use crate::guard::{Guard, Lock};
use crate::os::signal::{self, SignalSet};
use crate::os::timer::{self, Alarm, Schedule};
use crate::os::{self, Errno, Result, clock, fork::NewChild};
use crate::settings::{self, Clock};
use crate::signals::cause::{self, Cause, SAMPLER_HAS_PROCESS_TIMER};
use crate::signals::{actions, go, timer_signal};
use crate::{modules, state, threads};

/// A delay, in nanoseconds, so short that a timer fires at the first kernel tick that finds its
/// thread running.
const AT_ONCE: u64 = 10_000;
/// Each POSIX timer counts against `RLIMIT_SIGPENDING`. We use at most that limit divided by this.
const SHARE_OF_QUOTA: u64 = 4;
/// Under a lower limit than this, we use `ITIMER_PROF` if we can, and leave the whole quota to the
/// user's processes, which share it.
const SMALL_QUOTA: u64 = 256;

/// Something that the program does, for which `ITIMER_PROF` is unfit. Once met, it is never
/// cleared.
#[derive(Clone, Copy)]
pub enum Obstacle {
    /// It has more than one thread, or may get one that we do not see. `RGMON_CLOCK=itimer` ignores
    /// this obstacle.
    Threads = 1,
    /// It blocks or catches SIGPROF.
    SigprofInUse = 2,
    /// It sets the timer itself, or reads SIGPROF from a descriptor. We then never use the timer.
    TimerInUse = 4,
}

struct Clocks {
    are_running: bool,
    thread_timers: u64,
}

static CLOCKS: Lock<Clocks> = Lock::new(Clocks { are_running: false, thread_timers: 0 });
static OBSTACLES: AtomicU8 = AtomicU8::new(0);
static IS_LINKED_WITH_PG: AtomicBool = AtomicBool::new(false);
static HAS_USED_PROCESS_TIMER: AtomicBool = AtomicBool::new(false);
static KERNEL_TICK: AtomicU64 = AtomicU64::new(0);

fn wanted_period() -> u64 {
    clock::SECOND / u64::from(settings::get().hz)
}

/// The CPU time between samples.
pub fn period() -> u64 {
    wanted_period().max(KERNEL_TICK.load(Relaxed))
}

pub fn has_met(obstacle: Obstacle) -> bool {
    OBSTACLES.load(SeqCst) & obstacle as u8 != 0
}

/// Whether `ITIMER_PROF` is allowed at all, if only as a fallback. With Go it is not: Go calls
/// `execve` where no wrapper can stop the timer first.
fn may_use_process_timer() -> bool {
    settings::get().clock != Clock::Thread && !has_met(Obstacle::TimerInUse) && !go::is_present()
}

/// Whether `ITIMER_PROF` should be used in place of per-thread timers.
fn prefers_process_timer() -> bool {
    let is_base_clock = settings::get().clock == Clock::Itimer
        || IS_LINKED_WITH_PG.load(SeqCst) && !has_met(Obstacle::Threads);
    is_base_clock && may_use_process_timer() && !has_met(Obstacle::SigprofInUse)
}

/// Whether a SIGPROF that the program has no handler for should be ignored. It may be a last tick
/// of ours. Or a `-pg` program has set the timer, expecting the profiler to take its ticks.
pub fn is_harmless_tick(info: &libc::siginfo_t) -> bool {
    let is_expected = HAS_USED_PROCESS_TIMER.load(SeqCst) || IS_LINKED_WITH_PG.load(SeqCst);
    info.si_code == libc::SI_KERNEL && is_expected
}

/// Starts the timers, after looking for the obstacles that the program already has.
pub fn start(guard: &Guard) {
    KERNEL_TICK.store(clock::kernel_tick(), Relaxed);
    let is_armed = timer::profiling_timer_is_armed() && !SAMPLER_HAS_PROCESS_TIMER.load(SeqCst);
    let found = [
        (Obstacle::Threads, !os::libc::is_single_threaded()),
        (
            Obstacle::SigprofInUse,
            guard.mask.has(libc::SIGPROF) || actions::any_blocks(libc::SIGPROF),
        ),
        (Obstacle::TimerInUse, is_armed),
    ];
    for (obstacle, is_there) in found {
        OBSTACLES.fetch_or(if is_there { obstacle as u8 } else { 0 }, SeqCst);
    }
    let mut clocks = CLOCKS.take(guard);
    clocks.are_running = true;
    clocks.update();
}

/// Stops the timers, and drops a tick that is pending, which would outlive an `exec`.
pub fn stop(guard: &Guard) {
    let mut clocks = CLOCKS.take(guard);
    clocks.are_running = false;
    clocks.update();
    // A `-pg` program may have set the timer for the profiler's sake.
    if IS_LINKED_WITH_PG.load(SeqCst) && !actions::of_program(libc::SIGPROF).is_function() {
        let _ = timer::set_profiling_timer(0);
    }
}

/// Notes that the executable's start-up code has asked for profiling.
pub fn note_linked_with_pg(guard: &Guard) {
    if !IS_LINKED_WITH_PG.swap(true, SeqCst) {
        if modules::runtime_is_in_executable() && os::libc::may_start_unseen_threads() {
            OBSTACLES.fetch_or(Obstacle::Threads as u8, SeqCst);
        }
        CLOCKS.take(guard).update();
    }
}

/// Records an obstacle, and changes timers if it calls for that. Call before the program does what
/// the obstacle names.
pub fn give_way(guard: &Guard, obstacle: Obstacle) {
    if !has_met(obstacle) && !state::borrows_memory() {
        let mut clocks = CLOCKS.take(guard);
        OBSTACLES.fetch_or(obstacle as u8, SeqCst);
        clocks.update();
    }
}

/// Stops or restarts the threads' timers, for a moment in which their signal has another handler.
pub fn hold_thread_timers(guard: &Guard, hold: bool) {
    let mut clocks = CLOCKS.take(guard);
    if hold {
        SAMPLERS.all().for_each(|sampler| clocks.stop_timer(sampler));
    } else {
        clocks.update();
    }
}

/// Keeps ticks of `ITIMER_PROF` from starving the program. Call after each, with the address that
/// it interrupted.
///
/// To deliver SIGPROF, the kernel searches all the signals that are queued for the process. With
/// tens of thousands, that takes longer than a period, so the next tick is already due and the
/// program never runs. Two ticks at one address may mean that, so the period then starts afresh.
pub(super) fn let_program_advance(guard: &Guard, pc: usize) {
    static LAST_INTERRUPTED: AtomicUsize = AtomicUsize::new(0);
    if LAST_INTERRUPTED.swap(pc, Relaxed) == pc
        && let Some(mut clocks) = CLOCKS.try_take(guard)
        && SAMPLER_HAS_PROCESS_TIMER.load(SeqCst)
        && signal::is_pending(libc::SIGPROF)
    {
        clocks.set_process_timer(false);
        clocks.set_process_timer(true);
    }
}

/// Deletes one thread's timer, as the program has run out of its quota of signals. False if there
/// is none to delete.
pub fn release_one_timer(guard: &Guard) -> bool {
    let mut clocks = CLOCKS.take(guard);
    let Some(sampler) = SAMPLERS.all().find(|sampler| sampler.timer.exists()) else { return false };
    clocks.stop_timer(sampler);
    clocks.fall_back(Errno(libc::EAGAIN));
    true
}

/// Whether the calling thread is one of libc's own, which keep the timer signal blocked.
pub fn is_libc_helper() -> bool {
    let sampler = threads::current().and_then(|thread| SAMPLERS.get(thread));
    sampler.is_some_and(|sampler| sampler.refuses_timer.load(Relaxed))
}

pub(super) fn thread_begins(guard: &Guard, sampler: &ThreadSampler, tid: u32) {
    let mut clocks = CLOCKS.take(guard);
    // The record's last thread may have ended unannounced.
    clocks.stop_timer(sampler);
    // One of libc's own threads may wait for this signal, and would take a tick for its own.
    sampler.refuses_timer.store(guard.mask.has(timer_signal()), Relaxed);
    if clocks.are_running
        && !prefers_process_timer()
        && let Err(error) = clocks.start_timer(sampler, tid, AT_ONCE)
    {
        clocks.fall_back(error);
    }
}

/// Replaces the timer that fired at every kernel tick with what the situation calls for.
pub(super) fn youth_has_ended(guard: &Guard, sampler: &ThreadSampler) {
    let mut clocks = CLOCKS.take(guard);
    clocks.stop_timer(sampler);
    clocks.update();
}

pub(super) fn thread_ends(guard: &Guard, sampler: &ThreadSampler) {
    CLOCKS.take(guard).stop_timer(sampler);
}

/// Forgets all timers after a fork, without deleting them. A child inherits no timer, and the ids
/// of ours may come to name the program's.
pub(super) fn forget(child: &NewChild) {
    *CLOCKS.take_over(child).0 = Clocks { are_running: false, thread_timers: 0 };
    SAMPLER_HAS_PROCESS_TIMER.store(false, SeqCst);
    SAMPLERS.all().for_each(|sampler| sampler.timer.forget());
}

impl Clocks {
    /// Starts and stops timers until they are those that the situation calls for.
    fn update(&mut self) {
        let (are_running, prefers_process_timer) = (self.are_running, prefers_process_timer());
        let needs_timer = |sampler: &ThreadSampler| {
            are_running && (!prefers_process_timer || sampler.youth.lasts())
        };
        SAMPLERS.all().filter(|it| !needs_timer(it)).for_each(|sampler| self.stop_timer(sampler));
        let mut outcome = Ok(());
        for (thread, tid) in threads::running() {
            if let Some(sampler) = SAMPLERS.get(thread)
                && needs_timer(sampler)
                && !sampler.timer.exists()
            {
                match self.start_timer(sampler, tid, wanted_period()) {
                    // The thread has ended unannounced.
                    Err(Errno::INVALID) => {}
                    started => outcome = outcome.and(started),
                }
            }
        }
        match outcome {
            Ok(()) => self.set_process_timer(are_running && prefers_process_timer),
            Err(error) => self.fall_back(error),
        }
    }

    /// Starts `ITIMER_PROF` for the sake of a thread that cannot have a timer of its own, or warns
    /// if that is not allowed.
    fn fall_back(&mut self, error: Errno) {
        self.set_process_timer(may_use_process_timer());
        if !may_use_process_timer() {
            warn_once!("cannot start a thread's sampling timer: {error}");
        }
    }

    fn set_process_timer(&mut self, on: bool) {
        if on == SAMPLER_HAS_PROCESS_TIMER.load(SeqCst) {
            return;
        }
        if on {
            HAS_USED_PROCESS_TIMER.store(true, SeqCst);
            SAMPLER_HAS_PROCESS_TIMER.store(true, SeqCst);
            if let Err(error) = timer::set_profiling_timer(wanted_period()) {
                warn_once!("cannot start the sampling timer: {error}");
            }
        } else if timer::set_profiling_timer(0).is_ok() {
            drop_pending_tick();
            SAMPLER_HAS_PROCESS_TIMER.store(false, SeqCst);
        }
    }

    fn start_timer(&mut self, sampler: &ThreadSampler, tid: u32, first: u64) -> Result {
        if sampler.refuses_timer.load(Relaxed) {
            return Ok(());
        }
        let quota = signal::pending_limit();
        if self.thread_timers >= quota / SHARE_OF_QUOTA
            || quota < SMALL_QUOTA && may_use_process_timer()
        {
            return Err(Errno(libc::EAGAIN));
        }
        let alarm = Alarm { signal: timer_signal(), value: cause::THREAD_TICK, thread: Some(tid) };
        let schedule = match sampler.youth.lasts() {
            true => Schedule { first: AT_ONCE, period: AT_ONCE },
            false => Schedule { first, period: wanted_period() },
        };
        // Without this timer, the samples are too far apart to be weighed as a young process's.
        let started = sampler.timer.start(clock::of_thread(tid), alarm, schedule);
        started.inspect_err(|_| sampler.youth.end())?;
        self.thread_timers += 1;
        Ok(())
    }

    fn stop_timer(&mut self, sampler: &ThreadSampler) {
        self.thread_timers -= u64::from(sampler.timer.exists());
        sampler.timer.stop();
    }
}

/// Takes a pending SIGPROF, and puts it back unless it is ours.
fn drop_pending_tick() {
    if let Ok(info) = signal::wait(SignalSet::of(libc::SIGPROF), Some(&clock::to_timespec(0)))
        && cause::of(&info) == Cause::Program
    {
        let _ = signal::send_again(&info);
    }
}
