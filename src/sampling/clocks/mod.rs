//! Chooses the clocks that ask each thread for samples. It runs inside the guard, in ordinary code
//! and in signal handlers.
//!
//! Each thread has a timer that fires at the kernel's tick. A program linked with `-pg` starts on
//! `ITIMER_PROF`, as under glibc. That timer can do harm: its SIGPROF may be wanted or blocked by
//! the program, it wakes a sleeping thread when the busy one has the signal blocked, and it outlives
//! `exec`. So at the first [`Obstacle`] each thread gets a timer of its own, which has none of these
//! faults. Any other program starts on those. `ITIMER_PROF` then serves only threads that cannot
//! have one. It lets the first kernel tick pass, so a young process has both.
//!
//! Beside its timer, a thread has the fine clock wherever that is allowed and does no harm.

mod engine;
mod fine;
mod process_timer;
mod thread_timer;

use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, Ordering::*};

use crate::guard::{Guard, Lock};
use crate::os::signal::{self, SignalSet};
use crate::os::timer::{self, Schedule};
use crate::os::{self, Errno, clock, fork::NewChild};
use crate::settings::{self, Clock};
use crate::signals::cause::SAMPLER_HAS_PROCESS_TIMER;
use crate::signals::{FINE_SIGNAL, actions, go, timer_signal};
use crate::threads::{self, PerThread, Thread};
use crate::{modules, state};
pub use engine::Engine;
use fine::FineClock;
use process_timer::ProcessTimer;
use thread_timer::ThreadTimer;

/// A delay, in nanoseconds, so short that a timer fires at the first kernel tick that finds its
/// thread running.
const AT_ONCE: u64 = 10_000;
/// Under a lower `RLIMIT_SIGPENDING` than this, we use `ITIMER_PROF` if we can, and leave the whole
/// quota to the user's processes, which share it.
const SMALL_QUOTA: u64 = 256;
/// Where the kernel claims a finer tick than this, its claim says nothing about its CPU timers.
const SHORTEST_TICK: u64 = 1_000_000;
/// The fine clock samples this much of a process's CPU time at its starting rate.
const START: u64 = 64_000_000;
/// A thread that unblocks the fine clock's signal gets that clock back at once, so many times. Later
/// it waits for a tick, since it may be blocking signals in a loop.
const PROMPT_RESTARTS: u32 = 4;

/// Something that the program does, for which a clock is unfit. Once met, it is never cleared.
#[derive(Clone, Copy)]
pub enum Obstacle {
    /// It has more than one thread, or may get one that we do not see. `RGMON_CLOCK=itimer` ignores
    /// this obstacle.
    Threads = 1,
    /// It blocks or catches SIGPROF.
    SigprofInUse = 2,
    /// It sets `ITIMER_PROF` itself, or reads SIGPROF from a descriptor. We then never use that.
    TimerInUse = 4,
    /// It catches SIGURG, as Go does. One of its own would be lost while one of ours is pending.
    SigurgInUse = 8,
    /// It installs a seccomp filter, perhaps for all threads at once.
    Sandbox = 16,
}

/// One thread's engines, and what decides between them.
#[derive(Default)]
pub struct ThreadClocks {
    pub fine: FineClock,
    pub own_timer: ThreadTimer,
    process_timer: ProcessTimer,
    /// It is one of libc's own threads, which may wait for the timer's signal.
    is_libc_helper: AtomicBool,
    /// Its timer fires at every kernel tick, whatever the rate.
    wants_every_tick: AtomicBool,
    /// It is about to block the fine clock's signal, so a sample must not start that clock.
    is_about_to_block: AtomicBool,
    /// The id of a new thread whose creator has started the fine clock for it.
    prepared_for: AtomicU32,
    restarts: AtomicU32,
}

pub static OF_THREADS: PerThread<ThreadClocks> = PerThread::new();
/// Whether the clocks are running. Whoever changes an engine holds this.
static ARE_RUNNING: Lock<bool> = Lock::new(false);
static OBSTACLES: AtomicU8 = AtomicU8::new(0);
static IS_LINKED_WITH_PG: AtomicBool = AtomicBool::new(false);
static HAS_USED_FINE_CLOCK: AtomicBool = AtomicBool::new(false);
static KERNEL_TICK: AtomicU64 = AtomicU64::new(0);
/// The fine clock's period at the start of the process, and how much of that start is left.
static START_PERIOD: AtomicU64 = AtomicU64::new(0);
static START_LEFT: AtomicU64 = AtomicU64::new(0);

pub fn wanted_period() -> u64 {
    clock::SECOND / u64::from(settings::get().hz)
}

