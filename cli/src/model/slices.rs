//! The timeline in slices of a round length, each with the functions that set it apart.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;

use super::{FunctionId, Profile, Stack, State, Timeline};

const SHORTEST_NANOS: u64 = 1_000_000;
/// A function sets a slice apart if it takes so many times its usual time there, and this share of it.
const APART_RATIO: f64 = 1.5;
const APART_SHARE: f64 = 0.15;
/// Chance alone would otherwise set apart every other slice of a steady server.
const APART_SURPRISE: f64 = 3.0;

#[derive(Default)]
pub struct Slice {
    pub range: Range<u64>,
    pub cpu_nanos: u64,
    pub wait_nanos: u64,
    /// With that of idle threads. It needs `Options::keep_waits`.
    pub all_wait_nanos: u64,
    pub functions: HashMap<FunctionId, Figures>,
}

impl Slice {
    /// Its CPU time and waiting.
    pub fn nanos(&self) -> u64 {
        self.cpu_nanos.saturating_add(self.wait_nanos)
    }
}

/// One function's time in one slice.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub self_nanos: u64,
    pub total_nanos: u64,
    /// How many callers it has, at least.
    pub depth: usize,
}

/// One of the functions that are listed for a slice.
pub struct Leader {
    pub function: FunctionId,
    pub figures: Figures,
    /// Otherwise it is only among the busiest.
    pub sets_apart: bool,
}

/// Some time in one stretch, beside what the rest of the timeline would lead one to expect there.
#[derive(Clone, Copy, Debug)]
pub struct Contrast {
    pub nanos: u64,
    pub usual_nanos: f64,
    /// The logarithm of how unlikely that is, if samples fall at random.
    pub surprise: f64,
}

/// The slices, and what is needed to compare a stretch with the rest.
pub struct Slices<'a> {
    pub profile: &'a Profile,
    pub timeline: Timeline,
    pub list: Vec<Slice>,
    /// By function: its total time in all slices.
    totals: Vec<u64>,
}

/// The shortest of 1, 2, 2.5 or 5 times a power of ten that gives no more slices than `most`.
fn round_length(timeline: Timeline, most: usize) -> u64 {
    let [start, end] = [timeline.start, timeline.end].map(|moment| moment - timeline.origin);
    let powers = std::iter::successors(Some(SHORTEST_NANOS / 10), |power| power.checked_mul(10));
    let mut lengths = powers.flat_map(|power| [10, 20, 25, 50].map(|it| power.saturating_mul(it)));
    let fits = |length: &u64| end.div_ceil(*length) - start / length <= most as u64;
    lengths.find(fits).unwrap_or(u64::MAX)
}

impl<'a> Slices<'a> {
    pub fn new(profile: &'a Profile, timeline: Timeline, most: usize) -> Self {
        let length = round_length(timeline, most);
        let mut list = Vec::new();
        let mut start = timeline.start;
        while start < timeline.end {
            let left = length - (start - timeline.origin) % length;
            let range = start..start.saturating_add(left).min(timeline.end);
            start = range.end;
            list.push(Slice { range, ..Slice::default() });
        }
        let mut slices = Self { profile, timeline, list, totals: vec![0; profile.functions.len()] };
        let mut seen = vec![usize::MAX; profile.functions.len()];
        for (index, stack) in profile.stacks.iter().enumerate() {
            // A recursive function gets the time once.
            let is_new =
                |(_, id): &(usize, FunctionId)| std::mem::replace(&mut seen[*id], index) != index;
            let outermost_first = stack.frames.iter().rev().map(|frame| frame.function);
            let functions: Vec<_> = outermost_first.enumerate().filter(is_new).collect();
            slices.add(stack, &functions);
        }
        for stack in &profile.waits {
            for (index, nanos) in slices.amounts_of(stack) {
                add(&mut slices.list[index].all_wait_nanos, nanos);
            }
        }
        slices
    }

    /// The stack's time by the index of the slice.
    fn amounts_of(&self, stack: &Stack) -> HashMap<usize, u64> {
        let mut amounts = HashMap::<usize, u64>::default();
        for span in stack.times.spans() {
            let first = self.list.partition_point(|slice| slice.range.end <= span.start);
            let slices = self.list.iter().enumerate().skip(first);
            for (index, slice) in slices.take_while(|(_, slice)| slice.range.start < span.end) {
                add(amounts.entry(index).or_default(), span.within(&slice.range));
            }
        }
        amounts
    }

