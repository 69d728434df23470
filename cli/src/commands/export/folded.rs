//! Folded stacks, `main;work;leaf 1200`, and the flame graph that inferno draws from them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use super::labels::{function_names, one_line};
use crate::model::Profile;
use crate::views::heading;

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    lines(profile).iter().try_for_each(|line| writeln!(out, "{line}"))
}

pub fn write_flame_graph(profile: &Profile, out: &mut impl Write) -> Result<()> {
    let lines = lines(profile);
    ensure!(!lines.is_empty(), "the profile has no samples to draw; --format html shows its calls");
    let [subject, mut figures] = heading(profile);
    if profile.info.estimated {
        figures.push_str("; callers are estimated from the counts");
    }
    if profile.is_largely_in_step() {
        figures.push_str("; widths are estimates, as the work is in step with the tick");
    }
    let mut options = Options::default();
    options.title = one_line(&subject);
    options.subtitle = Some(figures);
    options.count_name = "µs".into();
    options.deterministic = true;
    options.text_truncate_direction = TextTruncateDirection::Right;
    Ok(flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)?)
}

/// One line for each distinct stack, weighted in microseconds.
fn lines(profile: &Profile) -> Vec<String> {
    let names: Vec<String> = function_names(profile).iter().map(|name| frame_name(name)).collect();
    let mut stacks = BTreeMap::<String, u128>::new();
    for stack in &profile.stacks {
        let frames: Vec<&str> = stack.frames.iter().rev().map(|at| &*names[at.function]).collect();
        *stacks.entry(frames.join(";")).or_default() += u128::from(stack.nanos);
    }
    let weighted = stacks.into_iter().map(|(stack, nanos)| (stack, (nanos + 500) / 1000));
    weighted.filter(|line| line.1 > 0).map(|(stack, micros)| format!("{stack} {micros}")).collect()
}

/// The format has no escapes, so whatever its readers would take for syntax is changed.
fn frame_name(name: &str) -> String {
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
