//! Annotated source: time and calls by line.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::cells::{self, Cells};
use crate::model::{FunctionId, Profile, SourceLine};
use crate::sources::Sources;
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone};

pub const LEGEND: &str = "A line's total includes what it calls, and its calls are those it made.";

/// Lines shown on either side of one that has figures.
const CONTEXT: u32 = 2;

/// The time and calls of one source line.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub self_nanos: u64,
    pub total_nanos: u64,
    /// The calls made from this line. `None` if none was counted.
    pub calls: Option<u64>,
    /// The last stack that added to `total_nanos`, so that recursion counts only once.
    last_stack: Option<usize>,
}

pub type Lines = BTreeMap<SourceLine, Figures>;

/// Sums time and calls by source line, for each of `functions` that has any, in the same order.
pub fn tally(profile: &Profile, functions: &[FunctionId]) -> Vec<(FunctionId, Lines)> {
    let mut lines = HashMap::<FunctionId, Lines>::default();
    for (index, stack) in profile.stacks.iter().enumerate() {
        for (depth, frame) in stack.frames.iter().enumerate() {
            let Some(source) = frame.source else { continue };
            let line = lines.entry(frame.function).or_default().entry(source).or_default();
            if depth == 0 {
                line.self_nanos = line.self_nanos.saturating_add(stack.nanos);
            }
            if line.last_stack.replace(index) != Some(index) {
                line.total_nanos = line.total_nanos.saturating_add(stack.nanos);
            }
        }
    }
    for site in &profile.call_sites {
        if let Some((caller, source)) = site.caller.and_then(|at| Some((at.function, at.source?))) {
            let line = lines.entry(caller).or_default().entry(source).or_default();
            line.calls = Some(line.calls.unwrap_or(0).saturating_add(site.calls));
        }
    }
    functions.iter().filter_map(|id| lines.remove_entry(id)).collect()
}

pub fn table(
    cells: &Cells,
    functions: &[(FunctionId, Lines)],
    sources: &mut Sources,
    limit: usize,
) -> Table {
    let mut table =
        Table::new([Right("self"), Right("total"), Right("calls"), Right("line"), Left("source")]);
    for (id, lines) in functions.iter().take(limit) {
        let function = cells.function(*id);
        let own = cells.share(function.self_nanos);
        let total = cells.inclusive(cells.share(function.total_nanos));
        table.separate();
        let row = table.row([own, total, String::new(), String::new(), function.name.clone()]);
        cells.describe(row, function).tone(Tone::Strong);
        let lines: Vec<_> = lines.iter().map(|(&source, &figures)| (source, figures)).collect();
        for in_file in lines.chunk_by(|a, b| a.0.file == b.0.file) {
            add_listing(cells, &mut table, in_file, sources);
        }
    }
    let left_out = functions.len().saturating_sub(limit);
    cells::more(&mut table, left_out, "more function", "more functions");
    table
}

fn add_listing(
    cells: &Cells,
    table: &mut Table,
    lines: &[(SourceLine, Figures)],
    sources: &mut Sources,
) {
    let path = &cells.profile.files[lines[0].0.file];
    let state = match (sources.was_edited(path), sources.lines(path)) {
        (_, None) => " (not found; try --source-dir)",
        (true, _) => " (edited since the run, so lines may have moved)",
        (false, _) => "",
    };
    table.label(format!("{path}{state}")).tone(Tone::Faint);
    let text = sources.lines(path).unwrap_or_default();
    let text_of = |number: u32| text.get((number as usize).checked_sub(1)?);
    let figures: BTreeMap<u32, &Figures> = lines.iter().map(|(at, line)| (at.line, line)).collect();
    let around = |&line: &u32| line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT);
    let numbers: BTreeSet<u32> = (figures.keys().flat_map(around))
        .filter(|&number| figures.contains_key(&number) || text_of(number).is_some())
        .collect();
    let share = |nanos: u64| if nanos > 0 { cells.share(nanos) } else { String::new() };
    let mut previous = None;
    for number in numbers {
        if previous.replace(number).is_some_and(|last| last + 1 < number) && !text.is_empty() {
            table.label("⋮".into()).tone(Tone::Faint);
        }
        let line = figures.get(&number).map_or_else(Figures::default, |line| **line);
        let row = table.row([
            share(line.self_nanos),
            cells.inclusive(share(line.total_nanos)),
            cells::calls(line.calls),
            number.to_string(),
            text_of(number).cloned().unwrap_or_default(),
        ]);
        if !figures.contains_key(&number) {
            row.tone(Tone::Faint);
        }
    }
}
