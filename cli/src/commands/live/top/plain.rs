//! The table as text, for a pipe or a log.

use std::io::{self, Write};

use super::activity::Activity;
use super::table::{self, Query, View};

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
        lines.extend(rows.iter().take(self.limit).map(|row| row.cells(activity, &query.view)));
        let longest = lines.iter().map(|[.., name, _]| name.chars().count()).max();
        let width = longest.unwrap_or(0).min(WIDEST_NAME);
        for [own, total, calls, name, module] in lines {
            let line = format!("{own:>6}  {total:>6}  {calls:>13}  {name:width$}  {module}");
            writeln!(out, "{}", line.trim_end())?;
        }
        match rows.len().saturating_sub(self.limit) {
            0 => Ok(()),
            more => writeln!(out, "and {more} more"),
        }
    }
}
