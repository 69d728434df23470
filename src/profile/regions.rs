//! Named stretches of the run. Each is the sum of the snapshots at its ends, less those at its
//! beginnings, so regions cost the hook nothing.

use super::tally::{Sign, Tally};
use crate::os::{Errno, Result};
use crate::store::{keep, keep_bytes};

const LONGEST_NAME: usize = 100;

/// A name goes into file names, where it must not be a path, a hidden file or an option.
pub fn is_valid_name(name: &[u8]) -> bool {
    (1..=LONGEST_NAME).contains(&name.len())
        && !b".-".contains(&name[0])
        && name.iter().all(|letter| letter.is_ascii_alphanumeric() || b"_-+.".contains(letter))
}

struct Region {
    name: &'static [u8],
    /// How many beginnings have had no end.
    depth: u64,
    tally: Tally,
    older: Option<&'static mut Region>,
}

pub struct Regions {
    newest: Option<&'static mut Region>,
}

impl Regions {
    pub const fn new() -> Self {
        Self { newest: None }
    }

    fn find(&mut self, name: &[u8]) -> Option<&mut Region> {
        let mut region = self.newest.as_deref_mut()?;
        while region.name != name {
            region = region.older.as_deref_mut()?;
        }
        Some(region)
    }

    fn for_each(&mut self, mut visit: impl FnMut(&mut Region)) {
        let mut next = self.newest.as_deref_mut();
        while let Some(region) = next {
            visit(region);
            next = region.older.as_deref_mut();
        }
    }

    pub fn begin(&mut self, name: &[u8], now: impl FnOnce() -> Result<Tally>) -> Result {
        if self.find(name).is_none() {
            let region = keep(Region {
                name: keep_bytes(name)?,
                depth: 0,
                tally: Tally::new(),
                older: None,
            })?;
            region.older = self.newest.take();
            self.newest = Some(region);
        }
        let region = self.find(name).ok_or(Errno::INVALID)?;
        if region.depth == 0 {
            region.tally.merge(Sign::Minus, &now()?)?;
        }
        region.depth += 1;
        Ok(())
    }

    pub fn end(&mut self, name: &[u8], now: impl FnOnce() -> Result<Tally>) -> Result {
        let region = self.find(name).filter(|region| region.depth > 0).ok_or(Errno::INVALID)?;
        if region.depth == 1 {
            region.tally.merge(Sign::Plus, &now()?)?;
        }
        region.depth -= 1;
        Ok(())
    }

    /// Empties them all. Those that are open stay open, from `now`.
    pub fn restart(&mut self, now: &Tally) -> Result {
        let mut outcome = Ok(());
        self.for_each(|region| {
            region.tally = Tally::new();
            if region.depth > 0 {
                outcome = outcome.and(region.tally.merge(Sign::Minus, now));
            }
        });
        outcome
    }

    /// For a child that was forked while another thread was changing a tally.
    pub fn abandon_tallies(&mut self) {
        self.for_each(|region| {
            core::mem::forget(core::mem::replace(&mut region.tally, Tally::new()))
        });
    }

    /// Shows each region as if it ended `now`. One failure does not stop the rest.
    pub fn visit(
        &mut self,
        now: &Tally,
        mut visit: impl FnMut(&'static [u8], &Tally) -> Result,
    ) -> Result {
        let mut outcome = Ok(());
        self.for_each(|region| {
            let visited = if region.depth == 0 {
                visit(region.name, &region.tally)
            } else {
                let mut ended = Tally::new();
                let summed = [now, &region.tally]
                    .into_iter()
                    .try_for_each(|part| ended.merge(Sign::Plus, part));
                summed.and_then(|()| visit(region.name, &ended))
            };
            outcome = outcome.and(visited);
        });
        outcome
    }
}
