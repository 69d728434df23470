//! Chooses the source lines that go into the page: those with time, and a few around them.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::export::labels::shortened;
use crate::model::{FileId, FunctionId, Profile, SourceLine};
use crate::sources::Sources;
use crate::text::printable;

const LINES_BEFORE: u32 = 4;
const LINES_AFTER: u32 = 3;
/// Lines this far apart are shown with all that lies between them.
const WIDEST_BRIDGE: u32 = 16;
const LONGEST_LINE: usize = 240;

/// Function, file, line number, self time, total time and text.
#[derive(Serialize)]
pub struct LineRow(pub FunctionId, pub FileId, u32, u64, u64, Option<String>);

#[derive(Clone, Copy, Default)]
struct Cost {
    self_nanos: u64,
    total_nanos: u64,
    last_stack: Option<usize>,
}

pub fn rows(profile: &Profile, mut sources: Option<&mut Sources>) -> Vec<LineRow> {
    let mut rows = Vec::new();
    for ((function, file), costs) in costs(profile) {
        let text = sources.as_mut().and_then(|sources| sources.lines(&profile.files[file]));
        for number in numbers_shown(&costs, text.map_or(0, <[String]>::len)) {
            let cost = costs.get(&number).copied().unwrap_or_default();
            let line = text.and_then(|lines| lines.get(number as usize - 1));
            let line = line.map(|line| printable(&shortened(line, LONGEST_LINE)).into());
            rows.push(LineRow(function, file, number, cost.self_nanos, cost.total_nanos, line));
        }
    }
    rows
}

fn costs(profile: &Profile) -> BTreeMap<(FunctionId, FileId), BTreeMap<u32, Cost>> {
    let mut costs = BTreeMap::<_, BTreeMap<u32, Cost>>::new();
    for (index, stack) in profile.stacks.iter().enumerate() {
        for (depth, frame) in stack.frames.iter().enumerate() {
            let Some(SourceLine { file, line }) = frame.source else { continue };
            let cost = costs.entry((frame.function, file)).or_default().entry(line).or_default();
            if depth == 0 {
                cost.self_nanos = cost.self_nanos.saturating_add(stack.nanos);
            }
            if cost.last_stack.replace(index) != Some(index) {
                cost.total_nanos = cost.total_nanos.saturating_add(stack.nanos);
            }
        }
    }
    for (&(function, file), lines) in &mut costs {
        let start = profile.functions[function].source.filter(|start| start.file == file);
        if let Some(start) = start {
            lines.entry(start.line).or_default();
        }
    }
    costs
}

/// The lines with a cost, and those near them in a file of `length` lines.
fn numbers_shown(costs: &BTreeMap<u32, Cost>, length: usize) -> Vec<u32> {
    let mut shown = Vec::<u32>::new();
    for &line in costs.keys() {
        let last = shown.last().copied().unwrap_or(0);
        let is_near = last > 0 && line.saturating_sub(last) <= WIDEST_BRIDGE;
        let skipped = if is_near { last } else { line.saturating_sub(LINES_BEFORE + 1) };
        let around = skipped + 1..=line.saturating_add(LINES_AFTER);
        shown.extend(around.filter(|&number| number == line || number as usize <= length));
    }
    shown
}
