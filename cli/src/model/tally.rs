//! Adds up stacks and call sites into the figures of functions, edges, modules and threads.

use std::cmp::Reverse;
use std::mem;

use foldhash::HashMap;

use super::{Edge, FunctionId, Profile};

/// Saturates: one file's values fit in 64 bits, but the sum of several files may not.
fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

impl Profile {
    pub(super) fn tally(&mut self) {
        self.tally_functions();
        self.tally_waits();
        self.sort_functions();
        self.tally_edges();
    }

    fn tally_functions(&mut self) {
        // A recursive function is in a stack several times, but gets its time once. These tables
        // hold the last stack in which each function and module was seen.
        let mut function_seen = vec![usize::MAX; self.functions.len()];
        let mut module_seen = vec![usize::MAX; self.modules.len()];
        for (index, stack) in self.stacks.iter().enumerate() {
            let in_step_nanos = if self.is_in_step(stack) { stack.nanos } else { 0 };
            let innermost = &mut self.functions[stack.frames[0].function];
            innermost.kernel.add(stack);
            add(&mut innermost.self_nanos, stack.nanos);
            add(&mut self.modules[innermost.module].self_nanos, stack.nanos);
            add(&mut self.threads[stack.thread].nanos, stack.nanos);
            add(&mut self.sampled_nanos, stack.nanos);
            add(&mut self.in_step_nanos, in_step_nanos);
            for frame in &stack.frames {
                let function = &mut self.functions[frame.function];
                if mem::replace(&mut function_seen[frame.function], index) != index {
                    add(&mut function.total_nanos, stack.nanos);
                    add(&mut function.in_step_nanos, in_step_nanos);
                }
                if mem::replace(&mut module_seen[function.module], index) != index {
                    add(&mut self.modules[function.module].total_nanos, stack.nanos);
                    add(&mut self.modules[function.module].in_step_nanos, in_step_nanos);
                }
            }
        }
        for site in &self.call_sites {
            let callee = &mut self.functions[site.callee];
            add(callee.calls.get_or_insert(0), site.calls);
            add(self.modules[callee.module].calls.get_or_insert(0), site.calls);
            if site.caller.is_some_and(|caller| caller.function == site.callee) {
                add(&mut callee.recursive_calls, site.calls);
            }
        }
    }

    fn tally_waits(&mut self) {
        let mut seen = vec![usize::MAX; self.functions.len()];
        for (index, stack) in self.waits.iter().enumerate() {
            add(&mut self.functions[stack.frames[0].function].self_wait_nanos, stack.nanos);
            add(&mut self.threads[stack.thread].wait_nanos, stack.nanos);
            for frame in &stack.frames {
                if mem::replace(&mut seen[frame.function], index) != index {
                    add(&mut self.functions[frame.function].total_wait_nanos, stack.nanos);
                }
            }
        }
    }

    /// Puts the busiest functions first and renumbers them. Drops those that filters left unused.
    fn sort_functions(&mut self) {
        let mut used: Vec<bool> =
            self.functions.iter().map(|function| function.calls.is_some()).collect();
        let callers = self.call_sites.iter().flat_map(|it| it.caller.iter().chain(&it.holders));
        let stacks = self.stacks.iter().chain(&self.waits).chain(&self.profiler_stacks);
        for frame in stacks.flat_map(|stack| &stack.frames).chain(callers) {
            used[frame.function] = true;
        }
        let mut order: Vec<FunctionId> = (0..used.len()).filter(|&id| used[id]).collect();
        order.sort_by_cached_key(|&id| {
            let function = &self.functions[id];
            let weight = (function.self_nanos, function.calls, function.total_nanos);
            // Ties go by name. Its first 16 bytes, as a number, mostly decide without a cache miss.
            let start = function
                .name
                .bytes()
                .chain([0; 16])
                .take(16)
                .fold(0, |sum, byte| sum << 8 | u128::from(byte));
            (Reverse(weight), start, &function.name, function.module)
        });
        let mut new_id = vec![usize::MAX; used.len()];
        for (new, &old) in order.iter().enumerate() {
            new_id[old] = new;
        }
        self.functions = order.iter().map(|&id| mem::take(&mut self.functions[id])).collect();
        let stacks = self.stacks.iter_mut().chain(&mut self.waits).chain(&mut self.profiler_stacks);
        for frame in stacks.flat_map(|stack| &mut stack.frames) {
            frame.function = new_id[frame.function];
        }
        for site in &mut self.call_sites {
            site.callee = new_id[site.callee];
            site.through = site.through.filter(|&id| used[id]).map(|id| new_id[id]);
            for caller in site.caller.iter_mut().chain(&mut site.holders) {
                caller.function = new_id[caller.function];
            }
        }
    }

    fn tally_edges(&mut self) {
        let mut edges = HashMap::<(FunctionId, FunctionId), (Edge, usize)>::default();
        edges.reserve(self.call_sites.len());
        let blank = |caller, callee| (Edge { caller, callee, ..Edge::default() }, usize::MAX);
        for site in &self.call_sites {
            let Some(caller) = site.caller.map(|frame| frame.function) else { continue };
            let (edge, _) =
                edges.entry((caller, site.callee)).or_insert(blank(caller, site.callee));
            add(edge.calls.get_or_insert(0), site.calls);
            edge.through = edge.through.or(site.through);
        }
        for (index, stack) in self.stacks.iter().enumerate() {
            for pair in stack.frames.windows(2) {
                let (callee, caller) = (pair[0].function, pair[1].function);
                let (edge, seen) = edges.entry((caller, callee)).or_insert(blank(caller, callee));
                if mem::replace(seen, index) != index {
                    add(&mut edge.nanos, stack.nanos);
                }
            }
        }
        self.edges = edges.into_values().map(|(edge, _)| edge).collect();
        self.edges.sort_unstable_by_key(|edge| (edge.caller, edge.callee));
        for edge in self.edges.iter().filter(|edge| edge.caller == edge.callee) {
            self.functions[edge.callee].has_uncounted_recursion = self.info.functions_only;
        }
    }
}
