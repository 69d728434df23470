//! Decides under which callers a worker's time goes.
//!
//! The first of these that the profile has is used:
//!
//! 1. The stacks of the starting thread in the region.
//! 2. Its stacks in the holder's other dealings with the runtime, such as the closing barrier.
//! 3. The holder, and its callers for as long as all counted calls came from one function.
//!
//! The last two matter when a region has less work than threads, so that the starting thread may
//! get none. FastTree 2.1, built with gcc, has regions of a few sections. In runs of 2 s of CPU,
//! those two rules placed none of the workers' time with 4 threads, a quarter with 16, and all of
//! it with 32. Each was the main rule in some run. A `gmon.out` has no stacks, so only the last
//! applies to it.

use foldhash::HashMap;
use indexmap::IndexMap;

use super::roles::{Role, Roles};
use crate::model::{Frame, FunctionId, ProcessId, Profile, Stack, State};

/// Any stack may be split among this many paths. Among more, it is split no finer than
/// `FINEST_SPLIT`, a fraction of all workers' time. That bounds the number of stacks.
const ALWAYS_SPLIT: u64 = 4;
const FINEST_SPLIT: u64 = 20_000;
/// Multiples of this, the golden ratio's fraction in 64 bits, spread evenly over the range.
const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

/// The threads of one process that run the region which is entered at one function.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Team {
    pub process: ProcessId,
    pub run: usize,
    pub entry: FunctionId,
}

impl Team {
    pub fn of(profile: &Profile, stack: &Stack, entry: FunctionId) -> Self {
        Self { process: profile.threads[stack.thread].process, run: stack.run, entry }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Evidence {
    InRegion,
    /// The team's `entry` is then the holder.
    InHolder,
}

/// Paths of callers, innermost first, each with the time that was sampled under it.
#[derive(Default)]
struct Paths {
    times: IndexMap<Vec<Frame>, u64, foldhash::fast::RandomState>,
    /// The sums of the first one, two and so on of `times`, or empty if not yet worked out.
    sums: Vec<u128>,
    /// Where in the whole time, as a fraction in 64 bits, the last piece fell.
    position: u64,
}

#[derive(Default)]
pub struct Callers {
    /// The flag says that the times are of waiting.
    sampled: HashMap<(Evidence, Team, bool), Paths>,
    /// For each function with counted calls: its only caller, or `None` if it may have several.
    counted: HashMap<FunctionId, Option<Frame>>,
    /// The frame of `main` and those above it, where calls are not counted.
    from_main: Vec<Frame>,
    grain: u64,
}

impl Callers {
    /// Notes the callers in a stack that has them. It enters regions at the frames `entries`.
    pub fn learn(&mut self, profile: &Profile, stack: &Stack, entries: &[usize], roles: &Roles) {
        let frames = &stack.frames;
        let waits = stack.state != State::Running;
        let mut noted = Vec::new();
        // In recursion, only the outermost time that a function is met counts.
        let mut note = |evidence, function, start: usize| {
            if start < frames.len() && !noted.contains(&(evidence, function)) {
                noted.push((evidence, function));
                let key = (evidence, Team::of(profile, stack, function), waits);
                self.sampled.entry(key).or_default().add(&frames[start..], stack.nanos);
            }
        };
        for &entry in entries.iter().rev() {
            note(Evidence::InRegion, frames[entry].function, entry + 1);
        }
        for (callee, pair) in frames.windows(2).enumerate().rev() {
            let [inner, outer] = [&pair[0], &pair[1]].map(|frame| roles.of(frame));
            if outer == Role::Program && (inner.is_runtime() || inner.is_body()) {
                note(Evidence::InHolder, pair[1].function, callee + 1);
            }
        }
    }

    /// Call this once the starting threads' stacks are in `profile`, and before [`Self::share`].
    pub fn prepare<'a>(
        &mut self,
        profile: &Profile,
        roles: &Roles,
        unlinked: impl Iterator<Item = &'a Stack>,
    ) {
        let all_nanos = unlinked.map(|stack| stack.nanos).fold(0, u64::saturating_add);
        self.grain = (all_nanos / FINEST_SPLIT).max(1);
        for site in &profile.call_sites {
            if site.caller.is_some_and(|caller| caller.function == site.callee) {
                continue;
            }
            // The calls of inlined copies are not counted.
            let is_whole = !profile.functions[site.callee].inlined;
            let caller = site.caller.filter(|it| is_whole && !roles.of(it).is_runtime());
            let only = self.counted.entry(site.callee).or_insert(caller);
            *only = match only.zip(caller) {
                Some((known, new)) if known == new => Some(known),
                Some((known, new)) if known.function == new.function => {
                    Some(Frame { source: None, ..known })
                }
                _ => None,
            };
        }
        let is_main = |frame: &Frame| profile.functions[frame.function].name == "main";
        let from_main =
            |stack: &Stack| Some(stack.frames[stack.frames.iter().rposition(is_main)?..].to_vec());
        self.from_main = profile.stacks.iter().find_map(from_main).unwrap_or_default();
    }

    /// Divides the time of a worker's stack among paths of callers. Empty if none is known.
    pub fn share(
        &mut self,
        team: Team,
        holder: Option<Frame>,
        stack: &Stack,
    ) -> Vec<(Vec<Frame>, u64)> {
        let waits = stack.state != State::Running;
        let holders_team = holder.map(|holder| Team { entry: holder.function, ..team });
        for (evidence, team) in
            [(Evidence::InRegion, Some(team)), (Evidence::InHolder, holders_team)]
        {
            let keys =
                team.into_iter().flat_map(|it| [(evidence, it, waits), (evidence, it, !waits)]);
            for key in keys {
                let Some(paths) = self.sampled.get_mut(&key) else { continue };
                let mut shares = paths.share(stack.nanos, self.grain);
                // The holder was sampled at some other line than this region's.
                if let Some(holder) = holder.filter(|_| evidence == Evidence::InHolder) {
                    shares.iter_mut().for_each(|(path, _)| path[0].source = holder.source);
                }
                return shares;
            }
        }
        holder.map(|holder| (self.counted_path(holder), stack.nanos)).into_iter().collect()
    }

    /// `holder` and the callers that the counts leave no doubt about.
    fn counted_path(&self, holder: Frame) -> Vec<Frame> {
        let mut path = vec![holder];
        loop {
            let last = path[path.len() - 1].function;
            if self.from_main.first().is_some_and(|main| main.function == last) {
                return [&path, &self.from_main[1..]].concat();
            }
            match self.counted.get(&last).copied().flatten() {
                Some(caller) if path.iter().all(|frame| frame.function != caller.function) => {
                    path.push(Frame { inlined: false, ..caller });
                }
                _ => return path,
            }
        }
    }
}

impl Paths {
    fn add(&mut self, path: &[Frame], nanos: u64) {
        self.sums.clear();
        // A path without time must not leave nothing to divide by.
        let nanos = nanos.max(1);
        match self.times.get_mut(path) {
            Some(time) => *time = time.saturating_add(nanos),
            None => drop(self.times.insert(path.to_vec(), nanos)),
        }
    }

