//! Annotated source: time and calls by line.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::cells::{self, Cells};
use crate::model::{Function, FunctionId, KernelTime, Profile, SourceLine};
use crate::sources::Sources;
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone};

const LEGEND: &str = "A line's total includes what it calls, and its calls are those it made.";

/// Lines shown on either side of one that has figures.
const CONTEXT: u32 = 2;

/// The time and calls of one source line.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub self_nanos: u64,
    pub kernel: KernelTime,
    pub total_nanos: u64,
    /// The calls made from this line. `None` if none was counted.
    pub calls: Option<u64>,
    /// The last stack that added to `total_nanos`, so that recursion counts only once.
    last_stack: Option<usize>,
}

pub type Lines = BTreeMap<SourceLine, Figures>;

/// Sums time and calls by source line, for each of `functions`, in the same order.
pub fn tally(profile: &Profile, functions: &[FunctionId]) -> Vec<(FunctionId, Lines)> {
    let mut lines = HashMap::<FunctionId, Lines>::default();
    for (index, stack) in profile.stacks.iter().enumerate() {
        for (depth, frame) in stack.frames.iter().enumerate() {
            let Some(source) = frame.source else { continue };
            let line = lines.entry(frame.function).or_default().entry(source).or_default();
            if depth == 0 {
                line.self_nanos = line.self_nanos.saturating_add(stack.nanos);
                line.kernel.add(stack);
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
    functions.iter().map(|id| (*id, lines.remove(id).unwrap_or_default())).collect()
}

pub fn table(
    cells: &Cells,
    functions: &[(FunctionId, Lines)],
    sources: &mut Sources,
    limit: usize,
) -> Table {
    let mut table = Table::new([
        Right("self"),
        Left("in kernel"),
        Right("total"),
        Right("calls"),
        Right("line"),
        Left("source"),
    ]);
    let (with_lines, without): (Vec<_>, Vec<_>) =
        functions.iter().partition(|(_, lines)| !lines.is_empty());
    let (shown, rest) = cells::cut(&with_lines, limit);
    cells.explain_if(!shown.is_empty(), LEGEND);
    for (id, lines) in shown {
        let function = cells.function(*id);
        let own = cells.share(function.self_nanos);
        let total = cells.inclusive(cells.share(function.total_nanos));
        table.separate();
        let kernel = cells.kernel(function.kernel, function.self_nanos);
        let row = table.short_row([own, kernel, total], function.name.clone());
        cells.describe(row, function).tone(Tone::Strong);
        let unplaced = Sums::of(cells, [*id]).less(lines);
        let lines: Vec<_> = lines.iter().map(|(&source, &figures)| (source, figures)).collect();
        for in_file in lines.chunk_by(|a, b| a.0.file == b.0.file) {
            add_listing(cells, &mut table, function, in_file, sources);
        }
        unplaced.add_row(cells, &mut table, "… on no known line".into());
    }
    let sums =
        |functions: &[&(FunctionId, Lines)]| Sums::of(cells, functions.iter().map(|it| it.0));
    cells::more(&mut table, sums(rest).cells(cells), rest.len(), "function");
    if !sums(&without).is_empty() {
        table.separate();
        let text = format!("{}, without source lines", cells::more_text(without.len(), "function"));
        sums(&without).add_row(cells, &mut table, text);
    }
    table
}

/// The self time of some code, and the calls that it made.
struct Sums {
    nanos: u64,
    calls: u64,
}

impl Sums {
    fn of(cells: &Cells, functions: impl IntoIterator<Item = FunctionId>) -> Self {
        let functions: Vec<FunctionId> = functions.into_iter().collect();
        let edges = functions.iter().flat_map(|&id| cells.profile.edges_from(id));
        Self {
            nanos: cells::sum(functions.iter().map(|&id| cells.function(id).self_nanos)),
            calls: cells::sum(edges.filter_map(|edge| edge.calls)),
        }
    }

    fn less(self, lines: &Lines) -> Self {
        Self {
            nanos: self.nanos.saturating_sub(cells::sum(lines.values().map(|it| it.self_nanos))),
            calls: self.calls.saturating_sub(cells::sum(lines.values().filter_map(|it| it.calls))),
        }
    }

    fn is_empty(&self) -> bool {
        self.nanos == 0 && self.calls == 0
    }

    fn cells(&self, cells: &Cells) -> [String; 4] {
        let calls = Some(self.calls).filter(|calls| *calls > 0);
        [cells.share(self.nanos), String::new(), String::new(), cells::calls(calls)]
    }

    /// Adds nothing if there is nothing to sum.
    fn add_row(&self, cells: &Cells, table: &mut Table, text: String) {
        if !self.is_empty() {
            table.short_row(self.cells(cells), text).tone(Tone::Faint);
        }
    }
}

fn add_listing(
    cells: &Cells,
    table: &mut Table,
    function: &Function,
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
            cells.kernel(line.kernel, line.self_nanos),
            cells.inclusive(share(line.total_nanos)),
            cells::calls(line.calls),
            number.to_string(),
            text_of(number).cloned().unwrap_or_default(),
        ]);
        cells::mark_shares(row, cells.profile.has_estimated_shares(function));
        if !figures.contains_key(&number) {
            row.tone(Tone::Faint);
        }
    }
}
