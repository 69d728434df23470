//! How figures and functions look in every view's tables.

use std::cell::RefCell;

use super::{NextStep, sampling};
use crate::model::{Function, FunctionId, KernelTime, Profile, StartUp};
use crate::text::{Row, Table, Tone, units};

/// Stands for the callers that a filter has taken out, where their calls would be missed.
pub const FILTERED_OUT: &str = "… filtered out";

const INLINED: &str =
    "[inlined] Calls of inlined copies are not counted. Their time is the function's own.";
const UNKNOWN_CALLS: &str = "? `--count functions` does not count the calls of each caller, so only \
    callers that were sampled are listed.";
const TAIL_CALL: &str = "[tail call] It ends in a jump, so its last callee's time is missing from \
    its total and goes to its caller. -fno-optimize-sibling-calls prevents that.";

/// Formats one profile's figures and functions. It remembers which marks, such as `[inlined]`, it
/// has used, so that the legend explains only those.
pub struct Cells<'a> {
    pub profile: &'a Profile,
    pub next_step: NextStep,
    pub start_up: StartUp,
    has_times: bool,
    is_counted: bool,
    legend: RefCell<Vec<&'static str>>,
}

pub fn calls(calls: Option<u64>) -> String {
    calls.map(units::count).unwrap_or_default()
}

pub fn sum(figures: impl Iterator<Item = u64>) -> u64 {
    figures.fold(0, u64::saturating_add)
}

/// `None` if none of them was counted.
pub fn sum_of_calls(calls: impl Iterator<Item = Option<u64>>) -> Option<u64> {
    calls.flatten().reduce(u64::saturating_add)
}

/// Such as `… 12 more threads`.
pub fn more_text(left_out: usize, noun: &str) -> String {
    let ending = match left_out {
        1 => "",
        _ if noun.ends_with('s') || noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("… {} more {noun}{ending}", units::count(left_out as u64))
}

/// Adds a last row to a table that `--limit` has cut. `sums` are the figures of the rows left out,
/// for its first columns.
pub fn more(table: &mut Table, sums: impl Into<Vec<String>>, left_out: usize, noun: &str) {
    if left_out > 0 {
        table.separate();
        let text = format!("{}; --limit 0 shows all", more_text(left_out, noun));
        table.short_row(sums, text).tone(Tone::Faint);
    }
}

/// The rows that `limit` allows, and the rest.
pub fn cut<T>(rows: &[T], limit: usize) -> (&[T], &[T]) {
    rows.split_at(limit.min(rows.len()))
}

/// Puts `~` before the row's shares, if they are estimates.
pub fn mark_shares(row: &mut Row, are_estimates: bool) -> &mut Row {
    let is_unmarked_share = |cell: &&mut String| cell.ends_with('%') && !cell.starts_with('~');
    if are_estimates {
        row.figures().iter_mut().filter(is_unmarked_share).for_each(|cell| cell.insert(0, '~'));
    }
    row
}

/// The mark of a function whose code the linker shares with others.
fn folded_with(aliases: &[String]) -> Option<String> {
    const MOST_SHOWN: usize = 3;
    match aliases.split_at(aliases.len().min(MOST_SHOWN)) {
        ([], _) => None,
        (shown, []) => Some(format!("[folded with {}]", shown.join(", "))),
        (shown, rest) => {
            Some(format!("[folded with {} and {} more]", shown.join(", "), rest.len()))
        }
    }
}

impl<'a> Cells<'a> {
    pub fn new(profile: &'a Profile, next_step: NextStep) -> Self {
        let (start_up, legend) = (profile.start_up(), RefCell::default());
        let (has_times, is_counted) = (profile.has_times(), profile.calls().is_some());
        Self { profile, next_step, start_up, has_times, is_counted, legend }
    }

    /// Whether a row for it would tell nothing, as one for `_start` does not.
    pub fn only_leads_on(&self, id: FunctionId) -> bool {
        let function = self.function(id);
        self.start_up.functions[id] && function.self_nanos == 0 && function.calls.is_none()
    }

    pub fn function(&self, id: FunctionId) -> &'a Function {
        &self.profile.functions[id]
    }

    pub fn share(&self, nanos: u64) -> String {
        self.if_sampled(|| units::percent(self.profile.share(nanos)))
    }

    pub fn seconds(&self, nanos: u64) -> String {
        self.if_sampled(|| units::seconds(nanos))
    }

    /// Gives an empty cell if the profile has no samples, which hides the whole column.
    pub fn if_sampled(&self, cell: impl FnOnce() -> String) -> String {
        if self.has_times { cell() } else { String::new() }
    }

    /// Puts `~` before a time that includes callees if that is an estimate, as from a `gmon.out`.
    pub fn inclusive(&self, mut cell: String) -> String {
        if self.profile.info.estimated && !cell.is_empty() {
            cell.insert(0, '~');
        }
        cell
    }

    /// The share and the seconds of time with callees; nothing if there is none.
    pub fn total(&self, nanos: u64) -> [String; 2] {
        if nanos == 0 {
            return Default::default();
        }
        [self.share(nanos), self.seconds(nanos)].map(|cell| self.inclusive(cell))
    }

    /// The part of `self_nanos` that was in the kernel. Empty where that does not matter.
    pub fn kernel(&self, kernel: KernelTime, self_nanos: u64) -> String {
        let cell = self.if_sampled(|| sampling::kernel_cell(self.profile, kernel, self_nanos));
        self.explain_if(!cell.is_empty(), sampling::KERNEL_LEGEND);
        cell
    }

    /// The calls of `callee` from one caller. `?` where only all its calls together were counted.
    pub fn calls_from_caller(&self, callee: FunctionId, counted: Option<u64>) -> String {
        let is_unknown = self.profile.info.functions_only && self.function(callee).calls.is_some();
        if counted.is_some() || !is_unknown {
            return calls(counted);
        }
        self.explain_if(true, UNKNOWN_CALLS);
        "?".into()
    }

    /// Adds the function's module, unless that is the executable, and its marks.
    pub fn describe<'r>(&self, row: &'r mut Row, function: &Function) -> &'r mut Row {
        let module = &self.profile.modules[function.module];
        let shows_module =
            function.module != 0 && module.path.has_root() && !function.name.starts_with('[');
        self.explain_if(function.inlined && self.is_counted, INLINED);
        self.explain_if(function.tail_calls, TAIL_CALL);
        let folded = folded_with(&function.aliases);
        let remarks = [
            shows_module.then_some(&*module.name),
            folded.as_deref(),
            function.inlined.then_some("[inlined]"),
            function.tail_calls.then_some("[tail call]"),
        ];
        mark_shares(row, self.profile.has_estimated_shares(function));
        row.remark(remarks.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }

    /// Adds `text` to the legend, if what it explains is shown.
    pub fn explain_if(&self, is_shown: bool, text: &'static str) {
        if is_shown && !self.legend.borrow().contains(&text) {
            self.legend.borrow_mut().push(text);
        }
    }

    pub fn legend(&self) -> Vec<&'static str> {
        self.legend.borrow().clone()
    }
}
