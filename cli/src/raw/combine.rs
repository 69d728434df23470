//! Sums of profiles. Code is matched by module and file offset, since load addresses differ from
//! one process to the next.

use std::mem;
use std::path::PathBuf;

use foldhash::HashMap;
use rgmon_common::sample::Sampling;

use super::{
    Arc, Budget, Location, Mapping, Process, RawProfile, RunInfo, Shares, Stack, State,
    ThreadLabel, Timeline, Times,
};
use crate::interner::Interner;

/// Adds up profiles one at a time, and keeps their processes apart. The first gives the command,
/// the PID and the executable.
///
/// Name each profile's generated code before adding it. Those names come from a file of that
/// process, and cannot be looked up once processes are mixed.
#[derive(Default)]
pub struct Sum {
    total: RawProfile,
    mappings: HashMap<(PathBuf, String), usize>,
    locations: Interner<Location>,
    arcs: HashMap<(usize, usize, u32), usize>,
    /// Only the pool's stacks are here. Those of two processes are never the same.
    stacks: HashMap<(Vec<usize>, ThreadLabel, u32, State, Sampling), usize>,
    /// A process is here once for each of its files, until [`Self::join_parts`].
    members: Vec<Process>,
    pooled: u64,
    /// The start and end of each profile's wall time.
    spans: Vec<(u64, u64)>,
    timeline: Option<Timeline>,
    /// Some profile has stacks without times, so the sum has none.
    lacks_times: bool,
    budget: Budget,
}

impl Sum {
    pub fn add(&mut self, profile: RawProfile) {
        let list = profile.info.process_list();
        let owners: Vec<_> = (self.members.len() as u32..).take(list.len()).map(Some).collect();
        self.members.extend(list.into_owned());
        self.pooled = self.pooled.saturating_add(profile.info.pooled());
        self.add_info(&profile.info);
        self.add_samples(profile, &owners);
    }

    /// Adds the waits that were seen, from outside, in the processes added so far. The CPU time
    /// that was seen counts only for those that gave no profile of their own.
    pub fn add_waits(&mut self, mut waits: RawProfile) {
        if self.spans.is_empty() {
            return self.add(waits);
        }
        // The runtime knows a library by the loader's path, which may lead through a link.
        for mapping in &mut waits.mappings {
            let is_same_file = |known: &&Mapping| {
                known.build_id == mapping.build_id
                    && known.path.canonicalize().is_ok_and(|path| path == mapping.path)
            };
            if let Some(known) = self.total.mappings.iter().find(is_same_file) {
                mapping.path.clone_from(&known.path);
            }
        }
        self.total.info.watched = true;
        self.total.info.wait_samples += waits.info.wait_samples;
        self.join_parts();
        let with_profile = self.members.len();
        let owners = self.find_members(&waits.info.process_list());
        let lacks_profile =
            |seen: u32| owners[seen as usize].is_some_and(|it| it as usize >= with_profile);
        waits.stacks.retain(|it| {
            it.state != State::Running || it.thread.process.is_some_and(lacks_profile)
        });
        for stack in &mut waits.stacks {
            if let Some(owner) = stack.thread.process.and_then(|seen| owners[seen as usize]) {
                forget_before_resets(stack, &self.members[owner as usize]);
            }
        }
        waits.stacks.retain(|stack| stack.nanos > 0);
        for process in &self.members[with_profile..] {
            let system: u64 = process.parts.iter().map(|part| part.system_nanos).sum();
            self.total.info.system_nanos += system;
            self.total.info.user_nanos += process.cpu_nanos.unwrap_or(0).saturating_sub(system);
        }
        self.add_samples(waits, &owners);
    }

    /// The member that each process is, of those seen from outside. Processes in containers share
    /// PIDs, so each goes to the member with its PID that started nearest in time. One that wrote no
    /// profile becomes a member, unless it may be in the pool.
    fn find_members(&mut self, seen: &[Process]) -> Vec<Option<u32>> {
        let mut by_pid = HashMap::<u32, Vec<usize>>::default();
        for (index, member) in self.members.iter().enumerate() {
            by_pid.entry(member.pid).or_default().push(index);
        }
        let mut pairs = Vec::new();
        for (index, process) in seen.iter().enumerate() {
            for &member in by_pid.get(&process.pid).into_iter().flatten() {
                let distance = self.members[member].started_nanos.abs_diff(process.started_nanos);
                pairs.push((distance, index, member));
            }
        }
        pairs.sort_unstable();
        let (mut owners, mut is_taken) = (vec![None; seen.len()], vec![false; self.members.len()]);
        for (_, index, member) in pairs {
            if owners[index].is_none() && !mem::replace(&mut is_taken[member], true) {
                owners[index] = Some(member as u32);
            }
        }
        let host = self.members.first().and_then(|member| member.host.clone());
        for (owner, process) in owners.iter_mut().zip(seen) {
            if owner.is_none() && self.pooled == 0 {
                *owner = Some(self.members.len() as u32);
                self.members.push(Process { host: host.clone(), ..process.clone() });
            }
        }
        owners
    }

