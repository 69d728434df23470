//! Finds the stretches of a timeline that are unlike the rest.
//!
//! Three kinds are tried, and [`Slices::contrast`] judges them all: slices in which a function took
//! far more than usual, a thread's unbroken stay in one function, and a busy thread's silence.

use std::ops::Range;

use foldhash::HashMap;

use super::slices::{Contrast, Slice, Slices};
use super::{FunctionId, Span, Stack, State, ThreadId};

/// Chance alone gives less, even among thousands of functions.
const LEAST_SURPRISE: f64 = 15.0;
const LEAST_RATIO: f64 = 2.0;
/// A thread that has no time for this long has left its call, for all we know.
const LONGEST_GAP_NANOS: u64 = 100_000_000;
/// A stay counts only if samples or waits cover at least one part in so many of it.
const LEAST_SEEN_ONE_IN: u64 = 3;
const MOST_CANDIDATES: usize = 2000;
/// What happens more often than this is the program's way, unless it is a small part of the run.
const MOST_REPEATS: usize = 8;
const SMALL_PART: f64 = 0.05;
/// A finding ranks no higher for being longer than this.
const LONG_NANOS: f64 = 5e9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Oddity {
    /// The function took far more than its usual share, in any threads.
    Surge(FunctionId),
    /// One thread stayed in the function, and mostly ran or mostly waited there.
    Stay { function: FunctionId, thread: ThreadId, is_waiting: bool },
    /// A thread that usually runs did not, in a profile with no record of waiting.
    Silence(ThreadId),
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub oddity: Oddity,
    pub range: Range<u64>,
    pub contrast: Contrast,
    /// How often the like of it happened, this time included.
    pub repeats: usize,
    /// The like time in the whole timeline.
    total_nanos: u64,
    depth: usize,
}

impl Oddity {
    pub fn function(self) -> Option<FunctionId> {
        match self {
            Self::Surge(function) | Self::Stay { function, .. } => Some(function),
            Self::Silence(_) => None,
        }
    }

    pub fn thread(self) -> Option<ThreadId> {
        match self {
            Self::Stay { thread, .. } | Self::Silence(thread) => Some(thread),
            Self::Surge(_) => None,
        }
    }
}

impl Finding {
    pub fn length(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn excess_nanos(&self) -> f64 {
        (self.contrast.nanos as f64 - self.contrast.usual_nanos).abs()
    }

    /// Whether this is another view of what `better` has found, such as its caller.
    fn is_explained_by(&self, better: &Self, slices: &Slices) -> bool {
        // A stall may lie within a long phase.
        let (nanos, length) = (self.contrast.nanos, self.length());
        if length < better.length() / 10
            && is_unusual(slices.contrast_within(better.length(), nanos, length, self.total_nanos))
        {
            return false;
        }
        let threads = self.oddity.thread().zip(better.oddity.thread());
        let shared = self
            .range
            .end
            .min(better.range.end)
            .saturating_sub(self.range.start.max(better.range.start));
        let explained = better.contrast.nanos as f64 * shared as f64 / better.length() as f64;
        threads.is_none_or(|(ours, theirs)| ours == theirs)
            && (shared >= self.length() / 2 || explained >= self.excess_nanos() / 2.0)
    }
}

fn is_unusual(Contrast { nanos, usual_nanos, surprise }: Contrast) -> bool {
    surprise >= LEAST_SURPRISE && (nanos == 0 || nanos as f64 >= LEAST_RATIO * usual_nanos)
}

/// A function that a thread has been in since `start`, and the thread's times up to then.
struct Call {
    function: FunctionId,
    start: u64,
    before: Elapsed,
}

#[derive(Clone, Copy, Default)]
struct Elapsed {
    nanos: u64,
    wait_nanos: u64,
}

struct Search<'a> {
    slices: &'a Slices<'a>,
    /// By function: whether it is `main` or leads there, so that a stay in it tells nothing.
    is_outer: Vec<bool>,
    candidates: Vec<Finding>,
}

impl Slices<'_> {
    /// The most unusual first.
    pub fn findings(&self) -> Vec<Finding> {
        let functions = self.profile.functions.iter().zip(self.profile.start_up().functions);
        let is_outer = functions.map(|(it, starts_up)| starts_up || it.name == "main").collect();
        let mut search = Search { slices: self, is_outer, candidates: Vec::new() };
        search.find_surges();
        let mut by_thread = vec![Vec::new(); self.profile.threads.len()];
        self.profile.stacks.iter().for_each(|stack| by_thread[stack.thread].push(stack));
        for (thread, stacks) in by_thread.iter().enumerate() {
            // The entry without an id is the sum of many threads.
            if self.profile.threads[thread].tid.is_some() {
                search.follow(thread, stacks);
            }
        }
        search.best()
    }
}

