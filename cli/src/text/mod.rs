//! Text for people: units, tables, messages and progress.

mod page;
pub mod units;

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

pub use page::{Column, Page, Row, Table, Tone};

/// `text` with control characters and changes of writing direction spelled out, as in `\u{1b}`.
/// Names come from files, and must not be able to control the terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(is_unsafe) {
        return text.into();
    }
    let escape =
        |c: char| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escape).collect::<String>().into()
}

/// Writes one line to standard error, after `rgmon: `.
pub fn tell(message: impl Display) {
    // There is nowhere left to report a failure to.
    let _ = writeln!(io::stderr(), "rgmon: {}", printable(&message.to_string()));
}

/// A spinner on standard error. It shows only on a terminal, and only once the work has taken a
/// while. Dropping it clears it.
pub struct Progress(ProgressBar);

impl Progress {
    const QUIET_TIME: Duration = Duration::from_millis(700);

    pub fn start(task: impl Into<String>) -> Self {
        let task = printable(&task.into()).into_owned();
        let line = move |state: &ProgressState, line: &mut dyn std::fmt::Write| {
            if state.elapsed() >= Self::QUIET_TIME {
                let _ = write!(line, "{task}… {:.0} s", state.elapsed().as_secs_f64());
            }
        };
        let style = ProgressStyle::with_template("{line}").expect("a valid template");
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr())
            .with_style(style.with_key("line", line));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        Self(bar)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
