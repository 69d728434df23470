//! When a stack had its time. CPU samples, waits and queued time all take the same form.
//!
//! All moments are in nanoseconds since the Unix epoch.

use std::ops::Range;
use std::rc::Rc;

/// Some time, which is spread evenly from `start` to `end`. That is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: u64,
    pub end: u64,
    pub nanos: u64,
}

/// Spans in the order of their starts. They may overlap. A clone shares the storage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Times(Option<Rc<Vec<Span>>>);

/// `amount * part / whole`, rounded down. `part` is at most `whole`.
pub fn part_of(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part) / u128::from(whole.max(1))) as u64
}

impl Span {
    pub fn new(range: Range<u64>, nanos: u64) -> Self {
        let end = range.end.max(1);
        Self { start: range.start.min(end - 1), end, nanos }
    }

    pub fn length(self) -> u64 {
        self.end - self.start
    }

    /// The amounts of adjacent ranges add up exactly.
    pub fn within(self, range: &Range<u64>) -> u64 {
        self.before(range.end).saturating_sub(self.before(range.start))
    }

    fn before(self, moment: u64) -> u64 {
        match moment {
            _ if moment <= self.start => 0,
            _ if moment >= self.end => self.nanos,
            _ => part_of(self.nanos, moment - self.start, self.length()),
        }
    }

    /// Whether its thread did hardly anything else meanwhile.
    fn is_solid(self) -> bool {
        self.nanos.abs_diff(self.length()) <= self.length() / 50
    }

    fn joined(self, later: Self) -> Self {
        let (start, end) = (self.start.min(later.start), self.end.max(later.end));
        Self { start, end, nanos: self.nanos.saturating_add(later.nanos) }
    }

    /// One span for both, if that moves no time by more than `grain`.
    fn merged(self, later: Self, grain: u64) -> Option<Self> {
        let both = self.joined(later);
        let is_continued = self.end == later.start && self.is_solid() && later.is_solid();
        (both.length() <= grain || is_continued).then_some(both)
    }
}

impl FromIterator<Span> for Times {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut spans: Vec<Span> = spans.into_iter().filter(|span| span.nanos > 0).collect();
        spans.sort_by_key(|span| span.start);
        Self((!spans.is_empty()).then(|| Rc::new(spans)))
    }
}

impl Times {
    pub fn spans(&self) -> &[Span] {
        self.0.as_ref().map_or(&[], |spans| spans)
    }

    pub fn nanos(&self) -> u64 {
        self.spans().iter().map(|span| span.nanos).fold(0, u64::saturating_add)
    }

    pub fn within(&self, range: &Range<u64>) -> u64 {
        self.spans().iter().map(|span| span.within(range)).fold(0, u64::saturating_add)
    }

    /// The part in `range`.
    pub fn cut(&self, range: &Range<u64>) -> Self {
        let cut = |span: &Span| {
            Span::new(span.start.max(range.start)..span.end.min(range.end), span.within(range))
        };
        self.spans().iter().map(cut).collect()
    }

    /// All of the time, with any that lies outside `range` moved just inside.
    pub fn moved_into(&self, range: &Range<u64>) -> Self {
        let inside = |moment: u64| moment.min(range.end).max(range.start);
        let moved = |span: &Span| {
            Span::new(inside(span.start)..inside(span.end).max(range.start + 1), span.nanos)
        };
        self.spans().iter().map(moved).collect()
    }

    /// The same moments, with amounts that add up to `nanos`.
    pub fn scaled_to(&self, nanos: u64) -> Self {
        let whole = self.nanos();
        if whole == nanos {
            return self.clone();
        }
        let (mut passed, mut given) = (0u64, 0);
        let scaled = |span: &Span| {
            passed = passed.saturating_add(span.nanos);
            let share = part_of(nanos, passed, whole) - given;
            given += share;
            Span { nanos: share, ..*span }
        };
        self.spans().iter().map(scaled).collect()
    }

    /// The earliest `nanos` of the time, and the rest.
    pub fn split(&self, mut nanos: u64) -> (Self, Self) {
        let (mut early, mut late) = (Vec::new(), Vec::new());
        for span in self.spans() {
            let taken = span.nanos.min(nanos);
            let middle = span.start + part_of(span.length(), taken, span.nanos);
            early.push(Span::new(span.start..middle, taken));
            late.push(Span::new(middle..span.end, span.nanos - taken));
            nanos -= taken;
        }
        (early.into_iter().collect(), late.into_iter().collect())
    }

    pub fn add(&mut self, other: &Self) {
        let Some(first) = other.spans().first() else { return };
        let spans = Rc::make_mut(self.0.get_or_insert_default());
        let in_place = spans.partition_point(|span| span.start <= first.start);
        spans.extend(other.spans());
        spans[in_place..].sort_by_key(|span| span.start);
    }
}

