//! Keeps the latest profile of each part of each process, which holds all that earlier ones did
//! but for the oldest times. Those are carried over.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, Result};
use foldhash::HashSet;

use crate::raw::{Budget, RawProfile, RunInfo, Timeline};

/// Adding profiles up would take CPU time from the program, so that waits until it has ended, or
/// they take this much memory.
const MOST_BYTES_HELD: usize = 64 << 20;
/// Of the processes that are added up early, those that lived less long are not kept apart. So a
/// server that forks for each request can run for days.
const LONG_LIFE_NANOS: u64 = 1_000_000_000;
/// The times of one long run are made coarser beyond this.
const MOST_SPANS: usize = 1 << 19;

/// The PID, when profiling started in the process's current program, and the region.
type Key = (Option<u32>, u64, Option<String>);

struct Held {
    info: RunInfo,
    bytes: Vec<u8>,
    /// The profile that this one replaced, if that has times which this one lacks.
    earlier: Option<RawProfile>,
}

#[derive(Default)]
pub struct Latest {
    held: BTreeMap<Key, Held>,
    bytes_held: usize,
    /// Those that no later profile should replace, the oldest first.
    last_ones: VecDeque<Key>,
    /// Those that have been taken out, with their number of resets.
    taken: HashSet<(Key, u64)>,
}

impl Latest {
    pub fn add(&mut self, bytes: Vec<u8>) -> Result<()> {
        let info = RunInfo::decode(&bytes).context("it is damaged")?;
        let key = (info.pid, info.started_nanos.unwrap_or(info.start_nanos), info.region.clone());
        let progress = |info: &RunInfo| (info.resets, info.wall_nanos);
        let is_outdated =
            self.held.get(&key).is_some_and(|it| progress(&it.info) > progress(&info));
        if is_outdated || self.taken.contains(&(key.clone(), info.resets)) {
            return Ok(());
        }
        // An `exec` may fail.
        if !info.is_running && !info.ends_in_exec {
            self.last_ones.push_back(key.clone());
        }
        self.bytes_held += bytes.len();
        let replaced = self.held.remove(&key);
        self.bytes_held -= replaced.as_ref().map_or(0, |it| it.bytes.len());
        let lacks_times = info.timeline.is_some_and(Timeline::lacks_older_times);
        let earlier = replaced.filter(|_| lacks_times).and_then(|held| held.decode().ok());
        self.held.insert(key, Held { info, bytes, earlier });
        Ok(())
    }

    /// Takes out the profile of a process that has ended, if too many are held.
    pub fn take_if_full(&mut self) -> Option<Result<RawProfile>> {
        if self.bytes_held <= MOST_BYTES_HELD {
            return None;
        }
        let mut last_ones = std::iter::from_fn(|| self.last_ones.pop_front());
        let (key, held) = last_ones.find_map(|key| self.held.remove_entry(&key))?;
        self.bytes_held -= held.bytes.len();
        let pid = key.0;
        let has_other_parts =
            self.held.range((pid, 0, None)..).next().is_some_and(|it| it.0.0 == pid);
        self.taken.insert((key, held.info.resets));
        let is_brief = held.info.wall_nanos < LONG_LIFE_NANOS && held.info.rank.is_none();
        Some(held.decode().map(|mut profile| {
            if is_brief && !has_other_parts && profile.info.members.is_empty() {
                profile.info.pid = None;
                profile.stacks.iter_mut().for_each(|stack| stack.thread.tid = None);
            }
            profile
        }))
    }

    /// Takes out all the rest, the busiest first.
    pub fn take_all(&mut self) -> impl Iterator<Item = Result<RawProfile>> + use<> {
        let mut all: Vec<Held> = std::mem::take(self).held.into_values().collect();
        all.sort_by_key(|held| Reverse(held.info.cpu_nanos()));
        all.into_iter().map(Held::decode)
    }
}

impl Held {
    fn decode(self) -> Result<RawProfile> {
        let pid = self.info.pid.unwrap_or(0);
        let mut profile = RawProfile::decode(&self.bytes)
            .with_context(|| format!("the profile of process {pid} is left out"))?;
        if let Some(earlier) = self.earlier {
            profile.recover_times(&earlier);
            let times = profile.stacks.iter_mut().map(|stack| &mut stack.times);
            Budget::new(MOST_SPANS).coarsen(times);
        }
        Ok(profile)
    }
}
