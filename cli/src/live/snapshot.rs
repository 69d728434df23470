//! Fetches the profiles of a process and its descendants at one moment. Their sum, or their change
//! since an earlier moment, becomes one profile with function names.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Result, bail};

use super::client;
use super::family::Family;
use super::follower::{Follower, Handed};
use super::modules::FilesOf;
use super::process::Process;
use super::refusal::Refusal;
use crate::binary::Symbolizer;
use crate::raw::{RawProfile, Sum};
use crate::text::units::counted;

pub struct Snapshot {
    /// Empty only once the whole family has ended.
    profiles: Vec<(Arc<Process>, RawProfile)>,
    refused: Vec<(Arc<Process>, Refusal)>,
    taken: SystemTime,
}

/// The profiles that processes handed in as they ended, and that no window has counted yet.
#[derive(Default)]
pub struct LastProfiles {
    /// By PID and start. A process whose `exec` fails hands in again.
    profiles: BTreeMap<(i32, u64), RawProfile>,
    failures: Vec<String>,
}

impl LastProfiles {
    pub fn add(&mut self, Handed { pid, bytes, .. }: Handed) {
        match bytes.and_then(|bytes| decode(&bytes)) {
            Ok(profile) => drop(self.profiles.insert((pid, profile.info.start_nanos), profile)),
            Err(refusal) => self.failures.push(format!("process {pid} ended, and {refusal}")),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.profiles.is_empty()
    }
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
    /// The processes that answer will hand their last profiles to `follower`.
    pub fn take(family: &mut Family, follower: Option<&Follower>) -> Result<Self> {
        let taken = SystemTime::now();
        let answers = family.ask(|process, timeout| match follower {
            Some(follower) => follower.fetch(process, timeout),
            None => client::fetch(process, timeout),
        })?;
        let (mut profiles, mut refused) = (Vec::new(), answers.refused);
        for (process, bytes) in answers.given {
            match decode(&bytes) {
                Ok(profile) => profiles.push((process, profile)),
                Err(refusal) => refused.push((process, refusal)),
            }
        }
        if let ([], [.., (process, refusal)]) = (&profiles[..], &refused[..]) {
            bail!("{process} {refusal}");
        }
        Ok(Self { profiles, refused, taken })
    }

    pub fn of_ended_family() -> Self {
        Self { profiles: Vec::new(), refused: Vec::new(), taken: SystemTime::now() }
    }

    pub fn is_paused(&self) -> bool {
        self.profiles.iter().all(|(_, profile)| profile.info.paused)
    }

    /// Everything since each process began to be profiled.
    pub fn whole(self, symbolizer: &mut Symbolizer) -> Combined {
        combine(self.profiles, self.refused.iter(), symbolizer)
    }

    /// What was added after `earlier`, by these processes and by those that have ended since. One
    /// that is new since then counts in full. The files of an ended one are sought through `root`.
    pub fn since(
        &self,
        earlier: &Self,
        last: &mut LastProfiles,
        root: &Arc<Process>,
        symbolizer: &mut Symbolizer,
    ) -> Combined {
        let mut before: HashMap<_, _> = earlier
            .profiles
            .iter()
            .map(|(process, profile)| (process.pid, (process, profile)))
            .collect();
        let unknown: HashSet<_> = earlier.refused.iter().map(|(it, _)| it.pid).collect();
        let ended = self.take_those_ended(last);
        let mut notes = Vec::from_iter(self.note_of_execs(&ended));
        // What a process did before an `exec` comes first.
        let ended = ended.into_iter().map(|(pid, profile)| (pid, root, Cow::Owned(profile)));
        let living = self.profiles.iter().map(|(it, profile)| (it.pid, it, Cow::Borrowed(profile)));

        let mut parts: Vec<_> = ended.chain(living).collect();
        // A sum takes its command and its PID from its first profile.
        parts.sort_by_key(|(pid, ..)| *pid != root.pid);

        let mut changes = Vec::new();
        for (pid, files, now) in parts {
            let change = match before.remove(&pid) {
                Some((_, then)) if continues(then, &now) => {
                    let mut change = now.since(then);
                    // A process's wall time leaves out its pauses, so only our clock has the start.
                    change.info.start_nanos = earlier.taken_nanos();
                    change
                }
                Some((process, _)) => {
                    let cause = "started its profile again, by a reset or an exec";
                    notes.push(format!("{process} {cause}; what came before that is missing"));
                    now.into_owned()
                }
                None if unknown.contains(&pid) => continue,
                None => now.into_owned(),
            };
            changes.push((files.clone(), change));
        }

        let refusing: HashSet<_> = self.refused.iter().map(|(it, _)| it.identity()).collect();
        let is_gone =
            |it: &Process| before.contains_key(&it.pid) && !refusing.contains(&it.identity());
        for (process, _) in earlier.profiles.iter().filter(|(process, _)| is_gone(process)) {
            let fate =
                if process.live_task().is_ok() { "no longer runs rgmon" } else { "has ended" };
            notes.push(format!("{process} {fate}, so its part is only in the files that it wrote"));
        }
        let recovered = earlier.refused.iter().filter(|(it, _)| !refusing.contains(&it.identity()));
        let mut combined = combine(changes, recovered.chain(&self.refused), symbolizer);
        combined.failures.append(&mut last.failures);
        Combined { notes, ..combined }
    }

    fn taken_nanos(&self) -> u64 {
        self.taken.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
    }

    /// Takes the last profiles that belong to the window that this snapshot closes. Those of
    /// processes that it holds, or that started after it, are left for the next.
    fn take_those_ended(&self, last: &mut LastProfiles) -> Vec<(i32, RawProfile)> {
        let living: HashMap<_, _> =
            self.profiles.iter().map(|(it, now)| ((it.pid, now.info.start_nanos), now)).collect();
        // A process that we have heard from since it handed in has survived a failed `exec`.
        last.profiles.retain(|key, handed| {
            living.get(key).is_none_or(|now| now.info.wall_nanos < handed.info.wall_nanos)
        });
        let is_due = |key: &(i32, u64)| !living.contains_key(key) && key.1 <= self.taken_nanos();
        let due = last.profiles.extract_if(.., |key, _| is_due(key));
        due.map(|((pid, _), profile)| (pid, profile)).collect()
    }

    /// A new program has not inherited the word to hand in its profile.
    fn note_of_execs(&self, ended: &[(i32, RawProfile)]) -> Option<String> {
        let is_living = |pid: i32| self.profiles.iter().any(|(process, _)| process.pid == pid);
        let is_lost =
            |(pid, profile): &&(i32, RawProfile)| profile.info.ends_in_exec && !is_living(*pid);
        let lost = Some(ended.iter().filter(is_lost).count() as u64).filter(|lost| *lost > 0)?;
        let processes = counted(lost, "process", "processes");
        Some(format!(
            "{processes} ran another program, whose part is only in any files that it wrote"
        ))
    }
}

fn decode(bytes: &[u8]) -> Result<RawProfile, Refusal> {
    RawProfile::decode(bytes).map_err(|error| Refusal::BadReply(format!("{error:#}")))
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