/// A list of spans that a [`Budget`] can shorten.
pub trait SpanList {
    fn spans_mut(&mut self) -> Option<&mut Vec<Span>>;
}

impl SpanList for Times {
    fn spans_mut(&mut self) -> Option<&mut Vec<Span>> {
        self.0.as_mut().map(Rc::make_mut)
    }
}

impl SpanList for Vec<Span> {
    fn spans_mut(&mut self) -> Option<&mut Vec<Span>> {
        Some(self)
    }
}

/// Bounds the number of spans in some lists, by merging those that are close in time.
pub struct Budget {
    most: usize,
    held: usize,
    /// Merged spans are at most this long.
    grain: u64,
}

/// That of a whole profile, which takes 24 MiB.
impl Default for Budget {
    fn default() -> Self {
        Self::new(1 << 20)
    }
}

impl Budget {
    const FINEST_GRAIN: u64 = 10_000_000;

    pub fn new(most: usize) -> Self {
        Self { most, held: 0, grain: Self::FINEST_GRAIN }
    }

    /// Adds a span to the end of one of the lists.
    pub fn push(&mut self, list: &mut Vec<Span>, span: Span) {
        match list.last_mut().and_then(|last| Some((last.merged(span, self.grain)?, last))) {
            Some((both, last)) => *last = both,
            None => {
                list.push(span);
                self.held += 1;
            }
        }
    }

    /// Counts spans that were added in another way.
    pub fn count(&mut self, spans: usize) {
        self.held += spans;
    }

    pub fn is_exceeded(&self) -> bool {
        self.held > self.most
    }

    /// If all the lists together exceed the budget, brings them down to half of it, or to a span each.
    pub fn coarsen<'a>(&mut self, lists: impl Iterator<Item = &'a mut (impl SpanList + 'a)>) {
        let mut lists: Vec<&mut Vec<Span>> = lists.filter_map(SpanList::spans_mut).collect();
        let count = |lists: &[&mut Vec<Span>]| lists.iter().map(|list| list.len()).sum();
        self.held = count(&lists);
        if !self.is_exceeded() {
            return;
        }
        // With very many lists, each still gets a few spans.
        self.most = self.most.max(4 * lists.len());
        lists.iter_mut().for_each(|list| list.sort_by_key(|span| span.start));
        loop {
            for list in &mut lists {
                list.dedup_by(|later, last| {
                    last.merged(*later, self.grain).map(|both| *last = both).is_some()
                });
            }
            self.held = count(&lists);
            if self.held <= self.most / 2 {
                break;
            }
            self.grain = self.grain.saturating_mul(2);
        }
        lists.into_iter().for_each(Vec::shrink_to_fit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    fn random_times(random: &mut fastrand::Rng) -> Times {
        let mut now = 0;
        let span = |_| {
            now += random.u64(0..200 * MS);
            let length = random.u64(0..30 * MS);
            Span::new(now..now + length, random.u64(0..=length))
        };
        (0..500).map(span).collect()
    }

    #[test]
    fn no_way_of_dividing_times_gains_or_loses_any() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let times = random_times(&mut random);
            let (whole, middle) = (times.nanos(), random.u64(1..50_000 * MS));
            let (before, after) = (0..middle, middle..u64::MAX);
            assert_eq!(times.within(&before) + times.within(&after), whole);
            assert_eq!(times.cut(&after).nanos(), times.within(&after));
            assert_eq!(times.cut(&after).within(&before), 0);
            assert_eq!(times.moved_into(&after).within(&after), whole);

            let some = random.u64(0..whole);
            assert_eq!(times.scaled_to(some).nanos(), some);
            let (mut early, late) = times.split(some);
            assert_eq!((early.nanos(), late.nanos()), (some, whole - some));
            early.add(&late);
            assert!(early.within(&before).abs_diff(times.within(&before)) <= 2);
            assert!(early.spans().is_sorted_by_key(|span| span.start));
        }
    }

    #[test]
    fn coarse_times_fit_their_budget_and_move_by_at_most_a_grain() {
        let mut random = fastrand::Rng::with_seed(2);
        let fine: Vec<Times> = (0..10).map(|_| random_times(&mut random)).collect();
        let (mut coarse, mut budget) = (fine.clone(), Budget::new(1000));
        budget.coarsen(coarse.iter_mut());
        assert!((200..=500).contains(&coarse.iter().map(|it| it.spans().len()).sum::<usize>()));
        for (fine, coarse) in fine.iter().zip(&coarse) {
            assert_eq!(fine.nanos(), coarse.nanos());
            let (moment, grain) = (random.u64(10_000 * MS..40_000 * MS), budget.grain);
            let bounds = fine.within(&(0..moment - grain))..=fine.within(&(0..moment + grain));
            assert!(bounds.contains(&coarse.within(&(0..moment))));
        }
    }
}
