//! Finds the processes below others, and their threads, in `/proc`.

use std::fs;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use procfs::FromRead;
use procfs::process::Stat;

/// Walks a tree once or many times.
#[derive(Default)]
pub struct Walker {
    /// Processes that have been looked at, and are not in the tree.
    strangers: HashSet<i32>,
}

impl Walker {
    /// The children of `known`, theirs and so on, parents first. It leaves out those that are
    /// `known`, and those that are `excluded` with all below them.
    pub fn below(&mut self, known: &[i32], excluded: &[i32]) -> Vec<i32> {
        let mut unknown: HashSet<i32> = numbered_entries("/proc").collect();
        self.strangers.retain(|pid| unknown.remove(pid));
        known.iter().for_each(|pid| _ = unknown.remove(pid));
        let mut children = HashMap::<i32, Vec<i32>>::default();
        for stat in unknown.into_iter().filter_map(stat_of) {
            children.entry(stat.ppid).or_default().push(stat.pid);
        }
        let found = walk(known, excluded, |parent| children.remove(&parent).unwrap_or_default());
        self.strangers.extend(children.into_values().flatten());
        found
    }

    /// The same, at a cost that depends on the tree's threads and not on what else the machine
    /// runs. It can miss a process whose sibling ends just then, so it is for repeated walks.
    pub fn quickly_below(&mut self, known: &[i32], excluded: &[i32]) -> Vec<i32> {
        // A kernel may be built without lists of children.
        if !Path::new("/proc/thread-self/children").exists() {
            return self.below(known, excluded);
        }
        walk(known, excluded, |parent| {
            let list = |tid| fs::read_to_string(format!("/proc/{parent}/task/{tid}/children")).ok();
            let lists: String = threads_of(parent).filter_map(list).collect();
            lists.split_ascii_whitespace().filter_map(|child| child.parse().ok()).collect()
        })
    }
}

fn walk(known: &[i32], excluded: &[i32], mut children_of: impl FnMut(i32) -> Vec<i32>) -> Vec<i32> {
    let mut seen: HashSet<i32> = known.iter().chain(excluded).copied().collect();
    let (mut parents, mut found) = (known.to_vec(), Vec::new());
    while let Some(parent) = parents.pop() {
        for child in children_of(parent).into_iter().filter(|child| seen.insert(*child)) {
            parents.push(child);
            found.push(child);
        }
    }
    found
}

pub fn stat_of(pid: i32) -> Option<Stat> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    Stat::from_read(String::from_utf8_lossy(&bytes).as_bytes()).ok()
}

pub fn threads_of(pid: i32) -> impl Iterator<Item = i32> {
    numbered_entries(format!("/proc/{pid}/task"))
}

fn numbered_entries(folder: impl AsRef<Path>) -> impl Iterator<Item = i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}
