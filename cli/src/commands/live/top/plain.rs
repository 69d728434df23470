//! The table as text, for a pipe or a log.

use std::io::{self, Write};

use super::activity::{Activity, Cost, Function};
use super::table::{self, Query, Row, View};
use crate::views::cells;

/// Longer names push their module to the right.
const WIDEST_NAME: usize = 48;

pub struct Layout {
    pub subject: String,
    /// Rows per table.
    pub limit: usize,
    /// Whether each function's callers follow the table.
    pub callers: bool,
}

impl Layout {
    pub fn print(&self, activity: &Activity, query: &Query) -> io::Result<()> {
        let mut out = io::BufWriter::new(io::stdout().lock());
        writeln!(out, "{}: {}", self.subject, table::overview(activity))?;
        self.write_table(&mut out, activity, query)?;
        if self.callers {
            for row in table::rows(activity, query).into_iter().take(self.limit) {
                let view = View::Callers(row.function.clone());
                self.write_table(&mut out, activity, &Query { view, ..query.clone() })?;
            }
        }
        writeln!(out)?;
        out.flush()
    }

    fn write_table(
        &self,
        out: &mut impl Write,
        activity: &Activity,
        query: &Query,
    ) -> io::Result<()> {
        if let Some(caption) = query.caption() {
            writeln!(out, "{caption}")?;
        }
        let rows = table::rows(activity, query);
        if rows.is_empty() {
            return writeln!(out, "{}", table::why_empty(activity));
        }
        let mut lines = vec![query.headings().map(|(heading, _)| heading.to_owned())];
        let (shown, rest) = cells::cut(&rows, self.limit);
        lines.extend(shown.iter().map(|row| row.cells(activity, &query.view)));
        lines.extend((!rest.is_empty()).then(|| sum_of(rest, activity, &query.view)));
        let longest = lines.iter().map(|[.., name, _]| name.chars().count()).max();
        let width = longest.unwrap_or(0).min(WIDEST_NAME);
        for [own, total, calls, name, module] in lines {
            let line = format!("{own:>6}  {total:>6}  {calls:>13}  {name:width$}  {module}");
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// The cells of one row that stands for all of `rows`.
fn sum_of(rows: &[Row], activity: &Activity, view: &View) -> [String; 5] {
    let cost = Cost {
        is_estimate: rows.iter().any(|row| row.cost.is_estimate),
        own_seconds: rows.iter().map(|row| row.cost.own_seconds).sum(),
        total_seconds: rows.iter().map(|row| row.cost.total_seconds).sum(),
        calls: cells::sum_of_calls(rows.iter().map(|row| row.cost.calls)),
    };
    let function = &Function { name: format!("and {} more", rows.len()), module: String::new() };
    let [own, total, calls, name, module] = Row { function, cost }.cells(activity, view);
    // The totals of functions that call each other do not add up.
    [own, if *view == View::Functions { String::new() } else { total }, calls, name, module]
}
