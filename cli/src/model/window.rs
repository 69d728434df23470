//! The filters `--from` and `--to`, which keep a window of the timeline.

use std::ops::Range;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use jiff::civil::Time;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{Options, Profile, RunInfo, Stack, Timeline};
use crate::text::units;

const DAY_NANOS: i128 = SignedDuration::from_hours(24).as_nanos();

/// A moment as users give it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    AfterStart(u64),
    BeforeEnd(u64),
    TimeOfDay(Time),
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let length = |text| units::parse_length(text).map(|it| it.as_nanos() as u64);
        let moment = match text.strip_prefix('-') {
            Some(rest) => length(rest).map(Self::BeforeEnd),
            None if text.contains(':') => time_of_day(text).map(Self::TimeOfDay),
            None => length(text).map(Self::AfterStart),
        };
        moment.ok_or(
            "expected seconds from the start (1.5) or from the end (-1.5), or a time of day \
             (14:05:59.2)",
        )
    }
}

fn time_of_day(text: &str) -> Option<Time> {
    // The hour may have one digit.
    text.parse().or_else(|_| format!("0{text}").parse()).ok()
}

impl Moment {
    fn on(self, timeline: Timeline) -> u64 {
        match self {
            Self::AfterStart(nanos) => timeline.origin.saturating_add(nanos),
            Self::BeforeEnd(nanos) => timeline.end.saturating_sub(nanos),
            Self::TimeOfDay(time) => nearest_with_time(time, timeline),
        }
    }
}

/// The latest moment of the timeline with this local time, or else the nearest outside it.
fn nearest_with_time(time: Time, timeline: Timeline) -> u64 {
    let on_day = |days_later: i128| {
        let moment = i128::from(timeline.end) + days_later * DAY_NANOS;
        let day = Timestamp::from_nanosecond(moment).ok()?.to_zoned_datetime(TimeZone::system());
        u64::try_from(day.with().time(time).build().ok()?.timestamp().as_nanosecond()).ok()
    };
    let distance = |moment: &u64| moment.abs_diff((*moment).clamp(timeline.start, timeline.end));
    [1, 0, -1].into_iter().filter_map(on_day).min_by_key(distance).unwrap_or(0)
}

impl RunInfo {
    /// Fails with the reason, in a sentence about "the profile", if there is none.
    pub fn timeline(&self) -> Result<Timeline> {
        self.timeline.with_context(|| match self {
            Self { estimated: true, .. } => "a gmon.out has no times; use the rgmon.pb beside it",
            Self { foreign: true, .. } => "the profile has no times, as another tool wrote it",
            _ => {
                "the profile has no times, as all or part of it is from rgmon 0.2.0 or earlier; \
                 take it again with this version's runtime"
            }
        })
    }
}

impl Options {
    /// The part of the timeline that `--from` and `--to` keep, if either is given.
    pub fn window(&self, info: &RunInfo) -> Result<Option<Range<u64>>> {
        if self.from.is_none() && self.to.is_none() {
            return Ok(None);
        }
        let timeline = info.timeline()?;
        let from = self.from.map_or(0, |moment| moment.on(timeline));
        let to = self.to.map_or(u64::MAX, |moment| moment.on(timeline));
        let window = from.max(timeline.start)..to.min(timeline.end);
        let is_reversed = self.from.is_some() && self.to.is_some() && from >= to;
        let [start, end] = [timeline.start, timeline.end]
            .map(|it| format!("{} s ({})", timeline.seconds(it), units::time_of_day(it)));
        let covered = format!("the profile's times are from {start} to {end}");
        ensure!(!is_reversed, "--from must be before --to; {covered}");
        ensure!(!window.is_empty(), "--from and --to leave no time; {covered}");
        Ok(Some(window))
    }
}

impl Timeline {
    /// A moment as `--from` and `--to` take it.
    pub fn seconds(self, moment: u64) -> String {
        units::seconds(moment.saturating_sub(self.origin))
    }
}

impl Profile {
    /// Whether it holds only a stretch of the run, and so no calls.
    pub fn is_window(&self) -> bool {
        self.info.timeline.is_some_and(|timeline| timeline.is_window)
    }

    /// Keeps only the time in `window`. Calls have no times, so all are dropped.
    pub(super) fn keep_window(&mut self, window: &Range<u64>) {
        self.call_sites.clear();
        self.unmatched_imports.clear();
        let mut new_index = Vec::with_capacity(self.stacks.len());
        let mut kept = 0..;
        let mut cut = |stack: &mut Stack| {
            stack.times = stack.times.cut(window);
            stack.nanos = stack.times.nanos();
            stack.nanos > 0
        };
        self.stacks.retain_mut(|stack| {
            let is_kept = cut(stack);
            new_index.push(if is_kept { kept.next() } else { None });
            is_kept
        });
        self.waits.retain_mut(&mut cut);
        self.profiler_stacks.retain_mut(&mut cut);
        for thread in &mut self.threads {
            thread.idle_stacks =
                thread.idle_stacks.iter().filter_map(|&it| new_index[it]).collect();
            thread.queued_times = thread.queued_times.cut(window);
            thread.queued_nanos = thread.queued_times.nanos();
        }
    }
}
