//! The run in slices, with what is unusual first.

use std::ops::Range;

use serde_json::{Value, json};

use super::cells::Cells;
use crate::model::{Finding, FunctionId, Leader, Oddity, Profile, Slice, Slices, seconds};
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone, units};

const LEGEND: &str = "* took much more of the slice than usual, with its callees. The others have the most self time.";

/// With the findings, so many fit a screen.
pub const SCREEN_SLICES: usize = 16;
pub const MOST_SLICES: usize = 1000;
const SCREEN_FINDINGS: usize = 3;
const MOST_FINDINGS: usize = 20;
const FUNCTIONS_PER_SLICE: usize = 3;
/// A slice's further functions are left out if they make its list longer than this.
const LIST_WIDTH: usize = 50;
const LONGEST_NAME: usize = 40;
const BAR_WIDTH: usize = 10;
const MILLISECOND: u64 = 1_000_000;

/// `command` is the user's own `rgmon report`, without a view or a window.
pub fn findings_table(slices: &Slices, command: &str) -> Table {
    let mut table =
        Table::new([Right("from"), Right("seconds"), Left("time of day"), Left("what")]);
    let findings = slices.findings();
    table.set_title("Unusual".into());
    for finding in findings.iter().take(SCREEN_FINDINGS) {
        let start = finding.range.start;
        let (from, length) = (slices.timeline.seconds(start), units::seconds(finding.length()));
        table.row([from, length, units::time_of_day(start), describe(slices.profile, finding)]);
        table.label(format!("{command} {}", filters_for(slices, finding))).tone(Tone::Faint);
    }
    table
}

pub fn slices_table(cells: &Cells, slices: &Slices) -> Table {
    let profile = slices.profile;
    let mut table = Table::new([
        Right("from"),
        Left("time of day"),
        Right("CPU"),
        Right("waiting"),
        Left(""),
        Left("functions"),
    ]);
    let load =
        |slice: &Slice, nanos: u64| nanos as f64 / (slice.range.end - slice.range.start) as f64;
    // A last slice of a few milliseconds must not set the scale.
    let longest = slices.list.iter().map(|it| it.range.end - it.range.start).max().unwrap_or(1);
    let fullest =
        slices.list.iter().map(Slice::nanos).max().unwrap_or(0).max(1) as f64 / longest as f64;
    for slice in &slices.list {
        let width = |nanos| {
            ((load(slice, nanos) / fullest * BAR_WIDTH as f64).round() as usize).min(BAR_WIDTH)
        };
        let running = width(slice.cpu_nanos);
        let bar = "█".repeat(running) + &"░".repeat(width(slice.nanos()) - running);
        let leaders = slices.leaders(slice, FUNCTIONS_PER_SLICE);
        cells.explain_if(leaders.iter().any(|leader| leader.sets_apart), LEGEND);
        table.row([
            slices.timeline.seconds(slice.range.start),
            units::time_of_day(slice.range.start),
            units::seconds(slice.cpu_nanos),
            if profile.info.watched { units::seconds(slice.wait_nanos) } else { String::new() },
            bar,
            list_of(profile, &leaders, slice.nanos()),
        ]);
    }
    table
}

fn name(profile: &Profile, function: FunctionId) -> String {
    units::shortened(&profile.functions[function].name, LONGEST_NAME)
}

fn list_of(profile: &Profile, leaders: &[Leader], whole: u64) -> String {
    let mut list = String::new();
    for &Leader { function, figures, sets_apart } in leaders {
        let (mark, nanos) =
            if sets_apart { ("*", figures.total_nanos) } else { ("", figures.self_nanos) };
        let rough =
            if profile.has_estimated_shares(&profile.functions[function]) { "~" } else { "" };
        let share = 100.0 * nanos as f64 / whole as f64;
        let item = format!("{mark}{} {rough}{share:.0}%", name(profile, function));
        if list.is_empty() {
            list = item;
        } else if share >= 1.0 && list.len() + item.len() < LIST_WIDTH {
            list += &format!(", {item}");
        }
    }
    list
}