    /// `owners` has the index among our members of each of the profile's processes.
    fn add_samples(&mut self, profile: RawProfile, owners: &[Option<u32>]) {
        self.timeline =
            self.timeline.into_iter().chain(profile.info.timeline).reduce(Timeline::joined);
        self.lacks_times |= profile.info.timeline.is_none() && !profile.stacks.is_empty();
        let sole = profile.info.sole_process();
        let owner = |process: Option<u32>| process.or(sole).and_then(|it| owners[it as usize]);
        let mappings: Vec<usize> = (profile.mappings.iter())
            .map(|mapping| {
                let key = (mapping.path.clone(), mapping.build_id.clone());
                *self.mappings.entry(key).or_insert_with(|| {
                    self.total.mappings.push(mapping.clone());
                    self.total.mappings.len() - 1
                })
            })
            .collect();
        let locations: Vec<usize> = (profile.locations.into_iter())
            .map(|mut location| {
                if let Some(theirs) = location.mapping {
                    let offset = profile.mappings[theirs].file_offset(location.address);
                    location.address = self.total.mappings[mappings[theirs]].address(offset);
                    location.mapping = Some(mappings[theirs]);
                }
                self.locations.add(location)
            })
            .collect();
        for mut arc in profile.arcs {
            (arc.caller, arc.callee) = (locations[arc.caller], locations[arc.callee]);
            let (shares, total) = (mem::take(&mut arc.shares), mem::take(&mut arc.calls));
            let known = self.known_arc(arc);
            shares.of(total).for_each(|(process, calls)| known.add_calls(owner(process), calls));
        }
        for mut stack in profile.stacks {
            stack.frames.iter_mut().for_each(|frame| *frame = locations[*frame]);
            stack.thread.process = owner(stack.thread.process);
            self.budget.count(stack.times.spans().len());
            self.add_stack(stack);
        }
        if self.budget.is_exceeded() {
            self.budget.coarsen(self.total.stacks.iter_mut().map(|stack| &mut stack.times));
        }
    }

    /// Makes one member of all the parts of each process, such as those before and after an `exec`.
    fn join_parts(&mut self) {
        let mut parts: Vec<_> = mem::take(&mut self.members).into_iter().enumerate().collect();
        parts.sort_by_cached_key(|(_, it)| (it.host.clone(), it.pid, it.started_nanos));
        // Each process, with the indices that its parts had.
        let mut joined = Vec::<(Vec<usize>, Process)>::new();
        for (index, part) in parts {
            match joined.last_mut().filter(|(_, process)| process.goes_on_as(&part)) {
                Some((indices, process)) => {
                    indices.push(index);
                    process.join(part);
                }
                None => joined.push((vec![index], part)),
            }
        }
        joined.sort_by_cached_key(|(indices, _)| indices.iter().min().copied());
        let mut new_index = vec![0; joined.iter().map(|(indices, _)| indices.len()).sum()];
        for (indices, process) in joined {
            indices.into_iter().for_each(|old| new_index[old] = self.members.len() as u32);
            self.members.push(process);
        }
        if self.members.len() < new_index.len() {
            self.total.arcs.iter_mut().for_each(|arc| arc.shares.renumber(&new_index));
            for process in self.total.stacks.iter_mut().flat_map(|it| &mut it.thread.process) {
                *process = new_index[*process as usize];
            }
        }
    }

    pub fn finish(mut self) -> RawProfile {
        self.join_parts();
        let mut total = self.total;
        total.locations = self.locations.into_values();
        (total.info.start_nanos, total.info.wall_nanos) = covered_time(self.spans);
        total.info.timeline = self.timeline.filter(|_| !self.lacks_times);
        if self.lacks_times {
            total.stacks.iter_mut().for_each(|stack| stack.times = Times::default());
        }
        total.info.set_members(self.members, self.pooled);
        if total.info.sole_process().is_some() {
            total.arcs.iter_mut().for_each(|arc| arc.shares = Shares::default());
            total.stacks.iter_mut().for_each(|stack| stack.thread.process = None);
        }
        total
    }

