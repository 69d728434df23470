//! The stretch of time that a profile's times cover, and the part of a profile in a window of that.

use std::ops::Range;

use foldhash::HashMap;

use super::times::part_of;
use super::{Part, RawProfile, RunInfo, Span, Stack, State, Times};

/// All in nanoseconds since the Unix epoch, and in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timeline {
    /// The profile's start, from which seconds are counted.
    pub origin: u64,
    /// Where the times start. Unless this is a window, older time is in the totals alone.
    pub start: u64,
    pub end: u64,
    /// The profile was cut down to this stretch, and so has no calls.
    pub is_window: bool,
}

impl Timeline {
    /// One that covers the whole of a profile.
    pub fn over(range: Range<u64>) -> Self {
        Self { origin: range.start, start: range.start, end: range.end, is_window: false }
    }

    pub fn range(self) -> Range<u64> {
        self.start..self.end
    }

    pub fn length(self) -> u64 {
        self.end - self.start
    }

    /// Whether the profile has time from before the start.
    pub fn lacks_older_times(self) -> bool {
        self.start > self.origin && !self.is_window
    }

    /// That of the sum of two profiles. It starts where both have all their times.
    pub(super) fn joined(self, other: Self) -> Self {
        let origin = self.origin.min(other.origin);
        let late_starts = [self, other].into_iter().filter(|it| it.lacks_older_times());
        Self {
            origin,
            start: late_starts.map(|it| it.start).max().unwrap_or(origin),
            end: self.end.max(other.end),
            is_window: self.is_window || other.is_window,
        }
    }
}

/// Some sampled time, and how much of that is in a window.
#[derive(Clone, Copy, Default)]
struct Share {
    whole: u64,
    kept: u64,
}

impl Share {
    fn add(&mut self, stack: &Stack, kept: u64) {
        self.whole = self.whole.saturating_add(stack.nanos);
        self.kept = self.kept.saturating_add(kept.min(stack.nanos));
    }

    fn of(self, figure: u64) -> u64 {
        part_of(figure, self.kept, self.whole)
    }
}

impl RawProfile {
    /// Makes each stack's times agree with its total, which is what counts. A writer's times may be
    /// off by a sample, as its threads go on meanwhile, or as it has corrected a total.
    pub fn fit_times(&mut self) {
        let Some(timeline) = self.info.timeline else { return };
        for stack in &mut self.stacks {
            let times = stack.times.moved_into(&(timeline.origin..timeline.end));
            stack.times = if timeline.lacks_older_times() {
                times.scaled_to(times.nanos().min(stack.nanos))
            } else if times.spans().is_empty() {
                Times::from_iter([Span::new(timeline.range(), stack.nanos)])
            } else {
                times.scaled_to(stack.nanos)
            };
        }
    }

    /// Cuts the profile down to a window of its timeline, at which it then starts.
    pub fn keep_window(&mut self, window: &Range<u64>) {
        self.info = self.info_within(window);
        self.info.timeline.iter_mut().for_each(|timeline| timeline.origin = timeline.start);
        self.arcs.clear();
        for stack in &mut self.stacks {
            stack.times = stack.times.cut(window);
            stack.nanos = stack.times.nanos();
        }
        self.stacks.retain(|stack| stack.nanos > 0);
    }

    /// The figures of the run for a window of its timeline. The kernel's have no times, so the window
    /// gets the share of them that it has of the samples.
    pub fn info_within(&self, window: &Range<u64>) -> RunInfo {
        let [mut running, mut in_kernel, mut waiting] = [Share::default(); 3];
        let mut of_processes = HashMap::<Option<u32>, Share>::default();
        let mut of_runs = HashMap::<usize, Share>::default();
        for stack in &self.stacks {
            let kept = stack.times.within(window);
            match stack.state {
                State::Running => {
                    running.add(stack, kept);
                    let process = stack.thread.process.or(self.info.sole_process());
                    of_processes.entry(process).or_default().add(stack, kept);
                    of_runs.entry(stack.run as usize).or_default().add(stack, kept);
                    if stack.sampling.kernel.is_some() {
                        in_kernel.add(stack, kept);
                    }
                }
                State::Waiting(_) => waiting.add(stack, kept),
                State::Queued => {}
            }
        }

        let (whole, mut info) = (&self.info, self.info.clone());
        let (cpu, system) =
            (running.of(whole.cpu_nanos()), if in_kernel.whole > 0 { in_kernel } else { running });
        info.system_nanos = system.of(whole.system_nanos).min(cpu);
        info.user_nanos = cpu - info.system_nanos;
        info.samples = running.of(whole.samples);
        info.shortened_samples = running.of(whole.shortened_samples);
        info.wait_samples = waiting.of(whole.wait_samples);
        for (run, nanos) in info.run_cpu_nanos.iter_mut().enumerate() {
            *nanos = of_runs.get(&run).map_or(0, |share| share.of(*nanos));
        }
        for (process, index) in info.members.iter_mut().zip(0..) {
            let share = of_processes.get(&Some(index)).copied().unwrap_or_default();
            process.cpu_nanos = process.cpu_nanos.map(|nanos| share.of(nanos));
            process.parts.iter_mut().for_each(|part| part.narrow(window, share));
        }
        if info.members.is_empty() {
            info.started_nanos.get_or_insert(whole.start_nanos);
            let skipped = window.start.saturating_sub(whole.start_nanos);
            info.skipped_nanos = whole.skipped_nanos.saturating_add(skipped);
        }
        (info.start_nanos, info.wall_nanos) = (window.start, window.end - window.start);
        (info.blocked_nanos, info.lib_calls, info.lost_calls) = (None, None, 0);
        let (start, end) = (window.start, window.end);
        info.timeline = whole.timeline.map(|it| Timeline { start, end, is_window: true, ..it });
        info
    }
}

impl Part {
    fn narrow(&mut self, window: &Range<u64>, share: Share) {
        let start = window.start.max(self.start_nanos);
        // The wall time leaves out pauses, so a process may have samples after what seems its end.
        let went_on = share.kept > 0 && !self.ends_in_exec && self.end_nanos() <= start;
        let end = if went_on { window.end } else { window.end.min(self.end_nanos()) };
        self.skipped_nanos = self.skipped_nanos.saturating_add(start - self.start_nanos);
        (self.start_nanos, self.wall_nanos) = (start, end.saturating_sub(start));
        (self.system_nanos, self.samples) = (share.of(self.system_nanos), share.of(self.samples));
    }
}
