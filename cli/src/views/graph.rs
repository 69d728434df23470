//! The call graph: each function with its callers and callees.

use std::cmp::Reverse;

use super::cells::{self, Cells};
use super::flat::Sort;
use crate::model::{Edge, Function, FunctionId};
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone, units};

pub const LEGEND: &str = "← is a caller and → a callee, with the time and calls between the two. \
    Recursion is counted once; calls read outside+recursive.";

pub fn table(cells: &Cells, sort: Sort, limit: usize) -> Table {
    let profile = cells.profile;
    let mut table = Table::new([
        Right("total"),
        Right("seconds"),
        Right("self"),
        Right("calls"),
        Left("function"),
    ]);
    let mut incoming = profile.edges_by_callee();
    let order = sort.order(profile);
    for &id in order.iter().take(limit) {
        let function = cells.function(id);
        let [share, seconds] = cells.total(function.total_nanos);
        let own = cells.seconds(function.self_nanos);
        table.separate();
        let row = table.row([share, seconds, own, calls(function), function.name.clone()]);
        cells.describe(row, function).tone(Tone::Strong);
        let outgoing = profile.edges_from(id).iter().collect();
        add_edges(cells, &mut table, std::mem::take(&mut incoming[id]), "←", |edge| edge.caller);
        add_edges(cells, &mut table, outgoing, "→", |edge| edge.callee);
    }
    cells::more(&mut table, order.len().saturating_sub(limit), "more function", "more functions");
    table
}

fn calls(function: &Function) -> String {
    match (function.calls, function.recursive_calls) {
        (Some(all), recursive @ 1..) => {
            format!("{}+{}", units::count(all.saturating_sub(recursive)), units::count(recursive))
        }
        (calls, _) => cells::calls(calls),
    }
}

fn add_edges(
    cells: &Cells,
    table: &mut Table,
    mut edges: Vec<&Edge>,
    arrow: &str,
    other_end: fn(&Edge) -> FunctionId,
) {
    edges.retain(|edge| edge.caller != edge.callee);
    edges.sort_by_key(|edge| Reverse((edge.nanos, edge.calls)));
    for edge in edges {
        let [share, seconds] = cells.total(edge.nanos);
        let name = format!("  {arrow} {}", cells.function(other_end(edge)).name);
        let row = table.row([share, seconds, String::new(), cells::calls(edge.calls), name]);
        if let Some(through) = edge.through {
            row.remark(format!("by a tail call from {}", cells.function(through).name));
        }
    }
}
