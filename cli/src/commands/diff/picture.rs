//! Draws a difference as a flame graph.
//!
//! Each stack is as wide as the greater of its two times, so that code which has gone still shows.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::compare::{FunctionChange, sampled_change};
use super::noise::{Change, Verdict};
use crate::model::{Profile, seconds};
use crate::views::flame_graph::{self, frame_name};
use crate::views::labels::one_line;

const LEGEND: &str = "Red grew and blue shrank in the function itself; white is within the noise. \
                      Each stack is as wide as the greater of its two times.";

pub fn draw(title: &str, profiles: [&Profile; 2], functions: &[FunctionChange]) -> Result<Vec<u8>> {
    let names: Vec<_> = functions.iter().map(|it| frame_name(&one_line(&it.name))).collect();
    let microseconds = |seconds: f64| (seconds * 1e6).round() as i64;
    let mut lines = Vec::new();
    for (stack, [before, after]) in seconds_by_stack(profiles, functions) {
        let change = sampled_change(profiles, &before, &after);
        let is_shown = stands_out(change, functions[stack[0]].self_seconds);
        let growth = if is_shown { microseconds(change.difference()) } else { 0 };
        if let width @ 1.. = microseconds(change.old.max(change.new)) {
            let frames: Vec<&str> = stack.iter().rev().map(|&function| &*names[function]).collect();
            lines.push(format!("{} {} {width}", frames.join(";"), width - growth));
        }
    }
    ensure!(!lines.is_empty(), "the profiles have no samples to draw");
    flame_graph::draw(title, LEGEND.into(), &lines)
}

/// A stack may be too small to pass the noise, and still be part of its function's change.
fn stands_out(stack: Change, function: Change) -> bool {
    let is_real = |change: Change| matches!(change.verdict(), Verdict::Slower | Verdict::Faster);
    let is_alike = stack.difference() * function.difference() > 0.0;
    !function.is_estimate && (is_real(stack) || (is_real(function) && is_alike))
}

/// For each stack, as indexes into `functions` from the innermost: its seconds in each old and new run.
fn seconds_by_stack(
    profiles: [&Profile; 2],
    functions: &[FunctionChange],
) -> BTreeMap<Vec<usize>, [Vec<f64>; 2]> {
    let mut stacks = BTreeMap::new();
    let zeros = || profiles.map(|profile| vec![0.0; profile.info.runs()]);
    for (side, profile) in profiles.into_iter().enumerate() {
        let mut index_of = vec![0; profile.functions.len()];
        for (index, function) in functions.iter().enumerate() {
            function.ids[side].iter().for_each(|&id| index_of[id] = index);
        }
        for stack in &profile.stacks {
            let frames = stack.frames.iter().map(|frame| index_of[frame.function]).collect();
            stacks.entry(frames).or_insert_with(zeros)[side][stack.run] += seconds(stack.nanos);
        }
    }
    stacks
}
