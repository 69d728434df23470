//! Puts the time of OpenMP's worker threads under the function that holds the parallel region.
//!
//! A worker's stack starts in the runtime, which calls the region's [body](openmp). The thread
//! that started the region runs the same body, and its stack has the callers:
//!
//! ```text
//! starting thread   main > relax > GOMP_parallel > relax._omp_fn.0 > kernel
//! worker            start_thread > gomp_thread_start > relax._omp_fn.0 > kernel
//! both, afterwards  main > relax > relax._omp_fn.0 > kernel
//! ```
//!
//! The runtime's frames above a body are dropped. They are the same for all regions, so a call
//! graph would lose there which function holds which region.

mod balance;
mod callers;
mod holders;
mod roles;

use std::collections::BTreeMap;
use std::mem;

use foldhash::{HashMap, HashSet};

use super::{Frame, FunctionId, Occupation, Profile, SourceLine, Stack};
use crate::binary::names::openmp;
use crate::raw::part_of;
pub use balance::RegionBalance;
use callers::{Callers, Team};
use holders::Holders;
use roles::{Role, Roles};

/// The workers of regions nested deeper than this get the callers that are known by then.
const DEEPEST_NESTING: usize = 16;

/// A parallel region or a task.
#[derive(Clone, Debug)]
pub struct ParallelRegion {
    /// That of its body or, if the body left no frame, of the function that the body jumped to.
    pub name: String,
    pub source: Option<SourceLine>,
    /// It was started from within another region.
    pub is_nested: bool,
}

/// What is known of a profile's use of OpenMP.
#[derive(Clone, Debug, Default)]
pub struct OpenMp {
    pub regions: Vec<ParallelRegion>,
    /// For each thread, whether it ran a region or waited for one. Empty without OpenMP.
    is_member: Vec<bool>,
}

/// Rewrites stacks one by one, and notes the regions that it meets.
struct Linker {
    roles: Roles,
    holders: Holders,
    /// By the function at which a region is entered: its index in `found.regions`.
    regions: HashMap<FunctionId, usize>,
    /// For each body, the frame from which it was first seen to be started.
    starts: HashMap<FunctionId, Frame>,
    found: OpenMp,
}

/// A worker's stack, and the indices of the frames at which it enters regions.
struct WorkerStack {
    stack: Stack,
    outermost: usize,
    inner: Vec<usize>,
}

/// By the region at their outer end.
type Unlinked = BTreeMap<Team, Vec<WorkerStack>>;

impl Profile {
    /// Must run before any filter, as a worker's callers come from another thread.
    pub(super) fn link_openmp_regions(&mut self) {
        let Some(roles) = Roles::new(self) else { return };
        let mut linker = Linker {
            holders: Holders::new(self, &roles),
            roles,
            regions: HashMap::default(),
            starts: HashMap::default(),
            found: OpenMp { regions: Vec::new(), is_member: vec![false; self.threads.len()] },
        };
        let (mut callers, mut unlinked) = (Callers::default(), Unlinked::new());
        for mut stack in mem::take(&mut self.stacks) {
            let (mut entries, is_workers) = linker.simplify(self, &mut stack);
            match entries.pop_if(|_| is_workers) {
                Some(outermost) => {
                    let team = Team::of(self, &stack, stack.frames[outermost].function);
                    unlinked.entry(team).or_default().push(WorkerStack {
                        stack,
                        outermost,
                        inner: entries,
                    });
                }
                None => {
                    callers.learn(self, &stack, &entries, &linker.roles);
                    self.stacks.push(stack);
                }
            }
        }
        linker.link_calls(self);
        linker.link_workers(self, unlinked, callers);
        self.openmp = linker.found;
    }
}

