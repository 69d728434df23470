//! Handles a clock's signal: decides whether it takes a sample, and takes it. It runs in a signal
//! handler, inside the guard.

use rgmon_common::sample::{Clock, Kernel, Sampling};

use super::clocks::{self, Engine, ThreadClocks};
use super::kernel::Counters;
use super::recorder::{RECORDERS, Recorder, Sample, Weight};
use super::rhythm::{Lockstep, Reading, SleepRate};
use super::{short_threads, unwind};
use crate::arch::{self, registers::Registers, signal_frame};
use crate::guard::{self, Guard, Lock};
use crate::os::{self, clock, process};
use crate::signals::FINE_SIGNAL;
use crate::signals::cause::Source;
use crate::state::{self, Phase};
use crate::threads::{PerThread, Thread};

/// The fine clock's signals look at the thread's sleeping after so many nanoseconds of CPU time.
const TIME_BETWEEN_READINGS: u64 = 4_000_000;
/// After a sample, the program runs for so many times its cost before the fine clock takes the next.
/// Otherwise a deep stack, sampled at a high rate, would stop the program.
const RESPITE: u64 = 3;

/// Only the thread itself takes its lock.
pub static OBSERVERS: PerThread<Lock<Observer>> = PerThread::new();

/// What a thread remembers from one signal to the next. Its times are those of its CPU clock.
#[derive(Default)]
pub struct Observer {
    /// As of the latest tick.
    counters: Counters,
    ticked_at: u64,
    read_at: u64,
    respite_until: u64,
    sleep_rate: SleepRate,
    lockstep: Lockstep,
}

/// One signal, and the thread that it came to.
struct Signal<'a> {
    guard: &'a Guard<'a>,
    context: &'a libc::ucontext_t,
    clocks: &'a ThreadClocks,
    recorder: &'a Lock<Recorder>,
    now: u64,
}

/// Handles a signal that interrupted the calling thread at `context`. `is_new` says that it is the
/// first that the runtime has seen of the thread.
#[inline(never)]
pub fn observe(
    guard: &Guard,
    thread: &Thread,
    is_new: bool,
    source: Source,
    context: &libc::ucontext_t,
) {
    let (Some(clocks), Some(recorder), Some(mut observer)) = (
        clocks::OF_THREADS.get(thread),
        RECORDERS.get(thread),
        OBSERVERS.get(thread).and_then(|observer| observer.try_take(guard)),
    ) else {
        return;
    };
    // `ITIMER_PROF` may be running for the sake of another thread.
    if source == Source::ProcessTimer && clocks.own_timer.is_running() {
        return;
    }
    let now = clock::own_cpu_time().unwrap_or(observer.read_at + clocks::tick_period());
    let signal = Signal { guard, context, clocks, recorder, now };
    if is_new {
        signal.with_recorder(|it| it.ledger.adjust(clocks::tick_period().cast_signed()));
    }
    match source {
        Source::FineClock => observer.on_fine_clock(&signal),
        _ => observer.on_tick(&signal, source),
    }
    // The signal may have been held up while the thread's end stopped its clocks.
    let Some(tid) = thread.running_id() else { return };
    if clocks.wants_every_tick() && signal.with_recorder(|it| signal.ends_youth(it)) == Some(true) {
        clocks.end_every_tick(guard, tid);
    }
    // A handler's mask blocks the signal only for a while, so that changes nothing.
    if !guard.mask.has(FINE_SIGNAL) {
        clocks.review_fine_clock(guard, tid, !observer.sleep_rate.is_too_high);
    }
}

impl Observer {
    fn on_fine_clock(&mut self, signal: &Signal) {
        let (now, period) = (signal.now, signal.clocks.fine.period());
        // The clock may have stopped since it fired.
        if period == 0 {
            return;
        }
        clocks::note_fine_sample(period);
        if now >= self.read_at + TIME_BETWEEN_READINGS {
            self.read(now, &Counters::read());
        }
        if state::phase() != Phase::Running {
            return;
        }
        if now < self.respite_until {
            signal.with_recorder(|recorder| recorder.ledger.skip_fine_sample(now));
        } else if signal.with_recorder(|recorder| recorder.may_be_short(now)) == Some(false) {
            signal.take_sample(Clock::Fine, None, &mut || {
                let cost = clock::own_cpu_time().unwrap_or(now).saturating_sub(now);
                self.respite_until = now + cost + RESPITE * cost;
                Weight::Fine { period, cost }
            });
        }
    }

