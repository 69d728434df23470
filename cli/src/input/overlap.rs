//! Finds the processes that several of the given files hold, so that none counts twice.
//!
//! Dumps are cumulative: a later one holds all that an earlier one does. Of two profiles of one
//! process that overlap, the one with more in it is used.

use std::cmp::Reverse;
use std::path::Path;

use foldhash::HashMap;

use crate::raw::{Process, RunInfo};
use crate::text::units::{count, counted};

/// Beyond this many, messages of one kind are only counted.
const MOST_MESSAGES: usize = 3;

/// A file, with its comments if it is an `rgmon.pb`.
pub struct Given<'a> {
    pub path: &'a Path,
    pub info: Option<RunInfo>,
    pub is_gmon_out: bool,
}

/// What to use of one file.
#[derive(Clone)]
pub struct Verdict {
    /// For each of `RunInfo::process_list`.
    pub kept: Vec<bool>,
    pub keeps_pool: bool,
    /// The first reason for leaving something out, and the file that is used instead.
    cause: Option<(Cause, usize)>,
}

#[derive(Clone, Copy)]
enum Cause {
    Copy,
    EarlierDump,
    Region,
    /// As a window overlaps a dump of the whole, or as a sum holds the process.
    Overlap,
}

/// One process in one file.
struct Entry<'a> {
    file: usize,
    index: usize,
    info: &'a RunInfo,
    process: &'a Process,
}

impl Verdict {
    pub fn keeps_all(&self) -> bool {
        self.cause.is_none()
    }

    pub fn keeps_nothing(&self) -> bool {
        !self.keeps_all() && !self.keeps_pool && !self.kept.contains(&true)
    }
}

impl Entry<'_> {
    /// Why this adds nothing to `better`, which has the same host and PID.
    fn is_covered_by(&self, better: &Self) -> Option<Cause> {
        let (ours, theirs) = (self.process, better.process);
        let is_region = self.info.region.is_some() && better.info.region.is_none();
        let overlaps = if ours.started_nanos == 0 {
            // A PID alone does not tell one process from another.
            ours == theirs
        } else if ours.parts.is_empty() || theirs.parts.is_empty() {
            // `RGMON_MERGE` adds a process once it has ended, and so has all of it.
            (ours.started_at(theirs.started_nanos) || theirs.started_at(ours.started_nanos))
                && (is_region || self.info.region == better.info.region)
        } else {
            ours.parts.iter().any(|part| theirs.parts.iter().any(|other| part.overlaps(other)))
        };
        let is_cumulative = |it: &Process| it.parts.iter().all(|part| part.skipped_nanos == 0);
        overlaps.then(|| match () {
            () if is_region => Cause::Region,
            () if self.info.processes > 1 || better.info.processes > 1 => Cause::Overlap,
            () if ours == theirs => Cause::Copy,
            () if is_cumulative(ours) && is_cumulative(theirs) => Cause::EarlierDump,
            () => Cause::Overlap,
        })
    }
}

