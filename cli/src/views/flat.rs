//! The flat profile: one row a function.

use std::cmp::Reverse;

use clap::ValueEnum;

use super::cells::{self, Cells};
use crate::model::{Function, FunctionId, Profile};
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone, units};

/// A library function with this share of the time is shown with the functions that it works for.
const OWNED_SHARE: f64 = 0.01;
/// One of those with this much of its time is named alone.
const SOLE_OWNER_SHARE: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Sort {
    #[value(name = "self")]
    SelfTime,
    Total,
    Calls,
    SelfPerCall,
    TotalPerCall,
    Name,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Summary,
    Full,
}

impl Sort {
    /// All functions, in this order.
    pub fn order(self, profile: &Profile) -> Vec<usize> {
        let functions = &profile.functions;
        let mut order: Vec<usize> = (0..functions.len()).collect();
        // Floats that are not negative can be compared by their bits, which gives an integer key.
        let weight = |function: &Function| match self {
            Self::Total => Some(function.total_nanos),
            Self::Calls => function.calls,
            Self::SelfPerCall => per_call(function).map(|nanos| nanos[0].to_bits()),
            Self::TotalPerCall => per_call(function).map(|nanos| nanos[1].to_bits()),
            Self::SelfTime | Self::Name => None,
        };
        match self {
            Self::SelfTime => {}
            Self::Name => order.sort_by_key(|&id| &functions[id].name),
            _ => order.sort_by_key(|&id| Reverse(weight(&functions[id]))),
        }
        order
    }
}

/// Self time per call, and total time per call from outside. Inlined copies take time without
/// being counted, so such a function has neither.
pub fn per_call(function: &Function) -> Option<[f64; 2]> {
    let calls = function.calls.filter(|_| !function.inlined)?;
    let outside_calls = calls.saturating_sub(function.recursive_calls).max(1);
    let total_nanos = if function.has_uncounted_recursion { 0 } else { function.total_nanos };
    Some([function.self_nanos as f64 / calls as f64, total_nanos as f64 / outside_calls as f64])
}

/// Each function's self time in thousandths, rounded so that they add up to exactly 1000.
fn thousandths(profile: &Profile) -> Vec<u64> {
    let whole = u128::from(profile.sampled_nanos.max(1));
    let scaled = |id: usize| u128::from(profile.functions[id].self_nanos) * 1000;
    let mut shares: Vec<u64> =
        (0..profile.functions.len()).map(|id| (scaled(id) / whole) as u64).collect();
    let missing = 1000u64.saturating_sub(shares.iter().sum());
    let mut rounded_down: Vec<usize> = (0..shares.len()).filter(|&id| scaled(id) > 0).collect();
    rounded_down.sort_by_key(|&id| Reverse(scaled(id) % whole));
    for &id in rounded_down.iter().take(missing as usize) {
        shares[id] += 1;
    }
    shares
}

/// `for parse`, or `for parse 75%, walk 25%`.
fn works_for(cells: &Cells, function: &Function, owners: &[(FunctionId, u64)]) -> String {
    let share = |nanos: u64| nanos as f64 / function.self_nanos as f64;
    let name = |id: FunctionId| &cells.function(id).name;
    match *owners {
        [(main, nanos), ..] if share(nanos) >= SOLE_OWNER_SHARE => format!("for {}", name(main)),
        _ => {
            let parts = (owners.iter().take(2))
                .map(|&(id, nanos)| format!("{} {:.0}%", name(id), 100.0 * share(nanos)));
            format!("for {}", parts.collect::<Vec<_>>().join(", "))
        }
    }
}

pub fn table(cells: &Cells, sort: Sort, limit: usize, detail: Detail) -> Table {
    let profile = cells.profile;
    let mut table = Table::new([
        Right("self"),
        Right("seconds"),
        Left("in kernel"),
        Right("total"),
        Right("seconds"),
        Right("calls"),
        Right("self/call"),
        Right("total/call"),
        Left("function"),
    ]);
    let shares = thousandths(profile);
    let percent = |share: u64| cells.if_sampled(|| units::percent(share as f64 / 1000.0));
    let mut order = sort.order(profile);
    order.retain(|&id| cells.function(id).total_nanos > 0 || cells.function(id).calls.is_some());
    order.retain(|&id| !cells.only_leads_on(id));
    if !profile.has_times() {
        order.retain(|&id| cells.function(id).calls.is_some());
    }
    let owners = profile.owners();
    let (shown, rest) = order.split_at(limit.min(order.len()));
    for &id in shown {
        let function = cells.function(id);
        let [mut total_share, mut total_seconds] = cells.total(function.total_nanos);
        if function.total_nanos == function.self_nanos && function.self_nanos > 0 {
            total_share = cells.inclusive(percent(shares[id]));
        }
        let mut per_call = per_call(function).filter(|_| profile.calls_match_time);
        if detail == Detail::Summary {
            (total_seconds, per_call) = (String::new(), None);
        }
        let [self_per_call, total_per_call] = (per_call.unwrap_or_default())
            .map(|nanos| if nanos > 0.0 { units::duration(nanos) } else { String::new() });
        let row = table.row([
            percent(shares[id]),
            cells.seconds(function.self_nanos),
            cells.kernel(function.kernel, function.self_nanos),
            total_share,
            total_seconds,
            cells::calls(function.calls),
            self_per_call,
            cells.inclusive(total_per_call),
            function.name.clone(),
        ]);
        cells.describe(row, function);
        let is_large = profile.share(function.self_nanos) >= OWNED_SHARE;
        if let Some(owners) = owners.get(&id).filter(|_| is_large) {
            row.remark(works_for(cells, function, owners));
        }
    }
    if !rest.is_empty() {
        let functions = || rest.iter().map(|&id| cells.function(id));
        let count = units::counted(rest.len() as u64, "more function", "more functions");
        let hint = if detail == Detail::Full { "; --limit 0 shows all" } else { "" };
        let nanos = functions().map(|function| function.self_nanos).fold(0, u64::saturating_add);
        let calls = functions().filter_map(|function| function.calls).reduce(u64::saturating_add);
        let row = table.row([
            percent(rest.iter().map(|&id| shares[id]).sum()),
            cells.seconds(nanos),
            String::new(),
            String::new(),
            String::new(),
            cells::calls(calls),
            String::new(),
            String::new(),
            format!("… {count}{hint}"),
        ]);
        row.tone(Tone::Faint);
    }
    table
}
