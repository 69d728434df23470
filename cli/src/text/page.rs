//! Aligned tables and wrapped paragraphs on a stream.

use std::borrow::Cow;
use std::env;
use std::io::{self, BufWriter, IsTerminal, Write};

use console::{Style, Term, measure_text_width};

use super::printable;

const GAP: &str = "  ";
const WIDEST_PARAGRAPH: usize = 100;

/// A stream that is written for people. All text that passes through is made printable.
pub struct Page {
    stream: BufWriter<Box<dyn Write>>,
    pub is_terminal: bool,
    has_colour: bool,
    width: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Good,
    Bad,
}

#[derive(Clone, Copy)]
pub enum Column {
    Left(&'static str),
    Right(&'static str),
}

/// Columns with nothing in them are left out.
pub struct Table {
    /// A paragraph that comes before it.
    title: Option<String>,
    columns: Vec<Column>,
    rows: Vec<Row>,
}

#[derive(Default)]
pub struct Row {
    /// With none, the row is an empty line.
    cells: Vec<String>,
    tone: Tone,
    remark: String,
}

impl Table {
    pub fn new(columns: impl Into<Vec<Column>>) -> Self {
        Self { title: None, columns: columns.into(), rows: Vec::new() }
    }

    pub fn set_title(&mut self, title: String) {
        self.title = Some(title);
    }

    pub fn row(&mut self, cells: impl Into<Vec<String>>) -> &mut Row {
        let mut cells = cells.into();
        for cell in &mut cells {
            if let Cow::Owned(escaped) = printable(cell) {
                *cell = escaped;
            }
        }
        self.rows.push(Row { cells, ..Row::default() });
        self.rows.last_mut().expect("a row was just added")
    }

    /// A row with text in the last column only.
    pub fn label(&mut self, text: String) -> &mut Row {
        self.short_row([], text)
    }

    /// A row with `figures` in the first columns, and `text` in the last.
    pub fn short_row(&mut self, figures: impl Into<Vec<String>>, text: String) -> &mut Row {
        let mut cells = figures.into();
        cells.resize(self.columns.len() - 1, String::new());
        cells.push(text);
        self.row(cells)
    }

    /// An empty line between groups of rows.
    pub fn separate(&mut self) {
        if !self.rows.is_empty() {
            self.rows.push(Row::default());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }
}

impl Row {
    pub fn tone(&mut self, tone: Tone) -> &mut Self {
        self.tone = tone;
        self
    }

    /// The cells before the last, which holds the row's name or text.
    pub fn figures(&mut self) -> &mut [String] {
        self.cells.split_last_mut().map_or(&mut [], |(_, figures)| figures)
    }

    /// Adds faint text after the last cell, and after any earlier remark.
    pub fn remark(&mut self, remark: String) -> &mut Self {
        if !self.remark.is_empty() && !remark.is_empty() {
            self.remark += GAP;
        }
        self.remark += &remark;
        self
    }
}

impl Column {
    fn title(self) -> &'static str {
        let (Self::Left(title) | Self::Right(title)) = self;
        title
    }
}

fn width_of(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { measure_text_width(text) }
}

impl Page {
    pub fn stdout() -> Self {
        Self::new(io::stdout(), &Term::stdout())
    }

    pub fn stderr() -> Self {
        Self::new(io::stderr(), &Term::stderr())
    }

    fn new(stream: impl Write + IsTerminal + 'static, terminal: &Term) -> Self {
        let is_terminal = stream.is_terminal();
        let refuses_colour = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_none_or(|name| name == "dumb");
        let columns = terminal.size_checked().map(|(_, columns)| columns.into());
        Self {
            stream: BufWriter::with_capacity(1 << 16, Box::new(stream)),
            is_terminal,
            has_colour: is_terminal && !refuses_colour,
            width: columns.filter(|_| is_terminal).unwrap_or(usize::MAX),
        }
    }

    pub fn line(&mut self, text: &str, tone: Tone) -> io::Result<()> {
        self.write(&printable(text), tone)?;
        self.blank()
    }

    pub fn blank(&mut self) -> io::Result<()> {
        self.stream.write_all(b"\n")
    }

    /// On a terminal the text is wrapped. Elsewhere it is one line, for grep's sake.
    pub fn paragraph(&mut self, text: &str, tone: Tone) -> io::Result<()> {
        let width = if self.is_terminal { self.width.min(WIDEST_PARAGRAPH) } else { usize::MAX };
        let mut line = String::new();
        for word in text.split_inclusive(' ') {
            if !line.is_empty() && width_of(&line) + width_of(word.trim_end()) > width {
                self.line(line.trim_end(), tone)?;
                line = GAP.into();
            }
            line.push_str(word);
        }
        self.line(&line, tone)
    }

    pub fn table(&mut self, table: &Table) -> io::Result<()> {
        table.title.iter().try_for_each(|title| self.paragraph(title, Tone::Strong))?;
        let mut widths = vec![0; table.columns.len()];
        for row in &table.rows {
            for (width, cell) in widths.iter_mut().zip(&row.cells) {
                *width = width_of(cell).max(*width);
            }
        }
        let titles: Vec<String> =
            table.columns.iter().map(|column| column.title().into()).collect();
        for (width, title) in widths.iter_mut().zip(&titles).filter(|(width, _)| **width > 0) {
            *width = title.len().max(*width);
        }
        let has_titles = titles.iter().any(|title| !title.is_empty());
        let heading = Row { cells: titles, tone: Tone::Faint, ..Row::default() };
        let mut line = String::new();
        for row in has_titles.then_some(&heading).into_iter().chain(&table.rows) {
            line.clear();
            let mut spaces_due = 0;
            for ((cell, column), &width) in row.cells.iter().zip(&table.columns).zip(&widths) {
                if width > 0 {
                    let padding = width - width_of(cell);
                    let before = if matches!(column, Column::Right(_)) { padding } else { 0 };
                    line.extend(std::iter::repeat_n(' ', spaces_due + before));
                    line.push_str(cell);
                    spaces_due = padding - before + GAP.len();
                }
            }
            self.write(line.trim_end(), row.tone)?;
            if !row.remark.is_empty() {
                self.write(GAP, Tone::Plain)?;
                self.write(&printable(&row.remark), Tone::Faint)?;
            }
            self.blank()?;
        }
        Ok(())
    }

    pub fn json(mut self, value: &impl serde::Serialize) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut self.stream, value)?;
        self.blank()?;
        self.finish()
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.stream.flush()
    }

    fn write(&mut self, text: &str, tone: Tone) -> io::Result<()> {
        let style = match tone {
            Tone::Strong if self.has_colour => Style::new().bold(),
            Tone::Faint if self.has_colour => Style::new().dim(),
            Tone::Good if self.has_colour => Style::new().green(),
            Tone::Bad if self.has_colour => Style::new().red(),
            _ => return self.stream.write_all(text.as_bytes()),
        };
        write!(self.stream, "{}", style.force_styling(true).apply_to(text))
    }
}