impl Linker {
    /// Puts each region of the stack directly under its holder, but for a worker's outermost one.
    /// Returns the indices of the frames at which regions are entered, innermost first, and
    /// whether the stack is a worker's.
    fn simplify(&mut self, profile: &Profile, stack: &mut Stack) -> (Vec<usize>, bool) {
        let is_worker = self.roles.is_workers(&stack.frames);
        // This and `entries` count from the outer end.
        let mut kept: Vec<Frame> = Vec::with_capacity(stack.frames.len());
        let mut entries: Vec<usize> = Vec::new();
        for &frame in stack.frames.iter().rev() {
            if self.roles.enters_region(kept.last(), frame) {
                let region = self.region_at(profile, frame.function);
                stack.region = Some(region);
                if !(is_worker && entries.is_empty()) {
                    while let Some(call) = kept.pop_if(|it| self.roles.of(it).is_runtime()) {
                        let forks = self.roles.of(&call) == Role::Fork;
                        self.found.regions[region].is_nested |= forks && !entries.is_empty();
                    }
                    kept.extend(self.holders.missing_holder(profile, frame.function, &kept));
                    if let Some(&start) = kept.last() {
                        self.starts.entry(frame.function).or_insert(start);
                    }
                }
                entries.push(kept.len());
            } else if self.roles.of(&frame).is_runtime() {
                stack.region = None;
            }
            kept.push(frame);
        }
        let innermost =
            stack.frames.iter().map(|it| self.roles.of(it)).find(|&it| it != Role::System);
        if innermost.is_some_and(Role::is_runtime) && stack.occupation == Occupation::Work {
            stack.occupation = Occupation::Idle;
        }
        self.found.is_member[stack.thread] |= is_worker || !entries.is_empty();
        kept.reverse();
        let entries = entries.iter().rev().map(|depth| kept.len() - 1 - depth).collect();
        stack.frames = kept;
        (entries, is_worker)
    }

    fn region_at(&mut self, profile: &Profile, entry: FunctionId) -> usize {
        *self.regions.entry(entry).or_insert_with(|| {
            let function = &profile.functions[entry];
            let (name, source) = (function.name.clone(), function.source);
            self.found.regions.push(ParallelRegion { name, source, is_nested: false });
            self.found.regions.len() - 1
        })
    }

    /// Makes the runtime's calls of each body calls from its holder.
    fn link_calls(&self, profile: &mut Profile) {
        for site in &mut profile.call_sites {
            let is_from_runtime = site.caller.is_some_and(|it| self.roles.of(&it).is_runtime());
            if is_from_runtime && openmp::is_body(&profile.functions[site.callee].full_name) {
                let start = self.starts.get(&site.callee).copied();
                site.caller = start.or(self.holders.of(site.callee)).or(site.caller);
            }
        }
    }

    /// A worker may itself start a region, so outer regions are linked first.
    fn link_workers(&self, profile: &mut Profile, mut unlinked: Unlinked, mut callers: Callers) {
        callers.prepare(profile, &self.roles, unlinked.values().flatten().map(|it| &it.stack));
        for round in 1..=DEEPEST_NESTING {
            let mut inner = HashSet::default();
            for (team, stacks) in &unlinked {
                for WorkerStack { stack, inner: entries, .. } in stacks {
                    let entries = entries.iter().map(|&index| stack.frames[index].function);
                    let others = entries.filter(|&entry| entry != team.entry);
                    inner.extend(others.map(|entry| Team { entry, ..*team }));
                }
            }
            // Tasks may each run within the other.
            let takes_all =
                round == DEEPEST_NESTING || unlinked.keys().all(|it| inner.contains(it));
            let ready = unlinked.extract_if(.., |team, _| takes_all || !inner.contains(team));
            for (team, stacks) in ready {
                for stack in stacks {
                    self.link_stack(profile, team, stack, &mut callers);
                }
            }
        }
    }

    fn link_stack(
        &self,
        profile: &mut Profile,
        team: Team,
        worker: WorkerStack,
        callers: &mut Callers,
    ) {
        let WorkerStack { mut stack, outermost, mut inner } = worker;
        let shares = callers.share(team, self.holders.of(team.entry), &stack);
        if shares.is_empty() {
            return profile.stacks.push(stack);
        }
        let frames = mem::take(&mut stack.frames);
        // What a team's workers are given must not in turn decide what they are given.
        inner.retain(|&index| frames[index].function != team.entry);
        for (path, nanos) in shares {
            let frames = [&frames[..=outermost], &path].concat();
            let times = stack.times.scaled_to(part_of(nanos, stack.times.nanos(), stack.nanos));
            let linked = Stack { frames, nanos, times, ..stack.clone() };
            if !inner.is_empty() {
                callers.learn(profile, &linked, &inner, &self.roles);
            }
            profile.stacks.push(linked);
        }
    }
}
