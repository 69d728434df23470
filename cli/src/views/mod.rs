//! Ways of showing a profile, as text or JSON, that the subcommands share.

mod caveats;
pub mod cells;
pub mod flat;
pub mod graph;
pub mod groups;
mod heading;
pub mod json;
pub mod lines;
pub mod openmp;
pub mod processes;
pub mod sampling;
pub mod speedup;
pub mod spread;
pub mod tree;
pub mod waits;

use std::io;

use crate::model::{FunctionId, Measure, Profile};
use crate::text::{Page, Table, Tone};
pub use caveats::{caveats, run_caveats};
use cells::Cells;
pub use flat::per_call;
use flat::{Detail, Sort};
pub use heading::heading;
use speedup::Forecast;
use tree::Node;

const SUMMARY_ROWS: usize = 10;
/// How many of the longest waits come before a flat profile.
pub const OVERVIEW_WAITS: usize = 6;

/// The requested views. Those that can fail are worked out before anything is printed.
pub struct Views {
    pub callers: Option<Vec<Node>>,
    pub callees: Option<Vec<Node>>,
    pub lines: Option<Vec<(FunctionId, lines::Lines)>>,
    pub forecast: Option<Forecast>,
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

pub fn print_notes(page: &mut Page, profile: &Profile, legend: &[&str]) -> io::Result<()> {
    let caveats = caveats(profile);
    if !legend.is_empty() || !caveats.is_empty() {
        page.blank()?;
    }
    legend.iter().try_for_each(|text| page.paragraph(text, Tone::Faint))?;
    caveats.iter().try_for_each(|text| page.paragraph(text, Tone::Plain))
}

/// Prints the heading, the busiest functions and any caveats on standard error.
pub fn print_summary(profile: &Profile) {
    let is_busy = |id: &usize| {
        profile.functions[*id].self_nanos > 0 || profile.functions[*id].calls.is_some()
    };
    let rows = (0..profile.functions.len()).take(SUMMARY_ROWS).take_while(is_busy).count();
    let cells = Cells::new(profile);
    let mut tables = Vec::new();
    tables.extend(
        (profile.measure == Measure::Wall).then(|| waits::overview(&cells, OVERVIEW_WAITS)),
    );
    tables.push(flat::table(&cells, Sort::SelfTime, rows, Detail::Summary));
    let mut page = Page::stderr();
    // There is nowhere left to report a failure to.
    let _ = print_heading_and_tables(&mut page, profile, &tables)
        .and_then(|()| print_notes(&mut page, profile, &[]))
        .and_then(|()| page.finish());
}
