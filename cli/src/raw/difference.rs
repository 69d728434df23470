//! What a process added to its profile between two dumps, and what the earlier knows of the later.

use std::path::Path;

use foldhash::HashMap;

use super::{Location, Process, RawProfile, Span, Stack, Text, Timeline, Times};
use crate::interner::Interner;

/// What identifies a location whether or not it has been named.
#[derive(PartialEq, Eq, Hash)]
enum Place<'a> {
    InModule { path: &'a Path, build_id: &'a str, offset: u64 },
    Generated(u64),
    Mark(Option<Text>),
}

impl RawProfile {
    /// What one process added to its profile after the dump `earlier`, or several to their sum. If
    /// the profile was reset in between, that is all of it.
    pub fn since(&self, earlier: &Self) -> Self {
        let mut change = self.clone();
        if self.info.resets != earlier.info.resets {
            return change;
        }
        change.info.combine_counters(&earlier.info, u64::saturating_sub);
        change.info.wall_nanos = self.info.wall_nanos.saturating_sub(earlier.info.wall_nanos);
        // A file of the first release has only its start to tell its process by.
        change.info.started_nanos.get_or_insert(self.info.start_nanos);
        change.info.start_nanos = earlier.info.start_nanos.saturating_add(earlier.info.wall_nanos);
        change.info.skipped_nanos =
            earlier.info.skipped_nanos.saturating_add(earlier.info.wall_nanos);

        // Where several processes are kept apart: the index in `self` of each of `earlier`'s.
        let (olds, news) = (earlier.info.process_list(), self.info.process_list());
        let index_of = |old: &Process| {
            let is_same = |new: &Process| {
                (new.pid, &new.host) == (old.pid, &old.host) && new.started_at(old.started_nanos)
            };
            news.iter().position(is_same).map(|index| index as u32)
        };
        let indices: Vec<Option<u32>> = olds.iter().map(index_of).collect();
        for (old, index) in olds.iter().zip(&indices) {
            if let Some(new) = index.and_then(|it| change.info.members.get_mut(it as usize)) {
                new.subtract(old);
            }
        }
        let (old_sole, new_sole) = (earlier.info.sole_process(), self.info.sole_process());
        let old_owner = |process: Option<u32>| {
            process.or(old_sole).and_then(|it| indices[it as usize]).filter(|_| new_sole.is_none())
        };

        let mut places = Interner::default();
        let (old, new) = (earlier.places(&mut places), self.places(&mut places));
        let mut calls = Amounts::default();
        for arc in &earlier.arcs {
            for (process, amount) in arc.shares.of(arc.calls) {
                calls.add((old[arc.caller], old[arc.callee], old_owner(process)), amount);
            }
        }
        for arc in &mut change.arcs {
            let (shares, total) = (std::mem::take(&mut arc.shares), std::mem::take(&mut arc.calls));
            for (process, amount) in shares.of(total) {
                let process = process.filter(|_| new_sole.is_none());
                let key = (new[arc.caller], new[arc.callee], process);
                arc.add_calls(process, calls.take_from(amount, &key));
            }
        }
        // The thread's name is left out, as it may have changed between the dumps.
        let stack_key = |places: &[usize], stack: &Stack, process: Option<u32>| {
            let frames: Vec<_> = stack.frames.iter().map(|&frame| places[frame]).collect();
            (frames, stack.thread.tid, process, stack.sampling)
        };
        let mut times = Amounts::default();
        for stack in &earlier.stacks {
            times.add(stack_key(&old, stack, old_owner(stack.thread.process)), stack.nanos);
        }
        for stack in &mut change.stacks {
            let process = stack.thread.process.filter(|_| new_sole.is_none());
            stack.nanos = times.take_from(stack.nanos, &stack_key(&new, stack, process));
            stack.times = stack.times.split(stack.times.nanos().saturating_sub(stack.nanos)).1;
        }
        change.arcs.retain(|arc| arc.calls > 0);
        change.stacks.retain(|stack| stack.nanos > 0);
        change.info.timeline = self.info.timeline.zip(earlier.info.timeline).map(|(now, then)| {
            let origin = then.end.min(now.end - 1);
            Timeline { origin, start: now.start.max(origin), ..now }
        });
        change.fit_times();
        change
    }

    /// Takes the times that one process has overwritten from an earlier dump of it.
    pub fn recover_times(&mut self, earlier: &Self) {
        let (Some(now), Some(then)) = (self.info.timeline, earlier.info.timeline) else { return };
        if !now.lacks_older_times() || self.info.resets != earlier.info.resets {
            return;
        }
        let mut places = Interner::default();
        let (old, new) = (earlier.places(&mut places), self.places(&mut places));
        let key = |places: &[usize], stack: &Stack| {
            let frames: Vec<_> = stack.frames.iter().map(|&frame| places[frame]).collect();
            (frames, stack.thread.clone(), stack.sampling)
        };
        let known: HashMap<_, _> = earlier.stacks.iter().map(|it| (key(&old, it), it)).collect();
        let none = Stack::default();
        for stack in &mut self.stacks {
            let known = known.get(&key(&new, stack)).copied().unwrap_or(&none);
            let missing = stack.nanos.saturating_sub(stack.times.nanos());
            let never_timed = known.nanos.saturating_sub(known.times.nanos());
            let (mut times, _) = known.times.split(missing.saturating_sub(never_timed));
            // What neither dump has times for came between the two.
            let between = Span::new(then.end..now.start, missing.saturating_sub(known.nanos));
            times.add(&Times::from_iter([between]));
            times.add(&stack.times);
            stack.times = times;
        }
        let start = if then.lacks_older_times() { then.start } else { now.origin };
        self.info.timeline = Some(Timeline { start: start.clamp(now.origin, now.end), ..now });
        self.fit_times();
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

impl Process {
    /// Takes away the figures of an earlier dump of this process.
    fn subtract(&mut self, earlier: &Self) {
        self.cpu_nanos = self.cpu_nanos.map(|it| it.saturating_sub(earlier.cpu_nanos.unwrap_or(0)));
        for part in &mut self.parts {
            let Some(old) = earlier.parts.iter().find(|old| old.overlaps(part)) else { continue };
            part.skipped_nanos = part.skipped_nanos.saturating_add(old.wall_nanos);
            part.start_nanos = old.end_nanos();
            part.wall_nanos = part.wall_nanos.saturating_sub(old.wall_nanos);
            part.system_nanos = part.system_nanos.saturating_sub(old.system_nanos);
            part.samples = part.samples.saturating_sub(old.samples);
        }
    }
}

/// The amounts that are still to be subtracted. A key may occur several times on either side.
struct Amounts<K>(HashMap<K, u64>);

impl<K> Default for Amounts<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: std::hash::Hash + Eq> Amounts<K> {
    fn add(&mut self, key: K, amount: u64) {
        let sum = self.0.entry(key).or_default();
        *sum = sum.saturating_add(amount);
    }

    /// What is left of `amount` after subtracting as much as there is under `key`.
    fn take_from(&mut self, amount: u64, key: &K) -> u64 {
        let Some(left) = self.0.get_mut(key) else { return amount };
        let taken = amount.min(*left);
        *left -= taken;
        amount - taken
    }
}
