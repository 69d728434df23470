//! Flame graphs in SVG, which inferno draws from folded stacks.

use anyhow::Result;
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::labels::one_line;

/// Each line is a stack and its microseconds. With two numbers, the second gives the width, and its
/// gain over the first the colour.
pub fn draw(title: &str, subtitle: String, lines: &[String]) -> Result<Vec<u8>> {
    let mut options = Options::default();
    options.title = one_line(title);
    options.subtitle = Some(subtitle);
    options.count_name = "µs".into();
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    Ok(svg)
}

/// Folded stacks have no escapes, so whatever their readers would take for syntax is changed.
pub fn frame_name(name: &str) -> String {
    let mut name = name.replace(';', ":");
    if name == "#" || name.starts_with("# ") {
        name.insert(0, '_');
    }
    // A second number on a line would make it a comparison of two profiles.
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').len();
    if name[..stem].ends_with(' ') {
        name.replace_range(stem - 1..stem, "_");
    }
    name
}