/// A verdict for each file, and the sentences that tell the user of them.
pub fn resolve(files: &[Given]) -> (Vec<Verdict>, Vec<String>) {
    // A path that is given again is taken to be meant so.
    let mut first_use = HashMap::default();
    let firsts: Vec<usize> =
        files.iter().enumerate().map(|(at, it)| *first_use.entry(it.path).or_insert(at)).collect();
    let infos: Vec<(usize, &RunInfo)> = (files.iter().enumerate())
        .filter(|(file, _)| firsts[*file] == *file)
        .filter_map(|(file, given)| Some((file, given.info.as_ref()?)))
        .filter(|(_, info)| !info.estimated && !info.foreign)
        .collect();
    let lists: Vec<_> = infos.iter().map(|(_, info)| info.process_list()).collect();
    let mut verdicts =
        vec![Verdict { kept: Vec::new(), keeps_pool: true, cause: None }; files.len()];
    let mut entries = Vec::new();
    for (&(file, info), list) in infos.iter().zip(&lists) {
        (verdicts[file].kept, verdicts[file].keeps_pool) =
            (vec![true; list.len()], info.pooled() > 0);
        let own = list.iter().enumerate();
        entries.extend(own.map(|(index, process)| Entry { file, index, info, process }));
    }
    settle_pools(&infos, &mut verdicts);
    settle_processes(entries, &mut verdicts);

    let name = |file: usize| files[file].path.display();
    let left_out = verdicts.iter().enumerate().filter_map(|(file, verdict)| {
        let (cause, other) = verdict.cause?;
        let (file, other) = (name(file), name(other));
        let dropped = verdict.kept.iter().filter(|is_kept| !**is_kept).count() as u64;
        Some(match cause {
            _ if !verdict.keeps_nothing() => format!(
                "{file} has {} that other files have too, such as {other}; each counts once",
                counted(dropped.max(1), "process", "processes")
            ),
            Cause::Copy => format!("{file} is a copy of {other}, and is left out"),
            Cause::EarlierDump => {
                format!("{file} is an earlier dump of what {other} holds, and is left out")
            }
            Cause::Region => format!("{file} is a region of what {other} holds, and is left out"),
            Cause::Overlap => format!("{file} overlaps what {other} holds, and is left out"),
        })
    });
    let repeats = (0..files.len()).filter(|&file| firsts[file] != file);
    let repeats = repeats.map(|file| format!("{} is given again, and counts again", name(file)));
    let messages = [few_of(left_out), few_of(repeats)].concat();
    (firsts.iter().map(|&first| verdicts[first].clone()).collect(), messages)
}

fn few_of(messages: impl Iterator<Item = String>) -> Vec<String> {
    let mut messages: Vec<String> = messages.collect();
    if messages.len() > MOST_MESSAGES {
        let more = messages.len() - 1;
        messages.truncate(1);
        messages[0] += &format!("; likewise for {} more files", count(more as u64));
    }
    messages
}

/// Of the pools that hold the same sum, or an earlier state of it, keeps the largest.
fn settle_pools(infos: &[(usize, &RunInfo)], verdicts: &mut [Verdict]) {
    let mut pools: Vec<_> = infos.iter().copied().filter(|(_, info)| info.pooled() > 0).collect();
    pools.sort_by_key(|(_, info)| Reverse((info.pooled(), info.cpu_nanos(), info.wall_nanos)));
    let mut used = HashMap::<_, (usize, &RunInfo)>::default();
    for (file, info) in pools {
        // A pool that the runtime did not make is known by its start.
        let ids = if info.merge_ids.is_empty() { &[info.start_nanos][..] } else { &info.merge_ids };
        let keys = ids.iter().map(|id| (*id, &info.region));
        match keys.clone().find_map(|key| used.get(&key).copied()) {
            Some((other, larger)) => {
                let cause = if info == larger { Cause::Copy } else { Cause::Overlap };
                (verdicts[file].keeps_pool, verdicts[file].cause) = (false, Some((cause, other)));
            }
            None => used.extend(keys.map(|key| (key, (file, info)))),
        }
    }
}

/// Leaves out each process that another file has more of.
fn settle_processes(mut entries: Vec<Entry>, verdicts: &mut [Verdict]) {
    entries.sort_by_cached_key(|it| {
        let wall = it.process.parts.iter().map(|part| part.wall_nanos).fold(0, u64::saturating_add);
        (it.info.region.is_some(), Reverse((it.process.cpu_nanos, wall, it.info.processes)))
    });
    let mut used = HashMap::<_, Vec<&Entry>>::default();
    for entry in &entries {
        let namesakes = used.entry((entry.process.pid, &entry.process.host)).or_default();
        let mut others = namesakes.iter().filter(|other| other.file != entry.file);
        match others.find_map(|other| Some((entry.is_covered_by(other)?, other.file))) {
            Some(cause) => {
                verdicts[entry.file].kept[entry.index] = false;
                verdicts[entry.file].cause.get_or_insert(cause);
            }
            None => namesakes.push(entry),
        }
    }
}
