//! When each sample had its time, for the page's strip and its windows.

use serde::Serialize;

use super::digits::Digits;
use crate::model::{self, Span};
use crate::text::units::time_of_day;

/// All moments are nanoseconds after the profile's start.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    start: u64,
    end: u64,
    is_window: bool,
    /// The time of day at the profile's start.
    clock: String,
    /// The lists of spans follow one another. This has the length of each.
    counts: Digits,
    /// A span's start is given as the distance from that of the one before it in its list.
    starts: Digits,
    lengths: Digits,
    amounts: Digits,
    #[serde(skip)]
    origin: u64,
}

impl Timeline {
    pub fn new(timeline: model::Timeline) -> Self {
        let model::Timeline { origin, start, end, is_window } = timeline;
        Self {
            start: start.saturating_sub(origin),
            end: end.saturating_sub(origin),
            is_window,
            clock: time_of_day(origin),
            counts: Digits::default(),
            starts: Digits::default(),
            lengths: Digits::default(),
            amounts: Digits::default(),
            origin,
        }
    }

    pub fn push_list<'a>(&mut self, spans: impl IntoIterator<Item = &'a Span>) {
        let mut spans: Vec<&Span> = spans.into_iter().collect();
        spans.sort_by_key(|span| span.start);
        self.counts.push_index(spans.len());
        let mut last_start = self.origin;
        for span in spans {
            self.starts.push(span.start.saturating_sub(last_start));
            self.lengths.push(span.length());
            self.amounts.push(span.nanos);
            last_start = last_start.max(span.start);
        }
    }
}
