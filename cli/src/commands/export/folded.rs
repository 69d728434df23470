//! Folded stacks, `main;work;leaf 1200`, and the flame graph of those.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, ensure};

use crate::model::Profile;
use crate::views::flame_graph::{draw, frame_name};
use crate::views::heading;
use crate::views::labels::function_names;

pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    lines(profile).iter().try_for_each(|line| writeln!(out, "{line}"))
}

pub fn flame_graph(profile: &Profile) -> Result<Vec<u8>> {
    let lines = lines(profile);
    ensure!(!lines.is_empty(), "the profile has no samples to draw; --format html shows its calls");
    let [subject, mut figures] = heading(profile);
    if profile.info.estimated {
        figures.push_str("; callers are estimated from the counts");
    }
    if profile.is_largely_in_step() {
        figures.push_str("; widths are estimates, as the work is in step with the tick");
    }
    draw(&subject, figures, &lines)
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
