//! Fetches the profiles of a process and its descendants at one moment. Their sum, or their change
//! since an earlier moment, becomes one profile with function names.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail};

use super::client;
use super::family::Family;
use super::modules::FilesOf;
use super::process::Process;
use super::refusal::Refusal;
use crate::binary::Symbolizer;
use crate::raw::{RawProfile, Sum};

pub struct Snapshot {
    /// Never empty.
    profiles: Vec<(Arc<Process>, RawProfile)>,
    refused: Vec<(Arc<Process>, Refusal)>,
    taken: SystemTime,
}

/// One profile for the whole family, with names.
pub struct Combined {
    pub profile: RawProfile,
    /// How many of its processes are paused.
    pub paused: u64,
    /// A sentence for each process that should have answered, and did not.
    pub failures: Vec<String>,
    /// A sentence for each process whose part is incomplete for a harmless reason, such as its end.
    pub notes: Vec<String>,
    /// A sentence for each cause that kept waits from being recorded.
    pub warnings: Vec<String>,
}

impl Snapshot {
    pub fn take(family: &mut Family) -> Result<Self> {
        let taken = SystemTime::now();
        let answers = family.ask(client::fetch)?;
        let (mut profiles, mut refused) = (Vec::new(), answers.refused);
        for (process, bytes) in answers.given {
            match RawProfile::decode(&bytes) {
                Ok(profile) => profiles.push((process, profile)),
                Err(error) => refused.push((process, Refusal::BadReply(format!("{error:#}")))),
            }
        }
        if let ([], [.., (process, refusal)]) = (&profiles[..], &refused[..]) {
            bail!("{process} {refusal}");
        }
        Ok(Self { profiles, refused, taken })
    }

    pub fn is_paused(&self) -> bool {
        self.profiles.iter().all(|(_, profile)| profile.info.paused)
    }

    /// Everything since each process began to be profiled.
    pub fn whole(self, symbolizer: &mut Symbolizer) -> Combined {
        combine(self.profiles, self.refused.iter(), symbolizer)
    }

    /// What was added after `earlier`. A process that is new since then counts in full.
    pub fn since(&self, earlier: &Self, symbolizer: &mut Symbolizer) -> Combined {
        let mut before: HashMap<_, _> =
            earlier.profiles.iter().map(|(it, profile)| (it.identity(), profile)).collect();
        let unknown: HashSet<_> = earlier.refused.iter().map(|(it, _)| it.identity()).collect();
        let start = earlier.taken.duration_since(UNIX_EPOCH).unwrap_or_default();

        let (mut changes, mut notes) = (Vec::new(), Vec::new());
        for (process, now) in &self.profiles {
            let mut change = match before.remove(&process.identity()) {
                Some(then) if continues(then, now) => now.since(then),
                Some(_) => {
                    let cause = "started its profile again, by a reset or an exec";
                    notes.push(format!("{process} {cause}; what came before that is missing"));
                    now.clone()
                }
                None if unknown.contains(&process.identity()) => continue,
                None => now.clone(),
            };
            // A process's wall time leaves out its pauses, so only our clock has the true start.
            change.info.start_nanos = start.as_nanos() as u64;
            changes.push((process.clone(), change));
        }

        let refusing: HashSet<_> = self.refused.iter().map(|(it, _)| it.identity()).collect();
        let is_gone = |it: &Process| {
            before.contains_key(&it.identity()) && !refusing.contains(&it.identity())
        };
        for (process, _) in earlier.profiles.iter().filter(|(process, _)| is_gone(process)) {
            let fate =
                if process.live_task().is_ok() { "no longer runs rgmon" } else { "has ended" };
            notes.push(format!("{process} {fate}, so its part is only in the files that it wrote"));
        }
        let recovered = earlier.refused.iter().filter(|(it, _)| !refusing.contains(&it.identity()));
        Combined { notes, ..combine(changes, recovered.chain(&self.refused), symbolizer) }
    }
}

/// Whether `later` is the same profile as `earlier`, with no reset or `exec` in between.
fn continues(earlier: &RawProfile, later: &RawProfile) -> bool {
    (earlier.info.resets, earlier.info.start_nanos) == (later.info.resets, later.info.start_nanos)
}

fn combine<'a>(
    profiles: Vec<(Arc<Process>, RawProfile)>,
    refused: impl Iterator<Item = &'a (Arc<Process>, Refusal)>,
    symbolizer: &mut Symbolizer,
) -> Combined {
    let (mut sum, mut paused) = (Sum::default(), 0);
    for (process, mut profile) in profiles {
        let files = FilesOf::new(&process, &profile.mappings);
        symbolizer.name_with(&mut profile, &files);
        paused += u64::from(profile.info.paused);
        sum.add(profile);
    }
    let failures = refused.map(|(process, refusal)| format!("{process} {refusal}")).collect();
    Combined { profile: sum.finish(), paused, failures, notes: Vec::new(), warnings: Vec::new() }
}