fn describe(profile: &Profile, finding: &Finding) -> String {
    let thread_name = |thread: usize| match &profile.threads[thread] {
        only if profile.threads.len() == 1 => only.name.clone(),
        thread => format!("{} {}", thread.name, thread.tid.unwrap_or(0)),
    };
    let usual = units::duration(finding.contrast.usual_nanos);
    let what = match finding.oddity {
        Oddity::Surge(function) => {
            let took = units::duration(finding.contrast.nanos as f64);
            format!("{} took {took}, where {usual} is usual", name(profile, function))
        }
        Oddity::Stay { function, thread, is_waiting } => {
            let verb = if is_waiting { "waited" } else { "stayed" };
            let caller = main_caller(profile, function, &finding.range);
            let caller = caller.map(|it| format!(" ← {}", name(profile, it))).unwrap_or_default();
            format!("{} {verb} in {}{caller}", thread_name(thread), name(profile, function))
        }
        Oddity::Silence(thread) => {
            format!("{} was off the CPU, or paused; --wall records waits", thread_name(thread))
        }
    };
    match finding.repeats {
        1 => what,
        repeats => format!("{what} (1 of {repeats} like it)"),
    }
}

fn main_caller(profile: &Profile, callee: FunctionId, range: &Range<u64>) -> Option<FunctionId> {
    let callers = profile.stacks.iter().filter_map(|stack| {
        let outermost = stack.frames.iter().rposition(|frame| frame.function == callee)?;
        Some((stack.times.within(range), stack.frames.get(outermost + 1)?.function))
    });
    let is_own = |id: &FunctionId| !profile.is_system_code(&profile.functions[*id]);
    callers.max().filter(|(nanos, _)| *nanos > 0).map(|(_, caller)| caller).filter(is_own)
}

/// The options that show a finding's stretch.
fn filters_for(slices: &Slices, finding: &Finding) -> String {
    let (profile, origin) = (slices.profile, slices.timeline.origin);
    let from = units::seconds((finding.range.start - origin) / MILLISECOND * MILLISECOND);
    let to = units::seconds((finding.range.end - origin).next_multiple_of(MILLISECOND));
    let mut filters = format!("--from {from} --to {to}");
    // In a thread's silence, the question is what the others did.
    if let Oddity::Stay { thread, .. } = finding.oddity
        && let Some(tid) = profile.threads[thread].tid
        && profile.threads.iter().filter(|it| it.nanos > 0).count() > 1
    {
        filters += &format!(" --thread {tid}");
    }
    filters
}

pub fn slices_json(slices: &Slices) -> Value {
    let profile = slices.profile;
    let function = |Leader { function, figures, sets_apart }| {
        json!({
            "name": profile.functions[function].name,
            "self_seconds": seconds(figures.self_nanos),
            "total_seconds": seconds(figures.total_nanos),
            "sets_apart": sets_apart,
        })
    };
    let slice = |slice: &Slice| {
        let leaders = slices.leaders(slice, FUNCTIONS_PER_SLICE);
        json!({
            "start_seconds": seconds(slice.range.start - slices.timeline.origin),
            "seconds": seconds(slice.range.end - slice.range.start),
            "time": units::timestamp(slice.range.start),
            "cpu_seconds": seconds(slice.cpu_nanos),
            "wait_seconds": profile.info.watched.then(|| seconds(slice.all_wait_nanos)),
            "top_functions": leaders.into_iter().map(function).collect::<Value>(),
        })
    };
    slices.list.iter().map(slice).collect()
}

pub fn findings_json(slices: &Slices) -> Value {
    let profile = slices.profile;
    let finding = |finding: &Finding| {
        json!({
            "kind": match finding.oddity {
                Oddity::Surge(_) => "surge",
                Oddity::Stay { is_waiting: false, .. } => "call",
                Oddity::Stay { is_waiting: true, .. } => "wait",
                Oddity::Silence(_) => "off_cpu",
            },
            "start_seconds": seconds(finding.range.start - slices.timeline.origin),
            "seconds": seconds(finding.length()),
            "time": units::timestamp(finding.range.start),
            "function": finding.oddity.function().map(|id| &profile.functions[id].name),
            "tid": finding.oddity.thread().and_then(|thread| profile.threads[thread].tid),
            "repeats": finding.repeats,
        })
    };
    slices.findings().iter().take(MOST_FINDINGS).map(finding).collect()
}
