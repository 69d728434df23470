//! How evenly each function's time is spread over some threads or processes.

use std::mem;

use super::{Dimension, FunctionId, Profile, Stack};

/// The least, mean and greatest of a time over the members of a set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Range {
    pub least: u64,
    pub mean: u64,
    pub greatest: u64,
    /// The thread or process that has the greatest. The first, if several have.
    pub holder: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub function: FunctionId,
    pub self_time: Range,
    pub total_time: Range,
}

impl Range {
    /// What the holder of the greatest time would gain if all had the same.
    pub fn excess(self) -> u64 {
        self.greatest - self.mean
    }
}

/// Builds a [`Range`] from the members that have any time.
#[derive(Clone, Copy, Default)]
struct Tally {
    range: Range,
    sum: u128,
    members: usize,
}

impl Tally {
    fn add(&mut self, member: usize, nanos: u64) {
        let range = &mut self.range;
        range.least = if self.members == 0 { nanos } else { range.least.min(nanos) };
        if self.members == 0 || nanos > range.greatest {
            (range.greatest, range.holder) = (nanos, member);
        }
        self.sum += u128::from(nanos);
        self.members += 1;
    }

    fn over(self, members: usize) -> Range {
        let least = if self.members < members { 0 } else { self.range.least };
        Range { least, mean: (self.sum / members as u128) as u64, ..self.range }
    }
}

impl Profile {
    /// The spread of each function that has time in any of `members`, in the order of the functions.
    /// The members are indices of threads or processes.
    pub fn spread(&self, dimension: Dimension, members: &[usize]) -> Vec<Spread> {
        self.spread_of(dimension, members, |_| true)
    }

    /// The same over some of the stacks.
    pub fn spread_of(
        &self,
        dimension: Dimension,
        members: &[usize],
        is_counted: impl Fn(&Stack) -> bool,
    ) -> Vec<Spread> {
        let mut stacks_of = vec![Vec::new(); self.count_of(dimension)];
        for (index, stack) in self.stacks.iter().enumerate().filter(|(_, it)| is_counted(it)) {
            stacks_of[self.group_of(dimension, stack.thread)].push((index, stack));
        }
        let mut tallies = vec![[Tally::default(); 2]; self.functions.len()];
        // One member's self and total times, and the functions that have any.
        let (mut times, mut used) = (vec![[0u64; 2]; self.functions.len()], Vec::new());
        let mut last_stack = vec![usize::MAX; self.functions.len()];
        for &member in members {
            for &(index, stack) in stacks_of[member].iter().filter(|(_, it)| it.nanos > 0) {
                let own = &mut times[stack.frames[0].function][0];
                *own = own.saturating_add(stack.nanos);
                for function in stack.frames.iter().map(|frame| frame.function) {
                    // Recursion is counted once.
                    if mem::replace(&mut last_stack[function], index) != index {
                        let total = &mut times[function][1];
                        used.extend((*total == 0).then_some(function));
                        *total = total.saturating_add(stack.nanos);
                    }
                }
            }
            for function in used.drain(..) {
                let both = tallies[function].iter_mut().zip(mem::take(&mut times[function]));
                both.for_each(|(tally, nanos)| tally.add(member, nanos));
            }
        }
        let used = tallies.into_iter().enumerate().filter(|(_, [_, total])| total.members > 0);
        let spread = |(function, tallies): (FunctionId, [Tally; 2])| {
            let [self_time, total_time] = tallies.map(|tally| tally.over(members.len()));
            Spread { function, self_time, total_time }
        };
        used.map(spread).collect()
    }
}