pub fn kernel_tick() -> u64 {
    KERNEL_TICK.load(Relaxed)
}

/// The CPU time between the ticks of a thread's timer.
pub fn tick_period() -> u64 {
    wanted_period().max(kernel_tick())
}

/// The CPU time between samples.
pub fn period() -> u64 {
    if HAS_USED_FINE_CLOCK.load(Relaxed) { wanted_period() } else { tick_period() }
}

fn fine_period() -> u64 {
    match START_LEFT.load(Relaxed) {
        0 => wanted_period(),
        _ => wanted_period().min(START_PERIOD.load(Relaxed)),
    }
}

/// Notes a sample of the fine clock, which uses up some of the start.
pub fn note_fine_sample(period: u64) {
    HAS_USED_FINE_CLOCK.store(true, Relaxed);
    let use_up = |left: u64| (left != 0).then(|| left.saturating_sub(period));
    let _ = START_LEFT.fetch_update(Relaxed, Relaxed, use_up);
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

pub fn may_start_fine_clock() -> bool {
    settings::get().clock == Clock::Auto && !has_met(Obstacle::SigurgInUse) && !fine::is_refused()
}

/// Whether a SIGPROF that the program has no handler for should be ignored. It may be a last tick
/// of ours. Or a `-pg` program has set the timer, expecting the profiler to take its ticks.
pub fn is_harmless_tick(info: &libc::siginfo_t) -> bool {
    let is_expected = process_timer::was_used() || IS_LINKED_WITH_PG.load(SeqCst);
    info.si_code == libc::SI_KERNEL && is_expected
}

fn own() -> Option<(&'static ThreadClocks, u32)> {
    let thread = threads::current()?;
    Some((OF_THREADS.get(thread)?, thread.running_id()?))
}

/// Call before the first [`start`] of a process. One that may end within milliseconds is sampled at
/// least as often as the kernel ticks, until [`ThreadClocks::end_every_tick`].
pub fn begin_process(may_be_short: bool) {
    KERNEL_TICK.store(clock::kernel_tick().max(SHORTEST_TICK), Relaxed);
    let asked = settings::get().start_hz.map(|hz| clock::SECOND / u64::from(hz));
    let period = asked.or(Some(kernel_tick()).filter(|_| may_be_short));
    START_PERIOD.store(period.unwrap_or(0), Relaxed);
    START_LEFT.store(period.map_or(0, |_| START), Relaxed);
    if let Some((clocks, _)) = own() {
        clocks.wants_every_tick.store(may_be_short, Relaxed);
    }
}

/// Starts the clocks, after looking for the obstacles that the program already has.
pub fn start(guard: &Guard) {
    let is_armed = timer::profiling_timer_is_armed() && !SAMPLER_HAS_PROCESS_TIMER.load(SeqCst);
    let blocks_sigprof = guard.mask.has(libc::SIGPROF) || actions::any_blocks(libc::SIGPROF);
    // Go may install its handlers by raw system calls.
    let is_go = modules::executable().is_some_and(|executable| executable.is_go);
    let found = [
        (Obstacle::Threads, !os::libc::is_single_threaded()),
        (Obstacle::SigprofInUse, blocks_sigprof),
        (Obstacle::TimerInUse, is_armed),
        (Obstacle::SigurgInUse, is_go || actions::of_program(FINE_SIGNAL).is_function()),
    ];
    for (obstacle, is_there) in found {
        OBSTACLES.fetch_or(if is_there { obstacle as u8 } else { 0 }, SeqCst);
    }
    let mut are_running = ARE_RUNNING.take(guard);
    *are_running = true;
    update_all();
    // Any other thread gets it at its next tick, which shows its mask.
    if let Some((clocks, tid)) = own() {
        clocks.set_fine_clock(tid, !guard.mask.has(FINE_SIGNAL));
    }
}

/// Stops the clocks, and drops a tick that is pending, which would outlive an `exec`.
pub fn stop(guard: &Guard) {
    let mut are_running = ARE_RUNNING.take(guard);
    *are_running = false;
    OF_THREADS.all().flat_map(ThreadClocks::engines).for_each(Engine::stop);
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
        while_running(guard, update_all);
    }
}

/// Records an obstacle, and changes clocks if it calls for that. Call before the program does what
/// the obstacle names.
pub fn give_way(guard: &Guard, obstacle: Obstacle) {
    if !has_met(obstacle) && !state::borrows_memory() {
        let are_running = ARE_RUNNING.take(guard);
        OBSTACLES.fetch_or(obstacle as u8, SeqCst);
        if has_met(Obstacle::Sandbox) {
            fine::refuse();
        }
        if *are_running {
            update_all();
        }
    }
}

