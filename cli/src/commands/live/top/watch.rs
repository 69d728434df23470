//! Takes a snapshot at each interval, and tells what changed.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::activity::Activity;
use crate::binary::Symbolizer;
use crate::commands::live::window::Window;
use crate::input::DebugFiles;
use crate::live::family::Family;
use crate::live::signals;
use crate::model::{Measure, Options, Profile};

pub struct Watch {
    family: Family,
    interval: Duration,
    symbolizer: Symbolizer,
    options: Options,
    window: Window,
    due: Instant,
}

pub struct Update {
    /// `None` if no process answered this time.
    pub activity: Option<Activity>,
    pub troubles: Vec<String>,
}

impl Watch {
    pub fn start(
        mut family: Family,
        interval: Duration,
        options: Options,
        debug_files: &DebugFiles,
    ) -> Result<Self> {
        let window = Window::open(&mut family, options.measure == Measure::Wall)?;
        let due = Instant::now() + interval;
        Ok(Self { family, interval, symbolizer: debug_files.symbolizer()?, options, window, due })
    }

    /// Fails only once the processes have ended: one that is stopped may be continued.
    pub fn next_update(&mut self) -> Result<Update> {
        // Each dump stops a thread of the process, so rest for half an interval even when late.
        let wait = self.due.saturating_duration_since(Instant::now()).max(self.interval / 2);
        signals::sleep_while(wait, || self.family.is_alive());
        self.due = Instant::now() + self.interval;
        let change = match self.window.advance(&mut self.family, &mut self.symbolizer) {
            Ok(change) => change,
            Err(error) if self.family.is_alive() => {
                return Ok(Update { activity: None, troubles: vec![format!("{error:#}")] });
            }
            Err(_) => anyhow::bail!("{} has ended", self.family.root()),
        };
        let model = Profile::new(&change.profile, &self.options);
        Ok(Update {
            activity: Some(Activity::new(&model, change.paused)),
            troubles: [change.failures, change.warnings, self.symbolizer.take_warnings()].concat(),
        })
    }
}
