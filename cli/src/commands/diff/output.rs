//! A comparison as text and as JSON.

use std::io;

use serde_json::{Value, json};

use super::compare::{Comparison, ELAPSED, FunctionChange, LONGEST_THREAD};
use super::noise::{Change, Verdict};
use crate::model::Measure;
use crate::text::Column::{Left, Right};
use crate::text::{Page, Table, Tone, units};
use crate::views;

/// The words for a figure that grew, and for one that shrank.
type Words = [&'static str; 2];

const OF_TIME: Words = ["slower", "faster"];
const OF_CALLS: Words = ["more calls", "fewer calls"];
/// More threads can make this sum grow in a run that is faster.
const OF_SUM: Words = ["more", "less"];
const ENDED_WORSE: &str = "ended worse";

impl Comparison {
    /// A run that ended worse gets no credit for doing less.
    fn verdict(&self, change: Change, words: Words) -> (&'static str, Tone) {
        let tone = |tone: Tone| if words == OF_SUM { Tone::Plain } else { tone };
        match change.verdict() {
            Verdict::Slower => (words[0], tone(Tone::Bad)),
            Verdict::Faster if self.endings.is_worse => (ENDED_WORSE, Tone::Plain),
            Verdict::Faster => (words[1], tone(Tone::Good)),
            Verdict::WithinNoise => ("within noise", Tone::Plain),
            Verdict::NotJudged => ("not judged", Tone::Faint),
        }
    }
}

/// `+12.5%`, with more decimals where a small change would read as none.
pub fn signed_percent(change: Change) -> String {
    match change.percent() {
        percent if !percent.is_finite() => "from 0".into(),
        0.0 => "0%".into(),
        percent if percent.abs() < 0.95 => format!("{percent:+.2}%"),
        percent => format!("{percent:+.1}%"),
    }
}

pub fn signed_calls(difference: f64) -> String {
    let sign = if difference < 0.0 { '-' } else { '+' };
    format!("{sign}{}", whole(difference.abs()))
}

fn whole(calls: f64) -> String {
    units::count(calls.round() as u64)
}

fn overall_row(
    table: &mut Table,
    comparison: &Comparison,
    name: &str,
    change: Change,
    words: Words,
) {
    let figure: fn(f64) -> String = match words {
        OF_CALLS => whole,
        _ => |seconds| units::duration(seconds * 1e9),
    };
    let noise =
        Some(change.noise_percent()).filter(|percent| percent.is_finite() && *percent > 0.0);
    let (verdict, tone) = comparison.verdict(change, words);
    let verdict = if change.old == change.new { "same" } else { verdict };
    let row = table.row([
        name.into(),
        figure(change.old),
        figure(change.new),
        signed_percent(change),
        noise.map(|percent| format!("±{percent:.1}%")).unwrap_or_default(),
        verdict.into(),
    ]);
    row.tone(tone);
}

/// The cells of a row, but for the name.
fn figures(time: Change, verdict: &str, calls: Option<Change>) -> Vec<String> {
    let calls = calls.map(|calls| {
        let differs = calls.difference().round() != 0.0;
        let change = if differs { signed_calls(calls.difference()) } else { String::new() };
        [whole(calls.old), whole(calls.new), change]
    });
    let mut cells = vec![
        format!("{:.3}", time.old),
        format!("{:.3}", time.new),
        format!("{:+.3}", time.difference()),
        verdict.into(),
    ];
    cells.extend(calls.unwrap_or_default());
    cells
}

/// Sums the functions that have no row. `smaller` of them did change.
fn rest_row(table: &mut Table, rest: &[&FunctionChange], smaller: usize) {
    let add = |a: Change, b: Change| Change {
        old: a.old + b.old,
        new: a.new + b.new,
        ..Change::default()
    };
    let time = rest.iter().map(|function| function.self_seconds).fold(Change::default(), add);
    let calls = rest.iter().filter_map(|function| function.calls).reduce(add);
    let text = match smaller as u64 {
        0 => "… the rest, which did not change".into(),
        smaller => {
            let count = units::counted(smaller, "smaller change", "smaller changes");
            format!("… the rest, with {count}; --limit 0 shows all")
        }
    };
    if time.old + time.new > 0.0 || calls.is_some() {
        table.short_row(figures(time, "", calls), text).tone(Tone::Faint);
    }
}

fn function_row(table: &mut Table, comparison: &Comparison, function: &FunctionChange) {
    let time = function.self_seconds;
    let (verdict, tone) = comparison.verdict(time, OF_TIME);
    let verdict = if tone == Tone::Plain { "" } else { verdict };
    let row = table.short_row(figures(time, verdict, function.calls), function.name.clone());
    row.tone(tone);
    match (!function.ids[0].is_empty(), !function.ids[1].is_empty()) {
        (false, _) => row.remark("not seen in old".into()),
        (_, false) => row.remark("not seen in new".into()),
        _ => row,
    };
}

pub fn print(page: &mut Page, comparison: &Comparison, limit: usize) -> io::Result<()> {
    let mut overall = Table::new([
        Left(""),
        Right("old"),
        Right("new"),
        Right("change"),
        Right("noise"),
        Left("verdict"),
    ]);
    for (name, change, words) in [
        (ELAPSED, comparison.elapsed_seconds, OF_TIME),
        (LONGEST_THREAD, comparison.longest_thread_seconds, OF_TIME),
        (Measure::Wall.noun(), comparison.cpu_and_wait_seconds, OF_SUM),
        (Measure::Cpu.noun(), Some(comparison.seconds), OF_TIME),
        (Measure::Calls.noun(), comparison.calls, OF_CALLS),
    ] {
        if let Some(change) = change {
            overall_row(&mut overall, comparison, name, change, words);
        }
    }
    page.table(&overall)?;

    let mut table = Table::new([
        Right("old self"),
        Right("new self"),
        Right("change"),
        Left("verdict"),
        Right("old calls"),
        Right("new calls"),
        Right("change"),
        Left("function"),
    ]);
    let has_changed = |function: &&FunctionChange| {
        function.self_seconds.difference().abs() >= 0.0005
            || function.calls.is_some_and(|calls| calls.difference() != 0.0)
    };
    let (changed, unchanged): (Vec<_>, Vec<_>) = comparison.functions.iter().partition(has_changed);
    let (shown, smaller) = views::cells::cut(&changed, limit);
    shown.iter().for_each(|function| function_row(&mut table, comparison, function));
    if !table.is_empty() {
        rest_row(&mut table, &[smaller, &unchanged].concat(), smaller.len());
        page.blank()?;
        page.table(&table)?;
    }
    Ok(())
}

pub fn json(comparison: &Comparison, limit: usize, failure: Option<&str>) -> Value {
    let figure = |change: Change, words: Words| {
        json!({
            "old": change.old,
            "new": change.new,
            "change_percent": change.percent(),
            "noise": change.noise,
            "verdict": comparison.verdict(change, words).0,
        })
    };
    let time = |change: Change| figure(change, OF_TIME);
    let calls = |calls: Option<Change>| calls.map(|calls| figure(calls, OF_CALLS));
    let function = |function: &FunctionChange| {
        json!({
            "name": function.name,
            "in_old": !function.ids[0].is_empty(),
            "in_new": !function.ids[1].is_empty(),
            "verdict": comparison.verdict(function.self_seconds, OF_TIME).0,
            "self_seconds": time(function.self_seconds),
            "total_seconds": time(function.total_seconds),
            "calls": calls(function.calls),
        })
    };
    let judged = match comparison.by_the_clock() {
        Some((_, change)) if comparison.cpu_and_wait_seconds.is_some() => change,
        _ => comparison.seconds,
    };
    let verdict = match comparison.endings.is_worse {
        true => ENDED_WORSE,
        false => comparison.verdict(judged, OF_TIME).0,
    };
    json!({
        "version": views::json::VERSION,
        "verdict": verdict,
        "failed": failure.is_some(),
        "failure": failure,
        "ending": comparison.endings.difference,
        "elapsed_seconds": comparison.elapsed_seconds.map(time),
        "longest_thread_seconds": comparison.longest_thread_seconds.map(time),
        "cpu_seconds": time(comparison.seconds),
        "cpu_and_wait_seconds": comparison.cpu_and_wait_seconds.map(time),
        "calls": calls(comparison.calls),
        "functions": comparison.functions.iter().take(limit).map(function).collect::<Value>(),
    })
}
