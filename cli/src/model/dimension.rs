//! The ways to divide a profile's time among those who spent it: by thread, or by process.
//!
//! Each stack belongs to a thread, and a dimension groups the threads. Filters and views take a
//! [`Dimension`], so that each is written once for all of them.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{FunctionId, Profile, Thread};
use crate::interner::Interner;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Thread,
    Process,
}

impl Dimension {
    /// Its name in a sentence, singular and plural. The plural is also its view's option.
    pub fn nouns(self) -> [&'static str; 2] {
        match self {
            Self::Thread => ["thread", "threads"],
            Self::Process => ["process", "processes"],
        }
    }

    /// The id of the group that `thread` is in.
    fn id_of(self, thread: &Thread) -> Option<u64> {
        match self {
            Self::Thread => thread.tid,
            Self::Process => thread.pid,
        }
    }

    /// Whether a filter's argument selects `thread`. A thread can be given by name too.
    pub(super) fn selects(self, wanted: &str, thread: &Thread) -> bool {
        self.id_of(thread).is_some_and(|id| wanted.parse() == Ok(id))
            || self == Self::Thread && thread.name == wanted
    }
}

/// One thread or process, with the sums of its threads' figures.
#[derive(Default)]
pub struct Group<'a> {
    pub id: Option<u64>,
    /// A process has the name of its main thread, or else of its first.
    pub name: &'a str,
    pub nanos: u64,
    pub wait_nanos: u64,
    pub queued_nanos: u64,
    pub is_idle: bool,
    /// Self time by function, the largest first.
    pub functions: Vec<(FunctionId, u64)>,
}

impl Profile {
    /// The groups that have any time, the busiest first.
    pub fn groups(&self, dimension: Dimension) -> Vec<Group<'_>> {
        let (mut keys, mut groups, mut group_of) = (Interner::default(), Vec::new(), Vec::new());
        for (index, thread) in self.threads.iter().enumerate() {
            let id = dimension.id_of(thread);
            // Threads may share an id, or have none, and are still apart.
            let key =
                keys.add(if dimension == Dimension::Thread { Some(index as u64) } else { id });
            if key == groups.len() {
                groups.push(Group { id, name: &thread.name, is_idle: true, ..Group::default() });
            }
            let group = &mut groups[key];
            if thread.tid == id && id.is_some() {
                group.name = &thread.name;
            }
            group.nanos = group.nanos.saturating_add(thread.nanos);
            group.wait_nanos = group.wait_nanos.saturating_add(thread.wait_nanos);
            group.queued_nanos = group.queued_nanos.saturating_add(thread.queued_nanos);
            group.is_idle &= thread.is_idle;
            group_of.push(key);
        }

        let mut times = HashMap::<(usize, FunctionId), u64>::default();
        for stack in &self.stacks {
            let nanos =
                times.entry((group_of[stack.thread], stack.frames[0].function)).or_default();
            *nanos = nanos.saturating_add(stack.nanos);
        }
        times
            .into_iter()
            .for_each(|((group, id), nanos)| groups[group].functions.push((id, nanos)));
        for group in &mut groups {
            group.functions.sort_unstable_by_key(|&(function, nanos)| (Reverse(nanos), function));
        }
        groups.retain(|group| group.nanos > 0 || group.wait_nanos > 0 || group.queued_nanos > 0);
        groups.sort_by_key(|group| (Reverse(group.nanos), group.id));
        groups
    }
}