/// Stops or restarts the threads' timers, for a moment in which their signal has another handler.
pub fn hold_thread_timers(guard: &Guard, hold: bool) {
    while_running(guard, || match hold {
        true => OF_THREADS.all().for_each(|clocks| clocks.own_timer.stop()),
        false => update_all(),
    });
}

/// Keeps ticks of `ITIMER_PROF` from starving the program. Call after each, with the address that
/// it interrupted.
pub fn let_program_advance(guard: &Guard, pc: usize) {
    if process_timer::starves_program(pc)
        && let Some(_held) = ARE_RUNNING.try_take(guard)
    {
        process_timer::restart(wanted_period());
    }
}

/// Deletes one thread's timer, as the program has run out of its quota of signals. False if there
/// is none to delete.
pub fn release_one_timer(guard: &Guard) -> bool {
    let _held = ARE_RUNNING.take(guard);
    let with_timer = OF_THREADS.all().find(|clocks| clocks.own_timer.is_running());
    with_timer.inspect(|clocks| clocks.fall_back(Errno(libc::EAGAIN))).is_some()
}

/// Whether the calling thread is one of libc's own, which keep the timer signal blocked.
pub fn is_libc_helper() -> bool {
    own().is_some_and(|(clocks, _)| clocks.is_libc_helper.load(Relaxed))
}

/// Whether [`follow_mask`] has anything to do, when the calling thread blocks or unblocks the fine
/// clock's signal. It needs no guard.
pub fn must_follow_mask(blocks: bool) -> bool {
    own().is_some_and(|(clocks, _)| match (blocks, clocks.fine.is_running()) {
        (true, is_running) => is_running,
        (false, true) => false,
        (false, false) => may_start_fine_clock() && clocks.restarts.load(Relaxed) < PROMPT_RESTARTS,
    })
}

/// Stops the calling thread's fine clock before its signal is blocked, as the program would find
/// that pending. Starts the clock again once the signal is unblocked.
pub fn follow_mask(guard: &Guard, blocks: bool) {
    if let Some((clocks, tid)) = own().filter(|_| !state::borrows_memory()) {
        clocks.restarts.fetch_add((!blocks).into(), Relaxed);
        while_running(guard, || clocks.set_fine_clock(tid, !blocks));
    }
}

/// Runs `block`, which stops the calling thread's fine clock and blocks its signal. A sample that
/// comes between the two does not start the clock again. It needs no guard.
pub fn without_restart<R>(block: impl FnOnce() -> R) -> R {
    let Some((clocks, _)) = state::is_profiling().then(own).flatten() else { return block() };
    clocks.is_about_to_block.store(true, SeqCst);
    let result = block();
    clocks.is_about_to_block.store(false, SeqCst);
    result
}

/// Starts the fine clock of a thread that the caller has just created, unless that has begun and
/// done so itself. Either way both threads wait, so neither sees the event's descriptor. `find_id`
/// is called only while the thread cannot end.
pub fn prepare_thread(
    guard: &Guard,
    thread: &Thread,
    creation: usize,
    find_id: impl FnOnce() -> Option<u32>,
) {
    while_running(guard, || {
        if thread.launch.creation.load(Relaxed) == creation
            && let Some(tid) = find_id()
            && let Ok(clocks) = OF_THREADS.get_or_create(thread)
        {
            clocks.begin_fine_clock(tid, *guard.mask);
            clocks.prepared_for.store(tid, Relaxed);
        }
    });
}

pub fn thread_begins(guard: &Guard, thread: &Thread) {
    let are_running = ARE_RUNNING.take(guard);
    thread.launch.creation.store(0, Relaxed);
    let Ok(clocks) = OF_THREADS.get_or_create(thread) else { return };
    // The record's last thread may have ended unannounced.
    clocks.own_timer.stop();
    clocks.is_libc_helper.store(guard.mask.has(timer_signal()), Relaxed);
    clocks.wants_every_tick.store(false, Relaxed);
    clocks.is_about_to_block.store(false, Relaxed);
    clocks.restarts.store(0, Relaxed);
    let was_prepared = clocks.prepared_for.swap(0, Relaxed) == thread.id();
    if *are_running {
        clocks.update_timers(thread.id(), AT_ONCE);
        if !was_prepared || guard.mask.has(FINE_SIGNAL) {
            clocks.begin_fine_clock(thread.id(), *guard.mask);
        }
    }
}

pub fn thread_ends(guard: &Guard, thread: &Thread) {
    let _held = ARE_RUNNING.take(guard);
    OF_THREADS.get(thread).into_iter().flat_map(ThreadClocks::engines).for_each(Engine::stop);
}