    /// `functions` are the stack's, each with its depth.
    fn add(&mut self, stack: &Stack, functions: &[(usize, FunctionId)]) {
        for (index, nanos) in self.amounts_of(stack).into_iter().filter(|(_, nanos)| *nanos > 0) {
            let slice = &mut self.list[index];
            match stack.state {
                State::Running => add(&mut slice.cpu_nanos, nanos),
                _ => add(&mut slice.wait_nanos, nanos),
            }
            for &(depth, function) in functions {
                let new = Figures { depth, ..Figures::default() };
                let figures = slice.functions.entry(function).or_insert(new);
                figures.depth = figures.depth.min(depth);
                add(&mut figures.total_nanos, nanos);
                add(&mut self.totals[function], nanos);
            }
            add(
                &mut slice.functions.entry(stack.frames[0].function).or_default().self_nanos,
                nanos,
            );
        }
    }

    pub fn total_of(&self, function: FunctionId) -> u64 {
        self.totals[function]
    }

    /// Compares `nanos` in a stretch of this length with the rest of `total` in the rest of the timeline.
    pub fn contrast(&self, nanos: u64, length: u64, total: u64) -> Contrast {
        self.contrast_within(self.timeline.length(), nanos, length, total)
    }

    /// The same in a longer stretch of the length `whole`. The rest gets one sample more, as a function
    /// that no sample saw may still have run.
    pub fn contrast_within(&self, whole: u64, nanos: u64, length: u64, total: u64) -> Contrast {
        let sample = self.sample_nanos();
        let elsewhere = total.saturating_sub(nanos) as f64 + sample;
        let rest = (whole.saturating_sub(length) as f64).max(sample);
        let (found, usual_nanos) = (nanos as f64, elsewhere * length as f64 / rest);
        let gain = if nanos == 0 { 0.0 } else { found * (found / usual_nanos).ln() };
        Contrast { nanos, usual_nanos, surprise: (gain - found + usual_nanos) / sample }
    }

    /// At a high rate of sampling, a change must still be as large to count.
    fn sample_nanos(&self) -> f64 {
        (self.profile.info.period_nanos as f64).max(5e6)
    }

    /// Of a caller and a callee with the very same time, the greater says more about it.
    pub fn specificity(&self, function: FunctionId, depth: usize) -> (bool, usize) {
        (!self.profile.is_system_code(&self.profile.functions[function]), depth)
    }

    /// The function that sets the slice apart most, if any does, and then the busiest by self time.
    pub fn leaders(&self, slice: &Slice, most: usize) -> Vec<Leader> {
        let length = slice.range.end - slice.range.start;
        let least = APART_SHARE * slice.nanos() as f64;
        let all = self.list.iter().map(Slice::nanos).fold(0, u64::saturating_add);
        let surprise = |function: FunctionId, figures: &Figures| {
            let (nanos, total) = (figures.total_nanos, self.totals[function]);
            let own = self.contrast(nanos, length, total);
            // That it took the place of other work is a further sign, as in a change of phase.
            let others = self.contrast(slice.nanos() - nanos, length, all - total);
            let others_fell = (others.nanos as f64) < others.usual_nanos;
            let surprise = own.surprise + if others_fell { others.surprise } else { 0.0 };
            let is_apart = nanos as f64 >= least.max(APART_RATIO * own.usual_nanos);
            (is_apart && surprise >= APART_SURPRISE).then_some(surprise)
        };
        let apart = slice.functions.iter().filter_map(|(&function, figures)| {
            let surprise = surprise(function, figures)?.to_bits();
            Some((surprise, self.specificity(function, figures.depth), function))
        });
        let first = apart.max().map(|(.., function)| function);
        let is_listed =
            |(id, figures): &(&FunctionId, &Figures)| figures.self_nanos > 0 || Some(**id) == first;
        let mut listed: Vec<_> = slice.functions.iter().filter(is_listed).collect();
        listed.sort_by_key(|&(&id, figures)| (Some(id) != first, Reverse(figures.self_nanos), id));
        let leader = |(&function, figures): (&FunctionId, &Figures)| Leader {
            function,
            figures: *figures,
            sets_apart: surprise(function, figures).is_some(),
        };
        listed.into_iter().take(most).map(leader).collect()
    }
}

fn add(sum: &mut u64, nanos: u64) {
    *sum = sum.saturating_add(nanos);
}
