//! Chooses the source lines that the HTML export shows: those with time or calls, and a few around
//! them.

use std::collections::BTreeSet;

use crate::commands::export::heaviest_first;
use crate::model::{FunctionId, Profile, SourceLine};
use crate::sources::Sources;
use crate::text::printable;
use crate::text::units::shortened;

const LINES_BEFORE: u32 = 4;
const LINES_AFTER: u32 = 3;
/// A gap of up to this many lines is shown whole, as that reads better than two pieces.
const LONGEST_GAP_SHOWN: u32 = 16;
/// In characters. A longer line is cut.
const LONGEST_LINE: usize = 240;
/// Only this many of the heaviest functions get source text, or the page of a large program would
/// hold all its source. The others get line numbers only.
const MOST_FUNCTIONS_WITH_TEXT: usize = 2000;

/// One line of a function's listing.
pub struct Line {
    pub function: FunctionId,
    pub place: SourceLine,
    pub text: Option<String>,
}

/// The lines of each function whose source position is known. Without `sources`, they have no text.
pub fn lines(profile: &Profile, mut sources: Option<&mut Sources>) -> Vec<Line> {
    let mut used = vec![BTreeSet::new(); profile.functions.len()];
    let stacks = profile.stacks.iter().chain(&profile.profiler_stacks);
    let callers = profile.call_sites.iter().filter_map(|site| site.caller.as_ref());
    for frame in stacks.flat_map(|stack| &stack.frames).chain(callers) {
        used[frame.function].extend(frame.source);
    }
    let functions = heaviest_first(profile).into_iter();
    let starts = functions.filter_map(|id| Some((id, profile.functions[id].source?)));
    let mut lines = Vec::new();
    for (rank, (function, start)) in starts.enumerate() {
        used[function].insert(start);
        let places: Vec<SourceLine> = used[function].iter().copied().collect();
        for in_file in places.chunk_by(|first, second| first.file == second.file) {
            let file = in_file[0].file;
            let sources = sources.as_mut().filter(|_| rank < MOST_FUNCTIONS_WITH_TEXT);
            let text = sources.and_then(|all| all.lines(&profile.files[file])).unwrap_or_default();
            for line in numbers_shown(in_file, text.len()) {
                let text = text.get(line as usize - 1);
                let text = text.map(|text| printable(&shortened(text, LONGEST_LINE)).into());
                lines.push(Line { function, place: SourceLine { file, line }, text });
            }
        }
    }
    lines
}

/// The line numbers to show, in order: those of `places`, which must be sorted, and those near
/// them. `length` is the number of lines in the file, or 0 if its text is not at hand.
fn numbers_shown(places: &[SourceLine], length: usize) -> Vec<u32> {
    let mut shown = Vec::<u32>::new();
    for &SourceLine { line, .. } in places {
        let last = shown.last().copied().unwrap_or(0);
        let is_near = last > 0 && line.saturating_sub(last) <= LONGEST_GAP_SHOWN;
        let skipped = if is_near { last } else { line.saturating_sub(LINES_BEFORE + 1) };
        let around = skipped + 1..=line.saturating_add(LINES_AFTER);
        shown.extend(around.filter(|&number| number == line || number as usize <= length));
    }
    shown
}
