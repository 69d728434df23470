//! A comparison as text and as JSON.

use std::io;

use serde_json::{Value, json};

use super::compare::{Comparison, FunctionChange};
use super::noise::{Change, Verdict};
use crate::model::Measure;
use crate::text::Column::{Left, Right};
use crate::text::{Page, Table, Tone, units};
use crate::views;

impl Verdict {
    fn words(self, metric: Measure) -> &'static str {
        match (self, metric) {
            (Self::Slower, Measure::Cpu | Measure::Wall) => "slower",
            (Self::Faster, Measure::Cpu | Measure::Wall) => "faster",
            (Self::Slower, Measure::Calls) => "more calls",
            (Self::Faster, Measure::Calls) => "fewer calls",
            (Self::WithinNoise, _) => "within noise",
        }
    }

    fn tone(self) -> Tone {
        match self {
            Self::Slower => Tone::Bad,
            Self::Faster => Tone::Good,
            Self::WithinNoise => Tone::Plain,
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

fn overall_row(table: &mut Table, metric: Measure, change: Change) {
    let figure: fn(f64) -> String = match metric {
        Measure::Cpu | Measure::Wall => |seconds| units::duration(seconds * 1e9),
        Measure::Calls => whole,
    };
    let noise =
        Some(change.noise_percent()).filter(|percent| percent.is_finite() && *percent > 0.0);
    let verdict = if change.old == change.new { "same" } else { change.verdict().words(metric) };
    let row = table.row([
        metric.noun().into(),
        figure(change.old),
        figure(change.new),
        signed_percent(change),
        noise.map(|percent| format!("±{percent:.1}%")).unwrap_or_default(),
        verdict.into(),
    ]);
    row.tone(change.verdict().tone());
}

fn function_row(table: &mut Table, function: &FunctionChange) {
    let time = function.self_seconds;
    let calls = function.calls.map(|calls| {
        let differs = calls.difference().round() != 0.0;
        let change = if differs { signed_calls(calls.difference()) } else { String::new() };
        [whole(calls.old), whole(calls.new), change]
    });
    let [old_calls, new_calls, calls_change] = calls.unwrap_or_default();
    let verdict = time.verdict();
    let row = table.row([
        format!("{:.3}", time.old),
        format!("{:.3}", time.new),
        format!("{:+.3}", time.difference()),
        if verdict == Verdict::WithinNoise { "" } else { verdict.words(Measure::Cpu) }.into(),
        old_calls,
        new_calls,
        calls_change,
        function.name.clone(),
    ]);
    row.tone(verdict.tone());
    match (function.in_old, function.in_new) {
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
    if let Some(wall) = comparison.wall_seconds {
        overall_row(&mut overall, Measure::Wall, wall);
    }
    overall_row(&mut overall, Measure::Cpu, comparison.seconds);
    if let Some(calls) = comparison.calls {
        overall_row(&mut overall, Measure::Calls, calls);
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
    let mut changed = comparison.functions.iter().filter(has_changed);
    changed.by_ref().take(limit).for_each(|function| function_row(&mut table, function));
    if let left_out @ 1.. = changed.count() as u64 {
        let count = units::counted(left_out, "smaller change", "smaller changes");
        table.label(format!("… {count}; --limit 0 shows all")).tone(Tone::Faint);
    }
    if !table.is_empty() {
        page.blank()?;
        page.table(&table)?;
    }
    Ok(())
}

fn change(change: Change, metric: Measure) -> Value {
    json!({
        "old": change.old,
        "new": change.new,
        "change_percent": change.percent(),
        "noise": change.noise,
        "verdict": change.verdict().words(metric),
    })
}

pub fn json(comparison: &Comparison, limit: usize, failure: Option<&str>) -> Value {
    let calls = |calls: Option<Change>| calls.map(|calls| change(calls, Measure::Calls));
    let function = |function: &FunctionChange| {
        json!({
            "name": function.name,
            "in_old": function.in_old,
            "in_new": function.in_new,
            "verdict": function.self_seconds.verdict().words(Measure::Cpu),
            "self_seconds": change(function.self_seconds, Measure::Cpu),
            "total_seconds": change(function.total_seconds, Measure::Cpu),
            "calls": calls(function.calls),
        })
    };
    json!({
        "version": views::json::VERSION,
        "verdict": comparison.wall_seconds.unwrap_or(comparison.seconds).verdict().words(Measure::Cpu),
        "failed": failure.is_some(),
        "failure": failure,
        "cpu_seconds": change(comparison.seconds, Measure::Cpu),
        "cpu_and_wait_seconds": comparison.wall_seconds.map(|wall| change(wall, Measure::Wall)),
        "calls": calls(comparison.calls),
        "functions": comparison.functions.iter().take(limit).map(function).collect::<Value>(),
    })
}
