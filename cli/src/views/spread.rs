//! The least, mean and greatest time of the busy functions over some threads or processes.

use std::cmp::Reverse;

use super::cells::{self, Cells};
use crate::model::{Dimension, FunctionId, Profile, Range, Spread};
use crate::text::Column::{Left, Right};
use crate::text::{Table, units};

/// A function is busy if its weight is this share of the time of the busiest thread or process.
const BUSY_SHARE: f64 = 0.01;

const LEGEND: &str = "least, mean, greatest: seconds in one process or thread, first in the \
    function itself and then with all that it calls. in: which has the greatest.";

/// Much self time makes a function matter, and so does a total time that is uneven. A total that is
/// the same everywhere, as that of `main`, does not.
fn weight(spread: &Spread) -> u64 {
    spread.self_time.greatest.max(spread.total_time.excess())
}

/// The busy functions, with `first` in front and the others by weight. The inner workings of MPI
/// are left out: the total of the call that the program made has them.
pub fn busy_functions(
    profile: &Profile,
    dimension: Dimension,
    members: &[usize],
    first: Option<FunctionId>,
) -> Vec<Spread> {
    let mut spreads = profile.spread(dimension, members);
    let longest = spreads.iter().map(|it| it.total_time.greatest).max().unwrap_or(0);
    let is_outside_mpi = profile.functions_outside_mpi();
    let is_busy = |nanos: u64| nanos as f64 >= BUSY_SHARE * longest as f64;
    // These only lead to the functions that matter, as `_start`, `main` and `clone` do.
    let is_scaffolding = |it: &Spread| {
        let function = &profile.functions[it.function];
        !is_busy(it.self_time.greatest)
            && (profile.is_system_code(function) || function.name == "main")
            && !profile.is_mpi(function)
    };
    spreads.retain(|it| {
        is_outside_mpi[it.function] && is_busy(weight(it)) && !is_scaffolding(it)
            || Some(it.function) == first
    });
    spreads.sort_by_key(|it| (Some(it.function) != first, Reverse(weight(it))));
    spreads
}

/// `holder` names the thread or process that has a range's greatest time.
pub fn table(
    cells: &Cells,
    title: String,
    spreads: &[Spread],
    holder: impl Fn(Range) -> String,
    limit: usize,
) -> Table {
    let titles = ["least self", "mean", "greatest", "in", "least total", "mean", "greatest", "in"];
    let mut table = Table::new([&titles.map(Right)[..], &[Left("function")]].concat());
    table.set_title(title);
    let typical = spreads.iter().map(|it| it.total_time.mean).max().unwrap_or(0);
    let (shown, rest) = cells::cut(spreads, limit);
    cells.explain_if(!shown.is_empty(), LEGEND);
    for spread in shown {
        let figures = |range: Range| {
            let [least, mean, greatest] = [range.least, range.mean, range.greatest]
                .map(|nanos| units::seconds_near(typical, nanos));
            [least, mean, greatest, if range.greatest > 0 { holder(range) } else { String::new() }]
        };
        let mut row = [spread.self_time, spread.total_time].map(figures).concat();
        let function = cells.function(spread.function);
        row.push(function.name.clone());
        cells.describe(table.row(row), function);
    }
    let mean = units::seconds_near(typical, cells::sum(rest.iter().map(|it| it.self_time.mean)));
    cells::more(&mut table, [String::new(), mean], rest.len(), "function");
    table
}
