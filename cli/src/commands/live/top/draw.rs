//! Draws the interactive table.

use ratatui::Frame;
use ratatui::layout::{Constraint, HorizontalAlignment, Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Cell, Paragraph, Row, Table, TableState, Wrap};

use super::state::State;
use super::table;

const KEYS: &str = "q quit  s t c n sort  / filter  Enter callers  → callees  Esc back  ? help";

pub const HELP: &str = "\
Keys:
  ↑ ↓ PgUp PgDn Home End  Move; also k, j, g and G
  s t c n                 Sort by self time, total time, calls or name
  /                       Filter by function or module, with a regular expression
  Enter or ←              Show the callers of this row
  →                       Show its callees
  Esc                     Go back, or drop the filter
  Space                   Hold the figures, or let them run
  a                       Average over all intervals, or show the last one
  z                       Start that average again
  q                       Quit

Columns:
  self     Share of the CPU time, and with --wall of the waiting, in the function itself
  total    The same with all that it calls; for a caller or callee, through that call
  calls/s  Exact calls per second; - if none was counted, as without -pg";

pub struct Painter {
    subject: String,
    first_shown: usize,
}

impl Painter {
    pub fn new(subject: String) -> Self {
        Self { subject, first_shown: 0 }
    }

    pub fn draw(&mut self, frame: &mut Frame, state: &mut State) {
        let heights = [Constraint::Length(3), Constraint::Fill(1), Constraint::Length(1)];
        let [head, body, foot] = Layout::vertical(heights).areas(frame.area());
        state.page = body.height.saturating_sub(1).into();
        frame.render_widget(self.head(state), head);
        if state.helping {
            frame.render_widget(Paragraph::new(HELP), body);
        } else {
            self.draw_table(frame, body, state);
        }
        let prompt = match (&state.typed, &state.trouble) {
            (Some(typed), _) => Line::from(format!("/{typed}")),
            (None, Some(trouble)) => Line::from(trouble.as_str()).bold(),
            (None, None) => Line::from(KEYS).dim(),
        };
        if state.typed.is_some() {
            frame.set_cursor_position((foot.width.min(prompt.width() as u16), foot.y));
        }
        frame.render_widget(prompt, foot);
    }

    fn head(&self, state: &State) -> Paragraph<'_> {
        let mut title = Line::from(self.subject.as_str().bold());
        for (applies, mode) in [(state.accumulating, " average "), (state.is_held(), " held ")] {
            if applies {
                title.extend([" ".into(), mode.reversed()]);
            }
        }
        let overview = state.activity().map(table::overview).unwrap_or_default();
        let caption = state.query.caption().map(Stylize::bold);
        let caption = caption.or(state.hint.clone().map(Stylize::dim)).unwrap_or_default();
        Paragraph::new(vec![title, overview.into(), caption.into()])
    }

    fn draw_table(&mut self, frame: &mut Frame, area: Rect, state: &State) {
        let rows = state.rows();
        let Some(activity) = state.activity().filter(|_| !rows.is_empty()) else {
            let reason = state.activity().map_or("Measuring…", table::why_empty);
            return frame.render_widget(Paragraph::new(reason).wrap(Wrap::default()), area);
        };
        let (cursor, page) = (state.cursor(&rows), state.page.max(1));
        let last_page = rows.len().saturating_sub(page);
        self.first_shown =
            self.first_shown.min(last_page).clamp((cursor + 1).saturating_sub(page), cursor);

        let shown = rows.iter().skip(self.first_shown).take(page);
        let shown =
            shown.map(|row| aligned(row.cells(activity, &state.query.view).map(Line::from)));
        let headings = state.query.headings().map(|(heading, sort)| match sort {
            Some(sort) if sort == state.query.sort => Line::from(format!("▾{heading}")).bold(),
            _ => Line::from(heading),
        });
        let [share, rate] = [6, 13].map(Constraint::Length);
        let module = Constraint::Length((area.width / 5).min(24));
        let table = Table::new(shown, [share, share, rate, Constraint::Fill(1), module])
            .column_spacing(2)
            .header(aligned(headings).underlined())
            .row_highlight_style(Style::new().reversed());
        let mut selection = TableState::new().with_selected(cursor - self.first_shown);
        frame.render_stateful_widget(table, area, &mut selection);
    }
}

fn aligned(cells: [Line<'_>; 5]) -> Row<'_> {
    use HorizontalAlignment::{Left, Right};
    let cells = cells.into_iter().zip([Right, Right, Right, Left, Left]);
    Row::new(cells.map(|(cell, side)| Cell::from(cell.alignment(side))))
}
