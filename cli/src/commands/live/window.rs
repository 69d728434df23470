//! What a family of processes does between two moments, for `dump --seconds` and `top`.

use anyhow::{Result, bail};

use crate::binary::Symbolizer;
use crate::live::family::Family;
use crate::live::snapshot::{Combined, Snapshot};
use crate::raw::{RawProfile, Sum};
use crate::waits::{Scope, Watcher};

pub struct Window {
    /// The snapshot at the window's start. `None` while no process has a profile of its own, which
    /// only `--wall` allows.
    opening: Option<Snapshot>,
    watcher: Option<Watcher>,
}

impl Window {
    /// With `wall`, it also watches where threads wait.
    pub fn open(family: &mut Family, wall: bool) -> Result<Self> {
        let pid = family.root().pid;
        let scope = if family.includes_children() { Scope::Tree(pid) } else { Scope::Process(pid) };
        let opening = snapshot(family, wall)?;
        let watcher = wall.then(|| Watcher::start(scope));
        if opening.is_none()
            && let Some(refusal) = watcher.as_ref().and_then(Watcher::refusal_of_all)
        {
            bail!(refusal);
        }
        Ok(Self { opening, watcher })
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
        let closing = snapshot(family, self.watcher.is_some())?;
        let watched = self.watcher.as_ref().map(|watcher| watcher.take(symbolizer));
        let (waits, refusals) =
            watched.map_or_else(Default::default, |it| (it.profile, it.refusals));
        let opening = std::mem::replace(&mut self.opening, closing);
        let mut combined = match (opening.zip(self.opening.as_ref()), waits) {
            (Some((opening, closing)), waits) => {
                let mut combined = closing.since(&opening, symbolizer);
                combined.profile = with_waits(combined.profile, waits);
                combined
            }
            (None, Some(mut waits)) => {
                waits.info.command = family.root().command_line();
                waits.info.pid = Some(family.root().pid as u32);
                let note =
                    format!("{} gave no CPU profile, so these are its waits alone", family.root());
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
}

/// With `wall`, a process that has no rgmon is no failure. It is looked at, but never signalled.
fn snapshot(family: &mut Family, wall: bool) -> Result<Option<Snapshot>> {
    match Snapshot::take(family) {
        Err(_) if wall && family.lacks_runtime => Ok(None),
        taken => taken.map(Some),
    }
}

fn with_waits(profile: RawProfile, waits: Option<RawProfile>) -> RawProfile {
    let Some(waits) = waits else { return profile };
    let mut sum = Sum::default();
    sum.add(profile);
    sum.add_waits(waits);
    sum.finish()
}
