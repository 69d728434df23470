//! The ways to divide a profile's time among those who spent it: by thread, or by process.
//!
//! Each stack belongs to a thread, and a dimension groups the threads. Views take a
//! [`Dimension`], so that each is written once for both.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{Frame, FunctionId, Profile, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Thread,
    Process,
}

/// One thread or process, with the sums of its threads' figures.
#[derive(Default)]
pub struct Group<'a> {
    /// Its index in `Profile::threads` or `Profile::processes`.
    pub index: usize,
    /// A process has the name of its main thread, or else of its first.
    pub name: &'a str,
    pub nanos: u64,
    pub wait_nanos: u64,
    pub queued_nanos: u64,
    pub is_idle: bool,
    /// Self time by function, the largest first.
    pub functions: Vec<(FunctionId, u64)>,
}

impl Group<'_> {
    /// Self time by function in all of `groups` together, the largest first.
    pub fn functions_of<'a>(groups: impl Iterator<Item = &'a Group<'a>>) -> Vec<(FunctionId, u64)> {
        let mut times = HashMap::<FunctionId, u64>::default();
        for &(function, nanos) in groups.flat_map(|group| &group.functions) {
            let sum = times.entry(function).or_default();
            *sum = sum.saturating_add(nanos);
        }
        let mut functions: Vec<_> = times.into_iter().collect();
        functions.sort_unstable_by_key(|&(function, nanos)| (Reverse(nanos), function));
        functions
    }
}

impl Profile {
    /// The index of the group that `thread` is in.
    pub fn group_of(&self, dimension: Dimension, thread: ThreadId) -> usize {
        match dimension {
            Dimension::Thread => thread,
            Dimension::Process => self.threads[thread].process,
        }
    }

    /// The threads that have any time, the busiest first.
    pub fn busy_threads(&self) -> Vec<Group<'_>> {
        let mut groups = self.groups(Dimension::Thread);
        groups.retain(|group| group.nanos > 0 || group.wait_nanos > 0 || group.queued_nanos > 0);
        groups.sort_by_key(|group| (Reverse(group.nanos), self.threads[group.index].tid));
        groups
    }

    /// One group for each of `threads` or of `processes`, in the same order.
    pub fn groups(&self, dimension: Dimension) -> Vec<Group<'_>> {
        let mut groups: Vec<Group> = (0..self.count_of(dimension))
            .map(|index| Group { index, ..Group::default() })
            .collect();
        let mut has_thread = vec![false; groups.len()];
        for (id, thread) in self.threads.iter().enumerate() {
            let group = &mut groups[self.group_of(dimension, id)];
            let is_first = !std::mem::replace(&mut has_thread[group.index], true);
            let pid = self.processes[thread.process].pid.map(u64::from);
            if is_first || pid.is_some() && thread.tid == pid {
                group.name = &thread.name;
            }
            group.nanos = group.nanos.saturating_add(thread.nanos);
            group.wait_nanos = group.wait_nanos.saturating_add(thread.wait_nanos);
            group.queued_nanos = group.queued_nanos.saturating_add(thread.queued_nanos);
            group.is_idle = thread.is_idle && (is_first || group.is_idle);
        }

        let mut times = HashMap::<(usize, FunctionId), u64>::default();
        for stack in &self.stacks {
            let nanos = times
                .entry((self.group_of(dimension, stack.thread), stack.frames[0].function))
                .or_default();
            *nanos = nanos.saturating_add(stack.nanos);
        }
        times
            .into_iter()
            .for_each(|((group, id), nanos)| groups[group].functions.push((id, nanos)));
        for group in &mut groups {
            group.functions.sort_unstable_by_key(|&(function, nanos)| (Reverse(nanos), function));
        }
        groups
    }

    pub(super) fn count_of(&self, dimension: Dimension) -> usize {
        match dimension {
            Dimension::Thread => self.threads.len(),
            Dimension::Process => self.processes.len(),
        }
    }

    /// Gives each stack an outermost frame that names its thread or process, for the formats that
    /// have no other way to keep those apart.
    pub(super) fn add_root_frames(&mut self, dimension: Dimension) {
        let mut marks = HashMap::<String, Frame>::default();
        let mut stacks = std::mem::take(&mut self.stacks);
        let mut roots = vec![None; self.threads.len()];
        for stack in &mut stacks {
            let root = roots[stack.thread].get_or_insert_with(|| {
                let thread = &self.threads[stack.thread];
                let name = match (dimension, thread.tid) {
                    (Dimension::Process, _) => self.processes[thread.process].label.clone(),
                    (Dimension::Thread, Some(tid)) => format!("thread {tid} {}", thread.name),
                    (Dimension::Thread, None) => format!("short threads {}", thread.name),
                };
                let name = format!("[{}]", name.trim_end());
                *marks.entry(name).or_insert_with_key(|name| self.add_mark(name))
            });
            stack.frames.push(*root);
        }
        self.stacks = stacks;
    }
}