    fn on_tick(&mut self, signal: &Signal, source: Source) {
        let (now, counters) = (signal.now, Counters::read());
        let kernel = counters.kernel_entry(&self.counters, signal.context);
        let held_up = self.time_held_up(signal, &counters);
        (self.counters, self.ticked_at) = (counters, now);
        let reading = self.read(now, &counters);
        if state::phase() != Phase::Running {
            return;
        }
        let is_seen_by_fine_clock =
            kernel.is_none() && held_up == 0 && !signal.guard.mask.has(FINE_SIGNAL);
        let is_on_fine_clock = signal.with_recorder(|recorder| {
            if !signal.clocks.fine.is_running() {
                recorder.leave_fine_clock(now);
            } else if is_seen_by_fine_clock {
                recorder.note_user_tick(now);
            }
            recorder.ledger.is_on_fine_clock()
        });
        let Some(is_on_fine_clock) = is_on_fine_clock else { return };
        if !is_on_fine_clock && source == Source::ProcessTimer && !os::libc::is_single_threaded() {
            return signal.take_sample(Clock::Tick, kernel, &mut || Weight::SharedTick);
        }
        self.lockstep.note(reading, clocks::kernel_tick());
        let is_in_step =
            self.lockstep.is_in_step || now < clocks::kernel_tick() && short_threads::are_in_step();
        let clock = match is_on_fine_clock {
            true if is_seen_by_fine_clock => return,
            _ if is_in_step => Clock::InStep,
            true => Clock::Fine,
            false => Clock::Tick,
        };
        signal.take_sample(clock, kernel, &mut || Weight::Tick { held_up });
    }

    /// For how much CPU time the kernel or the guard kept this tick's signal pending. Many ticks have
    /// then found the thread running, whereas they miss work that is in step with them.
    fn time_held_up(&self, signal: &Signal, counters: &Counters) -> u64 {
        let used = signal.now.saturating_sub(self.ticked_at);
        let is_ours = arch::own_code().contains(&signal_frame::interrupted_address(signal.context));
        let ticked_of = |it: &Counters| if is_ours { it.ticked } else { it.ticked_in_kernel };
        let ticked = ticked_of(counters).saturating_sub(ticked_of(&self.counters));
        let (period, tick) = (clocks::tick_period(), clocks::kernel_tick());
        let is_late = used.min(ticked) > period.next_multiple_of(tick) + tick / 2;
        // A virtual machine loses ticks while its host serves a page fault.
        if is_late { used.min(2 * ticked) - period } else { 0 }
    }

    fn read(&mut self, now: u64, counters: &Counters) -> Reading {
        let Counters { ticked, sleeps, .. } = *counters;
        let reading = Reading { wall: clock::monotonic(), cpu: now, ticked, sleeps };
        self.read_at = now;
        self.sleep_rate.note(reading);
        reading
    }
}

impl Signal<'_> {
    /// `None` if another thread has the recorder just now. The time then goes to later samples.
    fn with_recorder<R>(&self, work: impl FnOnce(&mut Recorder) -> R) -> Option<R> {
        self.recorder.try_take(self.guard).map(|mut recorder| work(&mut recorder))
    }

    /// Ends the youth of a process that has outgrown it, or that has lost the timer for it. Says
    /// whether it is over.
    fn ends_youth(&self, recorder: &mut Recorder) -> bool {
        if recorder.youth.is_outgrown(self.now) || !self.clocks.own_timer.is_running() {
            recorder.end_youth();
        }
        !recorder.youth.lasts()
    }

    /// `weigh` is called once the stack has been unwound.
    #[inline(never)]
    fn take_sample(&self, clock: Clock, kernel: Option<Kernel>, weigh: &mut dyn FnMut() -> Weight) {
        let (mut stack, registers) = (unwind::Stack::new(), Registers::interrupted(self.context));
        let (mut room, mut frames) = (Some(&mut stack), None);
        let mut unwind = || frames = room.take().map(|it| it.capture(self.guard, registers));
        // SAFETY: unwinding takes no lock, and a module joins the list in one step.
        unsafe { guard::try_reading(self.guard, &mut unwind) };
        // After a fault, the time goes to later samples.
        let Some(frames) = frames else { return };
        let sample = Sample {
            frames,
            thread_name: process::thread_name(),
            sampling: Sampling { clock: Some(clock), kernel },
            now: self.now,
            weight: weigh(),
        };
        self.with_recorder(|recorder| recorder.record(sample));
    }
}
