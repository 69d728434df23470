//! A call graph in Graphviz's language.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::mem;

use super::heaviest_first;
use crate::model::{Edge, Function, FunctionId, Profile};
use crate::text::units::{count, counted, duration, percent, shortened};
use crate::views::cells::sum;
use crate::views::heading;
use crate::views::labels::{function_names, one_line};

/// Graphviz takes minutes over a dense graph, and nobody can read it.
const EDGES_PER_FUNCTION: usize = 3;
const LONGEST_NAME: usize = 80;

const STYLE: &str = r##"  graph [fontname="Helvetica", labelloc=t, nodesep=0.25, ranksep=0.3];
  node [fontname="Helvetica", shape=box, style="filled,rounded", color="#b9b2a8"];
  edge [fontname="Helvetica", fontsize=10, color="#8a847b", fontcolor="#57524b"];"##;

/// Draws the `limit` functions with the most total time, and the heaviest calls among them.
pub fn write(profile: &Profile, limit: usize, out: &mut impl Write) -> io::Result<()> {
    let mut functions = heaviest_first(profile);
    functions.truncate(limit);
    let edges = heaviest_edges(profile, &functions);

    let title = quoted(&title(profile, &functions, edges.len()));
    writeln!(out, "digraph rgmon {{\n{STYLE}\n  label={title};")?;
    let names = function_names(profile);
    for id in functions {
        write_function(profile, id, &names[id], out)?;
    }
    for edge in edges {
        write_edge(profile, edge, out)?;
    }
    writeln!(out, "}}")
}

/// Each function keeps its heaviest caller among those drawn, however light that edge is.
fn heaviest_edges<'a>(profile: &'a Profile, functions: &[FunctionId]) -> Vec<&'a Edge> {
    let mut is_drawn = vec![false; profile.functions.len()];
    functions.iter().for_each(|&id| is_drawn[id] = true);
    let outgoing = functions.iter().flat_map(|&id| profile.edges_from(id));
    let mut edges: Vec<&Edge> = outgoing.filter(|edge| is_drawn[edge.callee]).collect();
    edges.sort_by_key(|edge| Reverse((edge.nanos, edge.calls)));

    let mut is_reached = vec![false; profile.functions.len()];
    let (mut kept, others): (Vec<&Edge>, Vec<&Edge>) = edges.iter().partition(|edge| {
        edge.caller != edge.callee && !mem::replace(&mut is_reached[edge.callee], true)
    });
    kept.extend(others);
    kept.truncate(functions.len() * EDGES_PER_FUNCTION);
    kept
}

fn title(profile: &Profile, drawn: &[FunctionId], edges: usize) -> Vec<String> {
    let mut lines = heading(profile).to_vec();
    let functions = drawn.len();
    if functions < profile.functions.len() {
        let drawn = || drawn.iter().map(|&id| &profile.functions[id]);
        let nanos = profile.sampled_nanos.saturating_sub(sum(drawn().map(|it| it.self_nanos)));
        let mut line =
            format!("the functions left out have {} of self time", duration(nanos as f64));
        if let Some(calls) = profile.calls() {
            let calls = calls.saturating_sub(sum(drawn().filter_map(|it| it.calls)));
            line += &format!(" and {}", counted(calls, "call", "calls"));
        }
        lines.push(line);
    }
    if functions < profile.functions.len() || edges < profile.edges.len() {
        let [functions, edges] =
            [(functions, profile.functions.len()), (edges, profile.edges.len())]
                .map(|(drawn, all)| format!("{} of {}", count(drawn as u64), count(all as u64)));
        lines.push(format!("showing {functions} functions and {edges} edges"));
    }
    if profile.info.estimated {
        lines.push("times marked ~ are estimated from the counts".into());
    }
    if profile.in_step_nanos > 0 {
        lines.push("times marked ~ are estimates, as the work is in step with the tick".into());
    }
    lines
}

fn write_function(
    profile: &Profile,
    id: FunctionId,
    name: &str,
    out: &mut impl Write,
) -> io::Result<()> {
    let function = &profile.functions[id];
    let share = |nanos| format!("{} ({})", duration(nanos as f64), percent(profile.share(nanos)));
    let is_in_step = profile.has_estimated_shares(function);
    let mut label = vec![shortened(name, LONGEST_NAME)];
    if function.self_nanos > 0 {
        label.push(format!("self {}{}", mark(is_in_step), share(function.self_nanos)));
    }
    if function.total_nanos > function.self_nanos {
        label.push(format!(
            "total {}{}",
            total_mark(profile, function),
            share(function.total_nanos)
        ));
    }
    label.extend(function.calls.map(|calls| counted(calls, "call", "calls")));
    // The square root keeps a function with a few percent from looking idle.
    let heat = profile.share(function.self_nanos).sqrt();
    let (size, saturation) = (11.0 + 14.0 * heat, 0.03 + 0.85 * heat);
    let style = format!("fontsize={size:.0}, fillcolor=\"0.07 {saturation:.2} 1\"");
    writeln!(out, "  f{id} [label={}, {style}];", quoted(&label))
}

fn write_edge(profile: &Profile, edge: &Edge, out: &mut impl Write) -> io::Result<()> {
    let mark = total_mark(profile, &profile.functions[edge.callee]);
    let time = format!("{mark}{}", duration(edge.nanos as f64));
    let calls = edge.calls.map(|calls| format!("×{}", count(calls)));
    let label: Vec<String> = (edge.nanos > 0).then_some(time).into_iter().chain(calls).collect();
    let width = 0.7 + 3.3 * profile.share(edge.nanos).sqrt();
    let line = if edge.calls.is_some() { "solid" } else { "dashed" };
    let Edge { caller, callee, .. } = edge;
    let label = quoted(&label);
    writeln!(out, "  f{caller} -> f{callee} [label={label}, penwidth={width:.1}, style={line}];")
}

fn mark(is_estimate: bool) -> &'static str {
    if is_estimate { "~" } else { "" }
}

fn total_mark(profile: &Profile, function: &Function) -> &'static str {
    mark(profile.info.estimated || profile.has_estimated_shares(function))
}

/// A label. Graphviz expands both backslash escapes and HTML entities in one.
fn quoted(lines: &[String]) -> String {
    let escape = |line: &String| {
        one_line(line).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")
    };
    format!("\"{}\"", lines.iter().map(escape).collect::<Vec<_>>().join(r"\n"))
}
