//! What the way of sampling says of a profile's times: which part was in the kernel, and which
//! shares are only estimates.

use rgmon_common::format::mark;
use rgmon_common::sample::{Clock, Kernel};

use super::{Profile, Stack, State};

/// Shares are estimates once this much of the time behind them is from work in step with the tick.
const NOTICEABLE_SHARE: f64 = 0.1;
/// On the fine clock, unsampled time is divided by this before it is compared with that share. A little
/// of it is usual: it is the kernel's work of waking the thread, which changes no function's share.
const FINE_CLOCK_LEEWAY: u64 = 4;
/// A fair tick may miss so many nanoseconds of a thread.
const MISSED_BY_CHANCE: u64 = 40_000_000;
/// A thread starts on the tick, so a run counts as having one clock if that took this much of it.
const NEARLY_ALL: f64 = 0.9;

/// The part of some self time that was in the kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelTime {
    pub nanos: u64,
    /// The part of that in page faults. The rest was in system calls.
    pub fault_nanos: u64,
}

/// What took a run's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clocks {
    Fine,
    Tick,
    Mixed,
}

impl KernelTime {
    pub fn add(&mut self, stack: &Stack) {
        if stack.sampling.kernel.is_some() {
            self.nanos = self.nanos.saturating_add(stack.nanos);
        }
        if stack.sampling.kernel == Some(Kernel::Fault) {
            self.fault_nanos = self.fault_nanos.saturating_add(stack.nanos);
        }
    }
}

impl Clocks {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fine => "fine",
            Self::Tick => "tick",
            Self::Mixed => "mixed",
        }
    }
}

fn is_noticeable(part: u64, whole: u64) -> bool {
    part > 0 && part as f64 >= NOTICEABLE_SHARE * whole as f64
}

impl Profile {
    /// Finds the run's clocks, and the threads that are in step with the tick. Call before any filter.
    pub(super) fn judge_sampling(&mut self) {
        let (mut fine, mut tick) = (0.0, 0.0);
        // For each thread: its CPU time, and the part that the tick sampled unfairly or not at all.
        let mut times = vec![(0u64, 0u64); self.threads.len()];
        for stack in &self.stacks {
            let Some(clock) = stack.sampling.clock else { continue };
            *(if clock == Clock::Fine { &mut fine } else { &mut tick }) += stack.nanos as f64;
            let is_unsampled = self.functions[stack.frames[0].function].name == mark::UNSAMPLED;
            let (all, unfair) = &mut times[stack.thread];
            *all = all.saturating_add(stack.nanos);
            *unfair = unfair.saturating_add(match (clock, is_unsampled) {
                (Clock::InStep, _) | (Clock::Tick, true) => stack.nanos,
                (Clock::Fine, true) => {
                    stack.nanos.saturating_sub(MISSED_BY_CHANCE) / FINE_CLOCK_LEEWAY
                }
                (_, false) => 0,
            });
        }
        for (thread, (all, unfair)) in self.threads.iter_mut().zip(times) {
            thread.is_in_step = is_noticeable(unfair, all);
        }
        self.has_fine_samples = fine > 0.0;
        self.clocks = (fine + tick > 0.0).then(|| match fine / (fine + tick) {
            NEARLY_ALL.. => Clocks::Fine,
            share if share <= 1.0 - NEARLY_ALL => Clocks::Tick,
            _ => Clocks::Mixed,
        });
    }

    /// Whether this is CPU time of a thread that is in step with the tick.
    pub fn is_in_step(&self, stack: &Stack) -> bool {
        stack.state == State::Running && self.threads[stack.thread].is_in_step
    }

    /// Whether enough of the time is from such threads to make any share of it an estimate.
    pub fn is_largely_in_step(&self) -> bool {
        is_noticeable(self.in_step_nanos, self.sampled_nanos)
    }

    /// Whether the time that the filters have kept is an estimate. That of whole threads is not, as
    /// their clocks give it.
    pub fn has_estimated_time(&self) -> bool {
        self.is_focused && self.is_estimate(self.in_step_nanos, self.sampled_nanos)
    }

    /// Whether the shares of a function or module are estimates, given its total time and the part of
    /// that in step with the tick. With no time at all, it may be a step that the tick always missed.
    pub fn is_estimate(&self, in_step_nanos: u64, total_nanos: u64) -> bool {
        is_noticeable(in_step_nanos, total_nanos) || total_nanos == 0 && self.is_largely_in_step()
    }

    pub fn has_estimated_shares(&self, function: &super::Function) -> bool {
        self.is_estimate(function.in_step_nanos, function.total_nanos)
    }
}
