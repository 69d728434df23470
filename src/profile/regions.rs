//! Named stretches of the run. They cost the hook nothing: whenever a region begins or ends, a
//! snapshot is taken, and what has changed since the last such boundary goes to the open regions. So a
//! region holds only the arcs and stacks that occurred in it.

use super::tally::{Contents, EMPTY, Tally};
use crate::os::{Errno, Result};
use crate::sampling::ring::RING;
use crate::store::{Buffer, keep, keep_bytes};

const LONGEST_NAME: usize = 100;
/// How often a region forgets the ranges that the ring has overwritten.
const RANGES_PER_PRUNING: usize = 1024;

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
    /// The ranges of the ring's positions in which it was open.
    positions: Buffer<[u64; 2]>,
    older: Option<&'static mut Region>,
}

impl Region {
    fn add_positions(&mut self, [start, end]: [u64; 2]) {
        match self.positions.last_mut() {
            _ if start == end => {}
            Some([_, last_end]) if *last_end == start => *last_end = end,
            _ => {
                if self.positions.len().is_multiple_of(RANGES_PER_PRUNING) {
                    // The first stays, to show that the ring has lost some.
                    let (first, oldest) = (self.positions.first().copied(), RING.oldest());
                    self.positions.retain(|range| range[1] > oldest || Some(*range) == first);
                }
                // The region's totals are right without it.
                let _ = self.positions.push([start, end]);
            }
        }
    }
}

pub struct Regions {
    newest: Option<&'static mut Region>,
    /// The snapshot at the last boundary. Open regions have yet to get what came after it.
    boundary: Tally,
    /// Scratch space for what has changed between two boundaries.
    news: Tally,
}

impl Regions {
    pub const fn new() -> Self {
        Self { newest: None, boundary: Tally::new(), news: Tally::new() }
    }

    fn find(&mut self, name: &[u8]) -> Option<&mut Region> {
        let mut region = self.newest.as_deref_mut()?;
        while region.name != name {
            region = region.older.as_deref_mut()?;
        }
        Some(region)
    }

    pub fn begin<'a>(&mut self, name: &[u8], now: impl FnOnce() -> Result<&'a Tally>) -> Result {
        if self.find(name).is_none() {
            let region = keep(Region {
                name: keep_bytes(name)?,
                depth: 0,
                tally: Tally::new(),
                positions: Buffer::new(),
                older: None,
            })?;
            region.older = self.newest.take();
            self.newest = Some(region);
        }
        if self.find(name).is_some_and(|region| region.depth == 0) {
            self.catch_up(now()?)?;
        }
        self.find(name).ok_or(Errno::INVALID)?.depth += 1;
        Ok(())
    }

    pub fn end<'a>(&mut self, name: &[u8], now: impl FnOnce() -> Result<&'a Tally>) -> Result {
        match self.find(name).map_or(0, |region| region.depth) {
            0 => return Err(Errno::INVALID),
            1 => self.catch_up(now()?)?,
            _ => {}
        }
        self.find(name).ok_or(Errno::INVALID)?.depth -= 1;
        Ok(())
    }

    /// Adds what has been recorded since the last boundary to each open region, and makes `now` the
    /// last boundary. It changes nothing if it fails.
    fn catch_up(&mut self, now: &Tally) -> Result {
        let Self { newest, boundary, news } = self;
        let positions = [boundary.position(), now.position()];
        news.set_to_difference(now, boundary)?;
        for step in [Tally::make_room_for, Tally::add] {
            step(boundary, news)?;
            let mut outcome = Ok(());
            for_each(newest, |region| {
                if region.depth > 0 {
                    outcome = outcome.and(step(&mut region.tally, news));
                }
            });
            outcome?;
        }
        for_each(newest, |region| {
            if region.depth > 0 {
                region.add_positions(positions);
            }
        });
        Ok(())
    }

    /// Empties them all. Those that are open stay open, from `now`.
    pub fn restart(&mut self, now: &Tally) -> Result {
        let mut is_any_open = false;
        for_each(&mut self.newest, |region| {
            (region.tally, region.positions) = (Tally::new(), Buffer::new());
            is_any_open |= region.depth > 0;
        });
        self.boundary.clear();
        if is_any_open { self.boundary.add(now) } else { Ok(()) }
    }

    /// For a child that was forked while another thread was changing a tally.
    pub fn abandon_tallies(&mut self) {
        for_each(&mut self.newest, |region| {
            region.tally.abandon();
            core::mem::forget(core::mem::replace(&mut region.positions, Buffer::new()));
        });
        self.boundary.abandon();
        self.news.abandon();
    }

    /// Shows each region as if it ended `now`. One failure does not stop the rest.
    pub fn visit(
        &mut self,
        now: &Tally,
        mut visit: impl FnMut(&'static [u8], Contents) -> Result,
    ) -> Result {
        let mut outcome = Ok(());
        for_each(&mut self.newest, |region| {
            let (since, now) =
                if region.depth > 0 { (&self.boundary, now) } else { (&EMPTY, &EMPTY) };
            let (earlier, earlier_positions) = (&region.tally, &*region.positions);
            let contents = Contents { earlier, earlier_positions, since, now };
            outcome = outcome.and(visit(region.name, contents));
        });
        outcome
    }
}

fn for_each(newest: &mut Option<&'static mut Region>, mut visit: impl FnMut(&mut Region)) {
    let mut next = newest.as_deref_mut();
    while let Some(region) = next {
        visit(region);
        next = region.older.as_deref_mut();
    }
}