    fn add_info(&mut self, info: &RunInfo) {
        let total = &mut self.total.info;
        self.spans.push((info.start_nanos, info.start_nanos.saturating_add(info.wall_nanos)));
        if self.spans.len() == 1 {
            *total = RunInfo { is_running: false, ..info.clone() };
            return;
        }
        // The worst ending stands for all.
        total.signal = total.signal.take().or_else(|| info.signal.clone());
        total.exit_status =
            total.exit_status.max(info.exit_status).filter(|_| total.signal.is_none());
        total.cut_short.extend(&info.cut_short);
        total.crashed.extend(&info.crashed);
        // Each relative that ended later tells of it.
        total.missing.extend(&info.missing);
        total.missing.sort_unstable();
        total.missing.dedup();
        total.combine_counters(info, u64::saturating_add);
        total.period_nanos = total.period_nanos.max(info.period_nanos);
        total.instrumented |= info.instrumented;
        total.counting |= info.counting;
        total.functions_only |= info.functions_only;
        total.paused &= info.paused;
        total.estimated |= info.estimated;
        total.lib_calls = total.lib_calls.take().or_else(|| info.lib_calls.clone());
        total.watched |= info.watched;
        total.blocked_nanos =
            total.blocked_nanos.zip(info.blocked_nanos).map(|(a, b)| a.saturating_add(b));
        total.named &= info.named;
        total.merge_ids.extend(&info.merge_ids);
        if total.region != info.region {
            total.region = None;
        }
        if total.runs() == info.runs() {
            for (ours, theirs) in total.run_cpu_nanos.iter_mut().zip(&info.run_cpu_nanos) {
                *ours = ours.saturating_add(*theirs);
            }
        } else {
            // The profiles have different numbers of runs, so the sum counts as a single run.
            total.run_cpu_nanos.clear();
        }
    }

    /// The sum's arc with the same ends and run, which is `arc` itself if there is none yet.
    fn known_arc(&mut self, arc: Arc) -> &mut Arc {
        let arcs = &mut self.total.arcs;
        let index = *self.arcs.entry((arc.caller, arc.callee, arc.run)).or_insert(arcs.len());
        if index == arcs.len() {
            arcs.push(arc);
        }
        &mut arcs[index]
    }

    fn add_stack(&mut self, stack: Stack) {
        let stacks = &mut self.total.stacks;
        if stack.thread.process.is_some() {
            return stacks.push(stack);
        }
        let Stack { frames, thread, run, state, sampling, .. } = &stack;
        let key = (frames.clone(), thread.clone(), *run, state.clone(), *sampling);
        let index = *self.stacks.entry(key).or_insert(stacks.len());
        match stacks.get_mut(index) {
            Some(known) => {
                known.nanos = known.nanos.saturating_add(stack.nanos);
                known.times.add(&stack.times);
            }
            None => stacks.push(stack),
        }
    }
}

/// Takes out of a stack that was seen from outside what its process has forgotten at a reset.
fn forget_before_resets(stack: &mut Stack, process: &Process) {
    for part in process.parts.iter().filter(|part| part.resets > 0) {
        let mut kept = stack.times.cut(&(0..part.started_nanos));
        kept.add(&stack.times.cut(&(part.start_nanos..u64::MAX)));
        (stack.nanos, stack.times) = (kept.nanos(), kept);
    }
}

/// The first start among `spans`, and the time that they cover. Time in which several processes ran
/// counts once, and gaps between runs not at all.
pub fn covered_time(mut spans: Vec<(u64, u64)>) -> (u64, u64) {
    spans.sort_unstable();
    let (mut wall, mut covered) = (0, 0);
    for &(start, end) in &spans {
        wall += end.saturating_sub(start.max(covered));
        covered = covered.max(end);
    }
    (spans.first().map_or(0, |span| span.0), wall)
}

impl RawProfile {
    /// The sum of `profiles`; see [`Sum`].
    pub fn sum(profiles: impl IntoIterator<Item = Self>) -> Self {
        let mut sum = Sum::default();
        profiles.into_iter().for_each(|profile| sum.add(profile));
        sum.finish()
    }
}
