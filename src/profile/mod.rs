//! Turns the live tables, which only ever grow, into profiles: of the whole run since the last
//! reset, and of each region.

mod amounts;
pub mod regions;
mod stopwatch;
pub mod tally;

use crate::guard::Guard;
use crate::os::{Result, clock};
use crate::sampling::ring;
use regions::Regions;
use stopwatch::Stopwatch;
use tally::{Contents, EMPTY, Tally};

/// What one pair of files holds.
#[derive(Clone, Copy)]
pub struct Profile<'a> {
    pub contents: Contents<'a>,
    pub region: Option<&'static [u8]>,
    /// In nanoseconds since 1970.
    pub began: u64,
    /// The same, but a reset does not change it.
    pub started: u64,
    /// When it began and when it was taken, on the ring's clock.
    pub moments: [u64; 2],
    pub resets: u64,
    pub is_before_exec: bool,
    /// The process goes on, and will write again.
    pub is_dump: bool,
}

pub struct Recording {
    /// The snapshot at the last reset.
    baseline: Tally,
    /// The latest snapshot. It is kept for its memory, which the next one uses again.
    snapshot: Tally,
    stopwatch: Stopwatch,
    regions: Regions,
    began: u64,
    /// The same on the ring's clock.
    first_moment: u64,
    started: u64,
    resets: u64,
}

impl Recording {
    pub const fn new() -> Self {
        Self {
            baseline: Tally::new(),
            snapshot: Tally::new(),
            stopwatch: Stopwatch::new(),
            regions: Regions::new(),
            began: 0,
            first_moment: 0,
            started: 0,
            resets: 0,
        }
    }

    /// Starts over with tables that are empty.
    pub fn begin(&mut self) {
        (self.baseline, self.stopwatch, self.resets) = (Tally::new(), Stopwatch::new(), 0);
        self.begin_now();
        self.started = self.began;
        let _ = self.regions.restart(&self.baseline);
    }

    fn begin_now(&mut self) {
        self.began = clock::read(libc::CLOCK_REALTIME).unwrap_or(0);
        self.first_moment = ring::now();
    }

    /// For a child that was forked while another thread was changing this.
    pub fn abandon_tallies(&mut self) {
        self.baseline.abandon();
        self.snapshot.abandon();
        self.regions.abandon_tallies();
    }

    pub fn set_running(&mut self, running: bool) {
        self.stopwatch.set_running(running);
    }

    pub fn reset(&mut self, guard: &Guard) -> Result {
        self.snapshot.take_snapshot(guard, self.stopwatch.read())?;
        let mut baseline = Tally::new();
        baseline.add(&self.snapshot)?;
        self.baseline = baseline;
        self.begin_now();
        self.resets += 1;
        self.regions.restart(&self.baseline)
    }

    pub fn begin_region(&mut self, guard: &Guard, name: &[u8]) -> Result {
        let Self { snapshot, stopwatch, regions, .. } = self;
        regions.begin(name, move || {
            snapshot.take_snapshot(guard, stopwatch.read()).map(|()| &*snapshot)
        })
    }

    pub fn end_region(&mut self, guard: &Guard, name: &[u8]) -> Result {
        let Self { snapshot, stopwatch, regions, .. } = self;
        regions
            .end(name, move || snapshot.take_snapshot(guard, stopwatch.read()).map(|()| &*snapshot))
    }

    /// Shows each region's profile if asked, and then the main one, all as of one moment.
    pub fn visit(
        &mut self,
        guard: &Guard,
        with_regions: bool,
        mut visit: impl FnMut(Profile) -> Result,
    ) -> Result {
        self.snapshot.take_snapshot(guard, self.stopwatch.read())?;
        let (now, began, started, resets) = (&self.snapshot, self.began, self.started, self.resets);
        let moments = [self.first_moment, ring::now()];
        let mut show = |region, contents: Contents| {
            visit(Profile {
                contents,
                region,
                began,
                started,
                moments,
                resets,
                is_before_exec: false,
                is_dump: false,
            })
        };
        let regions = if with_regions {
            self.regions.visit(now, |name, contents| show(Some(name), contents))
        } else {
            Ok(())
        };
        let main = Contents { earlier: &EMPTY, earlier_positions: &[], since: &self.baseline, now };
        show(None, main).and(regions)
    }
}
