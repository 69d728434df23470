//! Gives the samples of a `gmon.out` callers, on gprof's assumption that all calls of a function
//! cost the same.
//!
//! Counts say nothing of how time flows among functions that call each other in a cycle. So the
//! cycle's time is shared among the calls that enter it, and a frame `[cycle N]` stands for the
//! way from the entry to the function sampled.

use std::mem;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use rgmon_common::format::mark;

use super::{CallSite, Frame, FunctionId, Profile, Stack};

/// Time is not split finer than this fraction of the whole, which bounds the number of stacks.
const FINEST_SPLIT: u64 = 5000;
const DEEPEST: usize = 256;

/// A cycle, or a single function that is in none.
#[derive(Clone, Default)]
struct Group {
    members: usize,
    /// The call sites outside the group that call into it, those with the fewest calls first.
    entries: Vec<Entry>,
    /// The frame `[cycle N]`, if the group has several members.
    mark: Option<Frame>,
}

#[derive(Clone, Copy)]
struct Entry {
    caller: Frame,
    callee: FunctionId,
    calls: u64,
}

impl Profile {
    /// Extends each one-frame sample towards the root, splitting its time among the callers.
    pub(super) fn estimate_callers(&mut self) {
        let group_of = cycles(self.functions.len(), &self.call_sites);
        let groups = self.call_groups(&group_of);
        let truncated = self.add_mark(mark::TRUNCATED);
        let grain = (self.unfiltered_nanos / FINEST_SPLIT).max(1);
        let (mut pending, measured): (Vec<Stack>, _) =
            mem::take(&mut self.stacks).into_iter().partition(|stack| stack.frames.len() == 1);
        self.stacks = measured;
        while let Some(mut stack) = pending.pop() {
            let function = stack.frames[stack.frames.len() - 1].function;
            let group = &groups[group_of[function]];
            if group.entries.is_empty() || stack.frames.len() >= DEEPEST {
                stack.frames.extend(if group.entries.is_empty() {
                    group.mark
                } else {
                    Some(truncated)
                });
                self.stacks.push(stack);
                continue;
            }
            let mut extend = |mut stack: Stack, (entry, nanos): (Entry, u64)| {
                if let Some(mark) = group.mark.filter(|_| entry.callee != function) {
                    stack.frames.extend([mark, Frame { function: entry.callee, ..mark }]);
                }
                stack.frames.push(entry.caller);
                pending.push(Stack { nanos, ..stack });
            };
            let mut shares = split(stack.nanos, &group.entries, grain);
            let last = shares.pop().expect("some caller gets the time");
            shares.into_iter().for_each(|share| extend(stack.clone(), share));
            extend(stack, last);
        }
    }

    fn call_groups(&mut self, group_of: &[usize]) -> Vec<Group> {
        let mut groups = vec![Group::default(); group_of.len()];
        group_of.iter().for_each(|&group| groups[group].members += 1);
        for &CallSite { caller, callee, calls, .. } in &self.call_sites {
            if let Some(caller) = caller.filter(|at| group_of[at.function] != group_of[callee]) {
                groups[group_of[callee]].entries.push(Entry { caller, callee, calls });
            }
        }
        groups.iter_mut().for_each(|group| group.entries.sort_by_key(|entry| entry.calls));
        for (number, group) in (1..).zip(groups.iter_mut().filter(|group| group.members > 1)) {
            group.mark = Some(self.add_mark(&format!("[cycle {number}]")));
        }
        groups
    }
}

/// Shares out `nanos` by calls. Shares under `grain` are carried over to the next entry.
fn split(nanos: u64, entries: &[Entry], grain: u64) -> Vec<(Entry, u64)> {
    let mut shares = Vec::new();
    let mut given = 0;
    let (&busiest, others) = entries.split_last().expect("an entry");
    if nanos > grain {
        let all_calls: f64 = entries.iter().map(|entry| entry.calls as f64).sum();
        let mut calls_so_far = 0.0;
        for &entry in others {
            calls_so_far += entry.calls as f64;
            let due = ((nanos as f64 * calls_so_far / all_calls) as u64).min(nanos - 1);
            if due - given >= grain {
                shares.push((entry, due - given));
                given = due;
            }
        }
    }
    shares.push((busiest, nanos - given));
    shares
}

/// For each function, one member of its strongly connected component in the call graph.
fn cycles(functions: usize, sites: &[CallSite]) -> Vec<usize> {
    let calls = sites.iter().filter_map(|site| Some((site.caller?.function, site.callee)));
    let graph = DiGraph::<(), (), usize>::from_edges(calls);
    // Functions past the graph's last node have no calls, and keep a group to themselves.
    let mut group_of: Vec<usize> = (0..functions).collect();
    for members in kosaraju_scc(&graph) {
        members.iter().for_each(|member| group_of[member.index()] = members[0].index());
    }
    group_of
}