pub fn forget(child: &NewChild) {
    *ARE_RUNNING.take_over(child).0 = false;
    HAS_USED_FINE_CLOCK.store(false, Relaxed);
    for clocks in OF_THREADS.all() {
        clocks.engines().into_iter().for_each(Engine::forget);
        clocks.is_libc_helper.store(false, Relaxed);
        clocks.prepared_for.store(0, Relaxed);
        clocks.restarts.store(0, Relaxed);
    }
}

/// Makes a change under the lock, unless the clocks are stopped.
fn while_running(guard: &Guard, change: impl FnOnce()) {
    let are_running = ARE_RUNNING.take(guard);
    if *are_running {
        change();
    }
}

/// Starts and stops clocks until they are those that the obstacles call for.
fn update_all() {
    for thread in threads::all() {
        let Some(clocks) = OF_THREADS.get(thread) else { continue };
        if has_met(Obstacle::SigurgInUse) {
            clocks.fine.stop();
        }
        match thread.running_id() {
            Some(tid) => clocks.update_timers(tid, wanted_period()),
            None => clocks.process_timer.stop(),
        }
    }
}

impl ThreadClocks {
    fn engines(&self) -> [&dyn Engine; 3] {
        [&self.fine, &self.own_timer, &self.process_timer]
    }

    pub fn wants_every_tick(&self) -> bool {
        self.wants_every_tick.load(Relaxed)
    }

    /// Replaces the calling thread's timer that fired at every tick with the usual one.
    pub fn end_every_tick(&self, guard: &Guard, tid: u32) {
        self.wants_every_tick.store(false, Relaxed);
        while_running(guard, || {
            self.own_timer.stop();
            self.update_timers(tid, wanted_period());
        });
    }

    /// Starts or stops the calling thread's fine clock, or changes its rate. Call at each sample.
    pub fn review_fine_clock(&self, guard: &Guard, tid: u32, is_wanted: bool) {
        let is_due = match self.fine.is_running() {
            true => !is_wanted || self.fine.wanted_period() != fine_period(),
            false => is_wanted && may_start_fine_clock() && !self.is_about_to_block.load(SeqCst),
        };
        if is_due && let Some(_held) = ARE_RUNNING.try_take(guard).filter(|running| **running) {
            self.set_fine_clock(tid, is_wanted);
        }
    }

    fn begin_fine_clock(&self, tid: u32, mask: SignalSet) {
        self.fine.stop();
        if may_start_fine_clock() && !mask.has(FINE_SIGNAL) && fine::has_spare_events() {
            self.set_fine_clock(tid, true);
        }
    }

    fn set_fine_clock(&self, tid: u32, is_wanted: bool) {
        let schedule = Schedule { first: fine_period(), period: fine_period() };
        let may_start = is_wanted && may_start_fine_clock() && !self.is_libc_helper.load(Relaxed);
        let has_started = may_start && self.fine.start(tid, schedule).is_ok();
        if !has_started && self.fine.is_running() {
            self.fine.rest(tid);
        }
    }

    /// Gives the thread the timers that it should have. A new one first fires after `first`.
    fn update_timers(&self, tid: u32, first: u64) {
        let wants_every_tick = self.wants_every_tick.load(Relaxed);
        let wants_own_timer = wants_every_tick || !prefers_process_timer();
        if !wants_own_timer || self.is_libc_helper.load(Relaxed) {
            self.own_timer.stop();
        } else if !self.own_timer.is_running() {
            if signal::pending_limit() < SMALL_QUOTA && may_use_process_timer() {
                return self.fall_back(Errno(libc::EAGAIN));
            }
            let schedule = match wants_every_tick {
                true => Schedule { first: AT_ONCE, period: AT_ONCE },
                false => Schedule { first, period: wanted_period() },
            };
            match self.own_timer.start(tid, schedule) {
                // The thread has ended unannounced.
                Ok(()) | Err(Errno::INVALID) => {}
                Err(error) => return self.fall_back(error),
            }
        }
        self.share_process_timer(prefers_process_timer());
    }

    /// Uses `ITIMER_PROF` for a thread that cannot have a timer of its own, or warns if that is not
    /// allowed.
    fn fall_back(&self, error: Errno) {
        self.own_timer.stop();
        self.share_process_timer(may_use_process_timer());
        if !may_use_process_timer() {
            warn_once!("cannot start a thread's sampling timer: {error}");
        }
    }

    fn share_process_timer(&self, shares: bool) {
        let schedule = Schedule { first: wanted_period(), period: wanted_period() };
        if !shares {
            self.process_timer.stop();
        } else if let Err(error) = self.process_timer.start(0, schedule) {
            warn_once!("cannot start the sampling timer: {error}");
        }
    }
}
