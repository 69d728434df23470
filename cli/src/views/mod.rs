//! Ways of showing a profile, as text or JSON, that the subcommands share.

mod caveats;
pub mod cells;
pub mod flame_graph;
pub mod flat;
pub mod graph;
pub mod groups;
mod heading;
pub mod json;
pub mod labels;
pub mod lines;
mod next_step;
pub mod openmp;
pub mod processes;
pub mod sampling;
pub mod speedup;
pub mod spread;
pub mod timeline;
pub mod tree;
pub mod waits;

use std::io;

use crate::model::{FunctionId, Measure, Profile, Slices};
use crate::text::{Page, Table, Tone, units};
pub use caveats::{Topic, caveats, notes, run_caveats};
use cells::Cells;
pub use flat::per_call;
use flat::{Detail, Sort};
pub use heading::heading;
pub use next_step::{NextStep, shell_word};
use speedup::Forecast;
use tree::Node;

const SUMMARY_ROWS: usize = 10;
/// How many notes come under a table, unless all are asked for.
pub const MOST_NOTES: usize = 2;
/// How many of the longest waits come before a flat profile.
pub const OVERVIEW_WAITS: usize = 6;

/// The requested views. Those that can fail are worked out before anything is printed.
pub struct Views<'a> {
    pub callers: Option<Vec<Node>>,
    pub callees: Option<Vec<Node>>,
    pub lines: Option<Vec<(FunctionId, lines::Lines)>>,
    pub forecast: Option<Forecast>,
    pub timeline: Option<Slices<'a>>,
    pub threads: bool,
    pub processes: bool,
}

pub fn print_heading_and_tables(
    page: &mut Page,
    profile: &Profile,
    tables: &[Table],
) -> io::Result<()> {
    let [subject, figures] = heading(profile);
    page.line(&subject, Tone::Strong)?;
    page.line(&figures, Tone::Plain)?;
    for table in tables.iter().filter(|table| !table.is_empty()) {
        page.blank()?;
        page.table(table)?;
    }
    Ok(())
}

/// Notes that only the command which took the profile can give.
#[derive(Default)]
pub struct OwnNotes {
    /// It comes before all others.
    pub loss: Option<String>,
    /// It is shown if there is room.
    pub advice: Option<String>,
}

/// Prints the legend, and the `most` notes that matter most.
pub fn print_notes(
    page: &mut Page,
    cells: &Cells,
    legend: &[&str],
    mut notes: Vec<(Topic, String)>,
    most: usize,
) -> io::Result<()> {
    let left_out = notes.iter().skip(most).filter(|(topic, _)| *topic != Topic::Advice).count();
    notes.truncate(most);
    if let Some((_, last)) = notes.last_mut().filter(|_| left_out > 0) {
        let more = units::counted(left_out as u64, "more note", "more notes");
        *last += &format!(" ({more}: {})", cells.next_step.report("--limit 0"));
    }
    if !legend.is_empty() || !notes.is_empty() {
        page.blank()?;
    }
    legend.iter().try_for_each(|text| page.paragraph(text, Tone::Faint))?;
    notes.iter().try_for_each(|(_, text)| page.paragraph(text, Tone::Plain))
}

/// Prints the heading, the busiest functions and the main notes on standard error.
pub fn print_summary(profile: &Profile, next_step: &NextStep, own: OwnNotes) {
    let is_busy = |id: &usize| {
        profile.functions[*id].self_nanos > 0 || profile.functions[*id].calls.is_some()
    };
    let rows = (0..profile.functions.len()).take(SUMMARY_ROWS).take_while(is_busy).count();
    let cells = Cells::new(profile, next_step.clone());
    let mut tables = Vec::new();
    tables.extend(
        (profile.measure == Measure::Wall).then(|| waits::overview(&cells, OVERVIEW_WAITS)),
    );
    tables.push(flat::table(&cells, Sort::SelfTime, rows, Detail::Summary));
    let mut notes = notes(profile, next_step);
    notes.splice(..0, own.loss.map(|text| (Topic::Run, text)));
    notes.extend(own.advice.map(|text| (Topic::Advice, text)));
    let mut page = Page::stderr();
    // There is nowhere left to report a failure to.
    let _ = print_heading_and_tables(&mut page, profile, &tables)
        .and_then(|()| print_notes(&mut page, &cells, &[], notes, MOST_NOTES))
        .and_then(|()| page.finish());
}
