//! The call graph: each function with its callers and callees.

use std::cmp::Reverse;

use super::cells::{self, Cells};
use super::flat::Sort;
use crate::model::{Edge, Function, FunctionId};
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone, units};

const ARROWS: &str = "← is a caller and → a callee, with the time and calls between the two.";
const RECURSION: &str = "Calls read outside+recursive. Time in a recursion is counted once.";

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
    let mut order = sort.order(profile);
    order.retain(|&id| !cells.only_leads_on(id));
    let (shown, rest) = cells::cut(&order, limit);
    for &id in shown {
        let function = cells.function(id);
        let [share, seconds] = cells.total(function.total_nanos);
        let own = cells.seconds(function.self_nanos);
        table.separate();
        let row = table.row([share, seconds, own, calls(function), function.name.clone()]);
        cells.describe(row, function).tone(Tone::Strong);
        cells.explain_if(function.recursive_calls > 0, RECURSION);
        let outgoing = profile.edges_from(id).iter().collect();
        let callers = std::mem::take(&mut incoming[id]);
        let filtered_out = profile.filtered_calls(id, &callers);
        add_edges(cells, &mut table, callers, "←", |edge| edge.caller);
        if filtered_out > 0 {
            let figures = [String::new(), String::new(), String::new(), units::count(filtered_out)];
            table.short_row(figures, format!("  ← {}", cells::FILTERED_OUT)).tone(Tone::Faint);
        }
        add_edges(cells, &mut table, outgoing, "→", |edge| edge.callee);
    }
    let functions = || rest.iter().map(|&id| cells.function(id));
    let own = cells.seconds(cells::sum(functions().map(|function| function.self_nanos)));
    let calls = cells::calls(cells::sum_of_calls(functions().map(|function| function.calls)));
    cells::more(&mut table, [String::new(), String::new(), own, calls], rest.len(), "function");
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
    edges.retain(|edge| edge.caller != edge.callee && !cells.only_leads_on(edge.caller));
    cells.explain_if(!edges.is_empty(), ARROWS);
    edges.sort_by_key(|edge| Reverse((edge.nanos, edge.calls)));
    for edge in edges {
        let [share, seconds] = cells.total(edge.nanos);
        let name = format!("  {arrow} {}", cells.function(other_end(edge)).name);
        let row = table.row([
            share,
            seconds,
            String::new(),
            cells.calls_from_caller(edge.callee, edge.calls),
            name,
        ]);
        cells::mark_shares(row, cells.profile.has_estimated_shares(cells.function(edge.callee)));
        if let Some(through) = edge.through {
            row.remark(format!("by a tail call from {}", cells.function(through).name));
        }
    }
}
