//! Turns the live tables, which only ever grow, into profiles: of the whole run since the last
//! reset, and of each region.

pub mod regions;
mod stopwatch;
pub mod tally;

use crate::os::{Result, clock};
use regions::Regions;
use stopwatch::Stopwatch;
use tally::{Sign, Tally};

/// What one pair of files holds.
#[derive(Clone, Copy)]
pub struct Profile<'a> {
    pub tally: &'a Tally,
    pub region: Option<&'static [u8]>,
    /// In nanoseconds since 1970.
    pub began: u64,
    pub resets: u64,
}

pub struct Recording {
    /// The snapshot at the last reset.
    baseline: Tally,
    stopwatch: Stopwatch,
    regions: Regions,
    began: u64,
    resets: u64,
}

impl Recording {
    pub const fn new() -> Self {
        Self {
            baseline: Tally::new(),
            stopwatch: Stopwatch::new(),
            regions: Regions::new(),
            began: 0,
            resets: 0,
        }
    }

    /// Starts over with tables that are empty.
    pub fn begin(&mut self) {
        (self.baseline, self.stopwatch, self.resets) = (Tally::new(), Stopwatch::new(), 0);
        self.began = clock::read(libc::CLOCK_REALTIME).unwrap_or(0);
        let _ = self.regions.restart(&self.baseline);
    }

    /// For a child that was forked while another thread was changing this.
    pub fn abandon_tallies(&mut self) {
        core::mem::forget(core::mem::replace(&mut self.baseline, Tally::new()));
        self.regions.abandon_tallies();
    }

    pub fn set_running(&mut self, running: bool) {
        self.stopwatch.set_running(running);
    }

    pub fn reset(&mut self) -> Result {
        self.baseline = Tally::snapshot(self.stopwatch.read())?;
        self.began = clock::read(libc::CLOCK_REALTIME).unwrap_or(0);
        self.resets += 1;
        self.regions.restart(&self.baseline)
    }

    pub fn begin_region(&mut self, name: &[u8]) -> Result {
        self.regions.begin(name, || Tally::snapshot(self.stopwatch.read()))
    }

    pub fn end_region(&mut self, name: &[u8]) -> Result {
        self.regions.end(name, || Tally::snapshot(self.stopwatch.read()))
    }

    /// Shows each region's profile if asked, and then the main one, all as of one moment.
    pub fn visit(
        &mut self,
        with_regions: bool,
        mut visit: impl FnMut(Profile) -> Result,
    ) -> Result {
        let mut now = Tally::snapshot(self.stopwatch.read())?;
        let (began, resets) = (self.began, self.resets);
        let mut show = |region, tally: &Tally| visit(Profile { tally, region, began, resets });
        let regions = if with_regions {
            self.regions.visit(&now, |name, tally| show(Some(name), tally))
        } else {
            Ok(())
        };
        now.merge(Sign::Minus, &self.baseline)?;
        show(None, &now).and(regions)
    }
}
