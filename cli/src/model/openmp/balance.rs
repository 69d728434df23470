//! How evenly the work of each parallel region is spread over its threads.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::ParallelRegion;
use crate::model::{Profile, ThreadId};

/// The times that threads spent in one region's own work. Time in the runtime is left out, as a
/// thread that has finished spins there until the last one has.
pub struct RegionBalance<'a> {
    pub region: &'a ParallelRegion,
    /// Each thread that could have taken part, with its time. The busiest is first.
    pub threads: Vec<(ThreadId, u64)>,
    pub nanos: u64,
    /// The share of the region's duration that an even spread within each process would save.
    pub imbalance: f64,
}

impl RegionBalance<'_> {
    /// The least, mean and greatest time of a thread.
    pub fn spread(&self) -> [u64; 3] {
        let count = self.threads.len();
        [self.threads[count - 1].1, self.nanos / count as u64, self.threads[0].1]
    }
}

impl Profile {
    /// The regions that have any time, the busiest first.
    pub fn region_balances(&self) -> Vec<RegionBalance<'_>> {
        let process_of = |thread: ThreadId| self.threads[thread].process;
        let mut work = BTreeMap::<usize, BTreeMap<_, BTreeMap<ThreadId, u64>>>::new();
        // The entry without an id is the sum of many short threads.
        let has_id = |thread: ThreadId| self.threads[thread].tid.is_some();
        for stack in self.stacks.iter().filter(|stack| has_id(stack.thread) && stack.nanos > 0) {
            let Some(region) = stack.region else { continue };
            let team = work.entry(region).or_default().entry(process_of(stack.thread));
            let nanos = team.or_default().entry(stack.thread).or_default();
            *nanos = nanos.saturating_add(stack.nanos);
        }

        // A thread that was given no work belongs in the figures. But nested regions have threads
        // of their own, and then nothing says which of a process's threads were in which team.
        let nested = work.iter().filter(|(region, _)| self.openmp.regions[**region].is_nested);
        let has_nesting: HashSet<_> = nested.flat_map(|(_, teams)| teams.keys().copied()).collect();
        let mut pools = HashMap::<_, Vec<ThreadId>>::default();
        for (id, (thread, &is_member)) in
            self.threads.iter().zip(&self.openmp.is_member).enumerate()
        {
            // A filter may have left the thread out.
            let is_shown = self.calls_match_time || thread.nanos > 0;
            if is_member && is_shown && has_id(id) && !has_nesting.contains(&process_of(id)) {
                pools.entry(process_of(id)).or_default().push(id);
            }
        }

        let mut balances = Vec::new();
        for (region, teams) in work {
            let (mut threads, mut means, mut greatest) = (Vec::new(), 0.0, 0.0);
            for (process, mut team) in teams {
                for &thread in pools.get(&process).into_iter().flatten() {
                    team.entry(thread).or_default();
                }
                let times = team.values().map(|&nanos| nanos as f64);
                means += times.clone().sum::<f64>() / team.len() as f64;
                greatest += times.fold(0.0, f64::max);
                threads.extend(team);
            }
            threads.sort_by_key(|&(_, nanos)| Reverse(nanos));
            balances.push(RegionBalance {
                region: &self.openmp.regions[region],
                nanos: threads.iter().map(|thread| thread.1).fold(0, u64::saturating_add),
                threads,
                imbalance: (1.0 - means / greatest).max(0.0),
            });
        }
        balances.sort_by_key(|balance| (Reverse(balance.nanos), &balance.region.name));
        balances
    }
}
