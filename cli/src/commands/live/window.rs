//! What a family of processes does between two moments, for `dump --seconds` and `top`.

use anyhow::{Result, bail};

use crate::binary::Symbolizer;
use crate::live::family::Family;
use crate::live::follower::Follower;
use crate::live::snapshot::{Combined, LastProfiles, Snapshot};
use crate::raw::{RawProfile, Sum};
use crate::waits::{Scope, Watcher};

pub struct Window {
    /// The snapshot at the window's start. `None` while no process has a profile of its own, which
    /// only `--wall` allows.
    opening: Option<Snapshot>,
    watcher: Option<Watcher>,
    /// With `--children`, it hears from the processes that end.
    follower: Option<Follower>,
    last_profiles: LastProfiles,
}

impl Window {
    /// With `wall`, it also watches where threads wait.
    pub fn open(family: &mut Family, wall: bool) -> Result<Self> {
        let pid = family.root().pid;
        let scope = if family.includes_children() { Scope::Tree(pid) } else { Scope::Process(pid) };
        // Whatever keeps us from listening also keeps the root from answering, and is told then.
        let follower =
            family.includes_children().then(|| Follower::start(family.root()).ok()).flatten();
        let opening = match Snapshot::take(family, follower.as_ref()) {
            // A process that has no rgmon is looked at, but never signalled.
            Err(_) if wall && family.lacks_runtime => None,
            taken => Some(taken?),
        };
        let watcher = wall.then(|| Watcher::start(scope));
        if opening.is_none()
            && let Some(refusal) = watcher.as_ref().and_then(Watcher::refusal_of_all)
        {
            bail!(refusal);
        }
        Ok(Self { opening, watcher, follower, last_profiles: LastProfiles::default() })
    }

    pub fn is_paused(&self) -> bool {
        self.opening.as_ref().is_some_and(Snapshot::is_paused)
    }

    /// All that happened since the window opened. A new window opens at the same moment.
    pub fn advance(
        &mut self,
        family: &mut Family,
        symbolizer: &mut Symbolizer,
    ) -> Result<Combined> {
        let closing = self.close(family)?;
        let watched = self.watcher.as_ref().map(|watcher| watcher.take(symbolizer));
        let (waits, refusals) =
            watched.map_or_else(Default::default, |it| (it.profile, it.refusals));
        let opening = std::mem::replace(&mut self.opening, closing);
        let mut combined = match (opening.zip(self.opening.as_ref()), waits) {
            (Some((opening, closing)), waits) => {
                let mut combined =
                    closing.since(&opening, &mut self.last_profiles, family.root(), symbolizer);
                combined.profile = with_waits(combined.profile, waits);
                combined
            }
            (None, Some(mut waits)) => {
                waits.info.command = family.root().command_line();
                waits.info.pid = Some(family.root().pid as u32);
                let note =
                    format!("{} gave no CPU profile, so only its waits have stacks", family.root());
                Combined {
                    profile: waits,
                    paused: 0,
                    failures: Vec::new(),
                    notes: vec![note],
                    warnings: Vec::new(),
                }
            }
            (None, None) => {
                bail!(refusals.into_iter().next().unwrap_or(format!("{} has ended", family.root())))
            }
        };
        combined.warnings = refusals;
        Ok(combined)
    }

    fn close(&mut self, family: &mut Family) -> Result<Option<Snapshot>> {
        let taken = Snapshot::take(family, self.follower.as_ref());
        self.follower.iter().flat_map(Follower::take).for_each(|it| self.last_profiles.add(it));
        match taken {
            Err(_) if family.lacks_runtime && !self.last_profiles.is_empty() => {
                Ok(Some(Snapshot::of_ended_family()))
            }
            Err(_) if family.lacks_runtime && self.watcher.is_some() => Ok(None),
            taken => taken.map(Some),
        }
    }
}

fn with_waits(profile: RawProfile, waits: Option<RawProfile>) -> RawProfile {
    let Some(waits) = waits else { return profile };
    let mut sum = Sum::default();
    sum.add(profile);
    sum.add_waits(waits);
    sum.finish()
}