impl Search<'_> {
    /// `total` is the like time in the whole timeline.
    fn weigh(&mut self, oddity: Oddity, range: Range<u64>, nanos: u64, total: u64, depth: usize) {
        let length = range.end.saturating_sub(range.start);
        // What fills most of the timeline is the usual.
        if length == 0 || length > self.slices.timeline.length() / 3 * 2 {
            return;
        }
        let contrast = self.slices.contrast(nanos, length, total);
        if is_unusual(contrast) {
            self.candidates.push(Finding {
                oddity,
                range,
                contrast,
                repeats: 1,
                total_nanos: total,
                depth,
            });
        }
    }

    /// Tries each row of slices in which a function is well above its mean.
    fn find_surges(&mut self) {
        let slices = self.slices;
        for function in 0..slices.profile.functions.len() {
            let total = slices.total_of(function);
            let rate = total as f64 / slices.timeline.length() as f64;
            let high = |slice: &Slice| {
                let mean = rate * (slice.range.end - slice.range.start) as f64;
                slice
                    .functions
                    .get(&function)
                    .filter(|it| it.total_nanos as f64 > 1.25 * mean)
                    .copied()
            };
            for row in slices.list.chunk_by(|one, next| high(one).is_some() && high(next).is_some())
            {
                let Some(depth) = row.iter().filter_map(high).map(|it| it.depth).min() else {
                    continue;
                };
                let nanos = row.iter().filter_map(high).map(|it| it.total_nanos);
                let nanos = nanos.fold(0, u64::saturating_add);
                let range = row[0].range.start..row[row.len() - 1].range.end;
                self.weigh(Oddity::Surge(function), range, nanos, total, depth);
            }
        }
    }

    /// Goes through one thread's time in order, and tries each stay and each gap.
    fn follow(&mut self, thread: ThreadId, stacks: &[&Stack]) {
        let (profile, covered) = (self.slices.profile, self.slices.timeline.range());
        let (mut totals, mut spans) = (HashMap::<FunctionId, u64>::default(), Vec::new());
        for stack in stacks {
            let times = stack.times.cut(&covered);
            let mut functions: Vec<_> = stack.frames.iter().map(|frame| frame.function).collect();
            functions.sort_unstable();
            functions.dedup();
            for function in functions {
                let total = totals.entry(function).or_default();
                *total = total.saturating_add(times.nanos());
            }
            spans.extend(times.spans().iter().map(|span| (*span, *stack)));
        }
        spans.sort_by_key(|(span, _)| span.start.midpoint(span.end));
        let whole = spans.iter().map(|(span, _)| span.nanos).fold(0, u64::saturating_add);

        let (mut calls, mut elapsed) = (Vec::<Call>::new(), Elapsed::default());
        let mut reached = spans.first().map_or(0, |(span, _)| span.start);
        let leave = |search: &mut Self, calls: &mut Vec<Call>, kept, end: u64, now: Elapsed| {
            for (Call { function, start, before }, depth) in calls.drain(kept..).zip(kept..) {
                let nanos = now.nanos - before.nanos;
                // A thread that mostly went unseen may have left and come back any number of times.
                if nanos < end.saturating_sub(start) / LEAST_SEEN_ONE_IN
                    || search.is_outer[function]
                {
                    continue;
                }
                let is_waiting = now.wait_nanos - before.wait_nanos > nanos / 2;
                let oddity = Oddity::Stay { function, thread, is_waiting };
                search.weigh(oddity, start..end, nanos, totals[&function], depth);
            }
        };
        for (Span { start, end, nanos }, stack) in spans {
            if start > reached.saturating_add(LONGEST_GAP_NANOS) {
                leave(self, &mut calls, 0, reached, elapsed);
                if !profile.info.watched && !profile.is_focused {
                    self.weigh(Oddity::Silence(thread), reached..start, 0, whole, 0);
                }
            }
            let path = stack.frames.iter().rev().map(|frame| frame.function);
            // A stack that starts with a mark, such as `[truncated]`, does not say where the thread is.
            if !path.clone().take(1).any(|id| profile.functions[id].name.starts_with('[')) {
                let kept =
                    calls.iter().zip(path.clone()).take_while(|(call, id)| call.function == *id);
                let kept = kept.count();
                leave(self, &mut calls, kept, reached, elapsed);
                calls.extend(path.skip(kept).map(|function| Call {
                    function,
                    start,
                    before: elapsed,
                }));
                let waited = if stack.state == State::Running { 0 } else { nanos };
                elapsed.nanos = elapsed.nanos.saturating_add(nanos);
                elapsed.wait_nanos = elapsed.wait_nanos.saturating_add(waited);
            }
            reached = reached.max(end);
        }
        leave(self, &mut calls, 0, reached, elapsed);
    }

    /// Keeps one finding for each event, and then one for each function.
    fn best(mut self) -> Vec<Finding> {
        self.candidates.sort_by_cached_key(|it| {
            let specificity = it.oddity.function().map(|id| self.slices.specificity(id, it.depth));
            std::cmp::Reverse((it.contrast.surprise.to_bits(), specificity))
        });
        let mut events = Vec::<Finding>::new();
        for candidate in self.candidates.into_iter().take(MOST_CANDIDATES) {
            if !events.iter().any(|better| candidate.is_explained_by(better, self.slices)) {
                events.push(candidate);
            }
        }
        let mut findings = Vec::<Finding>::new();
        for event in events {
            match findings.iter_mut().find(|it| it.oddity.function() == event.oddity.function()) {
                Some(first) => first.repeats += usize::from(event.length() >= first.length() / 2),
                None => findings.push(event),
            }
        }
        let whole = self.slices.timeline.length() as f64;
        let part = |it: &Finding| it.repeats as f64 * it.length() as f64 / whole;
        findings.retain(|it| it.repeats <= MOST_REPEATS || part(it) <= SMALL_PART);
        // What is both long and rare comes first. Long phases show in the slices anyway.
        let rank = |it: &Finding| it.excess_nanos().min(LONG_NANOS).sqrt() * -part(it).ln();
        findings.sort_by(|first, second| rank(second).total_cmp(&rank(first)));
        findings
    }
}
