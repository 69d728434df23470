//! Gives the samples of a `gmon.out` callers, on gprof's assumption that all calls of a function
//! cost the same.

use std::cmp::Reverse;
use std::mem;

use rgmon_common::format::mark;

use super::{CallSite, Frame, FunctionId, Profile, Stack};

/// Time is not split finer than this fraction of the whole, which bounds the number of stacks.
const FINEST_SPLIT: u64 = 5000;
const DEEPEST: usize = 256;

impl Profile {
    pub(super) fn estimate_callers(&mut self) {
        let truncated = self.add_mark(mark::TRUNCATED);
        let callers = acyclic_callers(self.functions.len(), &self.call_sites);
        let grain = (self.unfiltered_nanos / FINEST_SPLIT).max(1);
        let (mut pending, measured): (Vec<Stack>, _) =
            mem::take(&mut self.stacks).into_iter().partition(|stack| stack.frames.len() == 1);
        self.stacks = measured;
        while let Some(mut stack) = pending.pop() {
            let callers = &callers[stack.frames[stack.frames.len() - 1].function];
            if callers.is_empty() {
                self.stacks.push(stack);
                continue;
            }
            if stack.frames.len() == DEEPEST {
                stack.frames.push(truncated);
                self.stacks.push(stack);
                continue;
            }
            let mut shares = split(stack.nanos, callers, grain);
            let (last_caller, last_nanos) = shares.pop().expect("some caller gets the time");
            for (caller, nanos) in shares {
                let frames = stack.frames.iter().copied().chain([caller]).collect();
                pending.push(Stack { frames, nanos, ..stack });
            }
            stack.frames.push(last_caller);
            pending.push(Stack { nanos: last_nanos, ..stack });
        }
    }
}

/// Shares out `nanos` by calls. `callers` is sorted from the fewest calls; shares under `grain`
/// are carried over to the next caller.
fn split(nanos: u64, callers: &[(Frame, u64)], grain: u64) -> Vec<(Frame, u64)> {
    let mut shares = Vec::new();
    let mut given = 0;
    let (&(busiest, _), others) = callers.split_last().expect("a caller");
    if nanos > grain {
        let all_calls: f64 = callers.iter().map(|caller| caller.1 as f64).sum();
        let mut calls_so_far = 0.0;
        for &(caller, calls) in others {
            calls_so_far += calls as f64;
            let due = ((nanos as f64 * calls_so_far / all_calls) as u64).min(nanos - 1);
            if due - given >= grain {
                shares.push((caller, due - given));
                given = due;
            }
        }
    }
    shares.push((busiest, nanos - given));
    shares
}

/// Each function's call sites, without those that close a cycle on the way down from the roots.
fn acyclic_callers(functions: usize, sites: &[CallSite]) -> Vec<Vec<(Frame, u64)>> {
    let mut calls_from = vec![Vec::new(); functions];
    let mut is_called = vec![false; functions];
    for site in sites {
        if let Some(caller) = site.caller.filter(|caller| caller.function != site.callee) {
            calls_from[caller.function].push((caller, site));
            is_called[site.callee] = true;
        }
    }
    calls_from.iter_mut().for_each(|calls| calls.sort_by_key(|call| call.1.calls));
    let mut roots: Vec<FunctionId> = (0..functions).collect();
    roots.sort_by_key(|&id| is_called[id]);

    let mut callers = vec![Vec::new(); functions];
    let (mut visited, mut on_path) = (vec![false; functions], vec![false; functions]);
    for root in roots {
        let mut path = vec![root];
        while let Some(&function) = path.last() {
            (visited[function], on_path[function]) = (true, true);
            let Some((caller, site)) = calls_from[function].pop() else {
                on_path[function] = false;
                path.pop();
                continue;
            };
            if !on_path[site.callee] {
                callers[site.callee].push((caller, site.calls));
            }
            if !visited[site.callee] {
                path.push(site.callee);
            }
        }
    }
    for callers in &mut callers {
        callers.sort_by_key(|&(caller, calls)| (calls, Reverse(caller.function)));
    }
    callers
}
