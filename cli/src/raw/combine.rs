//! Sums and differences of profiles. Code is matched by module and file offset, since load
//! addresses differ from one process to the next.

use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::{Arc, Location, Mapping, RawProfile, RunInfo, Stack, State, Text, ThreadLabel};
use crate::interner::Interner;

/// Adds up profiles one at a time. The first gives the command, the PID and the executable.
///
/// Give each profile its names before adding it. The names of generated code come from a file of
/// that process, and cannot be looked up once processes are mixed.
#[derive(Default)]
pub struct Sum {
    total: RawProfile,
    mappings: HashMap<(PathBuf, String), usize>,
    locations: Interner<Location>,
    arcs: HashMap<(usize, usize, u32), usize>,
    stacks: HashMap<(Vec<usize>, ThreadLabel, u32, State), usize>,
    /// The start and end of each profile's wall time.
    spans: Vec<(u64, u64)>,
}

impl Sum {
    pub fn add(&mut self, mut profile: RawProfile) {
        let pid = profile.info.only_pid();
        profile.stacks.iter_mut().for_each(|stack| stack.thread.pid = stack.thread.pid.or(pid));
        self.add_info(&profile.info);
        self.add_samples(profile);
    }

    /// Adds the waits that were seen, from outside, in the processes added so far.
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
        self.add_samples(waits);
    }

    fn add_samples(&mut self, profile: RawProfile) {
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
        for arc in profile.arcs {
            self.add_arc(Arc {
                caller: locations[arc.caller],
                callee: locations[arc.callee],
                ..arc
            });
        }
        for mut stack in profile.stacks {
            stack.frames.iter_mut().for_each(|frame| *frame = locations[*frame]);
            self.add_stack(stack);
        }
    }

    pub fn finish(mut self) -> RawProfile {
        self.total.locations = self.locations.into_values();
        // Time in which several processes ran counts once, and gaps between runs not at all.
        self.spans.sort_unstable();
        let (mut wall, mut covered) = (0, 0);
        for &(start, end) in &self.spans {
            wall += end.saturating_sub(start.max(covered));
            covered = covered.max(end);
        }
        self.total.info.wall_nanos = wall;
        self.total.info.start_nanos = self.spans.first().map_or(0, |span| span.0);
        self.total
    }

    fn add_info(&mut self, info: &RunInfo) {
        let total = &mut self.total.info;
        self.spans.push((info.start_nanos, info.start_nanos.saturating_add(info.wall_nanos)));
        if self.spans.len() == 1 {
            *total = info.clone();
            return;
        }
        total.combine_counters(info, u64::saturating_add);
        total.processes = total.processes.saturating_add(info.processes);
        total.period_nanos = total.period_nanos.max(info.period_nanos);
        total.instrumented |= info.instrumented;
        total.counting |= info.counting;
        total.paused &= info.paused;
        total.estimated |= info.estimated;
        total.lib_calls = total.lib_calls.take().or_else(|| info.lib_calls.clone());
        total.watched |= info.watched;
        total.blocked_nanos =
            total.blocked_nanos.zip(info.blocked_nanos).map(|(a, b)| a.saturating_add(b));
        total.named &= info.named;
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

    fn add_arc(&mut self, arc: Arc) {
        let arcs = &mut self.total.arcs;
        let index = *self.arcs.entry((arc.caller, arc.callee, arc.run)).or_insert(arcs.len());
        match arcs.get_mut(index) {
            Some(known) => known.calls = known.calls.saturating_add(arc.calls),
            None => arcs.push(arc),
        }
    }

    fn add_stack(&mut self, stack: Stack) {
        let stacks = &mut self.total.stacks;
        let key = (stack.frames.clone(), stack.thread.clone(), stack.run, stack.state.clone());
        let index = *self.stacks.entry(key).or_insert(stacks.len());
        match stacks.get_mut(index) {
            Some(known) => known.nanos = known.nanos.saturating_add(stack.nanos),
            None => stacks.push(stack),
        }
    }
}

/// What identifies a location whether or not it has been named.
#[derive(PartialEq, Eq, Hash)]
enum Place<'a> {
    InModule { path: &'a Path, build_id: &'a str, offset: u64 },
    Generated(u64),
    Mark(Option<Text>),
}

impl RawProfile {
    /// The sum of `profiles`; see [`Sum`].
    pub fn sum(profiles: impl IntoIterator<Item = Self>) -> Self {
        let mut sum = Sum::default();
        profiles.into_iter().for_each(|profile| sum.add(profile));
        sum.finish()
    }

    /// What one process added to its profile after the dump `earlier`. If the profile was reset
    /// in between, that is all of it.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut change = self.clone();
        if self.info.resets != earlier.info.resets {
            return change;
        }
        change.info.combine_counters(&earlier.info, u64::saturating_sub);
        change.info.wall_nanos = self.info.wall_nanos.saturating_sub(earlier.info.wall_nanos);
        change.info.start_nanos = earlier.info.start_nanos.saturating_add(earlier.info.wall_nanos);

        let mut places = Interner::default();
        let (old, new) = (earlier.places(&mut places), self.places(&mut places));
        let arc_key = |places: &[usize], arc: &Arc| (places[arc.caller], places[arc.callee]);
        // The thread's name is left out, as it may have changed between the dumps.
        let stack_key = |places: &[usize], stack: &Stack| {
            (stack.frames.iter().map(|&frame| places[frame]).collect::<Vec<_>>(), stack.thread.tid)
        };
        subtract(
            earlier.arcs.iter().map(|arc| (arc_key(&old, arc), arc.calls)),
            change.arcs.iter_mut().map(|arc| (arc_key(&new, arc), &mut arc.calls)),
        );
        subtract(
            earlier.stacks.iter().map(|stack| (stack_key(&old, stack), stack.nanos)),
            change.stacks.iter_mut().map(|stack| (stack_key(&new, stack), &mut stack.nanos)),
        );
        change.arcs.retain(|arc| arc.calls > 0);
        change.stacks.retain(|stack| stack.nanos > 0);
        change
    }

    fn places<'a>(&'a self, places: &mut Interner<Place<'a>>) -> Vec<usize> {
        let place = |location: &Location| match location.mapping {
            Some(index) => {
                let mapping = &self.mappings[index];
                let offset = mapping.file_offset(location.address);
                Place::InModule { path: &mapping.path, build_id: &mapping.build_id, offset }
            }
            None if location.address != 0 => Place::Generated(location.address),
            None => Place::Mark(location.frames.first().map(|frame| frame.symbol.clone())),
        };
        self.locations.iter().map(|location| places.add(place(location))).collect()
    }
}

/// Subtracts the `earlier` amounts from the `later` ones with the same key, but not below 0. A key
/// may occur several times on either side.
fn subtract<'a, K: std::hash::Hash + Eq>(
    earlier: impl Iterator<Item = (K, u64)>,
    later: impl Iterator<Item = (K, &'a mut u64)>,
) {
    let mut left = HashMap::<K, u64>::default();
    for (key, amount) in earlier {
        let sum = left.entry(key).or_default();
        *sum = sum.saturating_add(amount);
    }
    for (key, amount) in later {
        if let Some(left) = left.get_mut(&key) {
            let taken = (*left).min(*amount);
            *left -= taken;
            *amount -= taken;
        }
    }
}