    /// Divides `nanos` in proportion to the paths' times. The shares add up to it exactly.
    fn share(&mut self, nanos: u64, grain: u64) -> Vec<(Vec<Frame>, u64)> {
        if self.sums.is_empty() {
            let mut sum = 0;
            self.sums.extend(self.times.values().map(|&time| {
                sum += u128::from(time);
                sum
            }));
        }
        let whole = self.sums[self.sums.len() - 1] as f64;
        let pieces = (nanos / grain).max(ALWAYS_SPLIT);
        // For each share: its path, and the fraction of `nanos` that is given out with it.
        let ends: Vec<(usize, f64)> = if self.sums.len() as u64 <= pieces {
            self.sums.iter().map(|&sum| sum as f64 / whole).enumerate().collect()
        } else {
            // Equal pieces go to evenly spaced points, which start elsewhere for each stack.
            self.position = self.position.wrapping_add(GOLDEN_STEP);
            let offset = self.position as f64 / u64::MAX as f64;
            let piece = |number: u64| {
                let point = (number as f64 + offset) / pieces as f64 * whole;
                let path = self.sums.partition_point(|&sum| (sum as f64) < point);
                (path.min(self.sums.len() - 1), (number + 1) as f64 / pieces as f64)
            };
            (0..pieces).map(piece).collect()
        };
        let (mut shares, mut given) = (Vec::new(), 0);
        let mut by_path = ends.chunk_by(|a, b| a.0 == b.0).peekable();
        while let Some(&[.., (path, fraction)]) = by_path.next() {
            let is_last = by_path.peek().is_none();
            let due = if is_last { nanos } else { ((nanos as f64 * fraction) as u64).min(nanos) };
            if due > given || is_last && shares.is_empty() {
                let (frames, _) = self.times.get_index(path).expect("a path for each sum");
                shares.push((frames.clone(), due - given));
                given = due;
            }
        }
        shares
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(times: impl IntoIterator<Item = u64>) -> Paths {
        let mut paths = Paths::default();
        for (function, time) in times.into_iter().enumerate() {
            paths.add(&[Frame { function, source: None, inlined: false }], time);
        }
        paths
    }

    #[test]
    fn shares_add_up_to_the_time() {
        for count in [1, 2, 5, 300] {
            let mut paths =
                paths((0..count).map(|it: u64| it.wrapping_mul(GOLDEN_STEP) >> (it % 64)));
            for nanos in [0, 1, 7, 1_000_003, u64::MAX] {
                for grain in [nanos / FINEST_SPLIT + 1, u64::MAX] {
                    let shares = paths.share(nanos, grain);
                    assert!(!shares.is_empty());
                    assert_eq!(shares.iter().map(|share| share.1).sum::<u64>(), nanos);
                }
            }
        }
    }

    #[test]
    fn small_stacks_are_not_split_finely_but_keep_the_proportions_together() {
        let mut paths = paths(1..=100);
        let mut totals = [0; 100];
        for _ in 0..5050 {
            let shares = paths.share(1000, 1000);
            assert!(shares.len() as u64 <= ALWAYS_SPLIT);
            shares.iter().for_each(|(path, nanos)| totals[path[0].function] += nanos);
        }
        for (total, time) in totals.into_iter().zip(1..) {
            assert!(total.abs_diff(1000 * time) <= 1000, "{total} for {time}");
        }
    }
}
