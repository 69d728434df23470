//! Time by thread, by process and by module.

use std::cmp::Reverse;

use super::cells::{self, Cells};
use crate::model::{Dimension, Group, Measure, Module, Profile};
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone};

pub const FUNCTIONS_PER_GROUP: usize = 5;

/// The threads or processes that are not idle.
fn active_groups(profile: &Profile, dimension: Dimension) -> Vec<Group<'_>> {
    profile.groups(dimension).into_iter().filter(|group| !group.is_idle).collect()
}

/// Each thread or process, with the functions that have the most self time in it.
pub fn table(cells: &Cells, dimension: Dimension, limit: usize) -> Table {
    let (id_title, title) = match dimension {
        Dimension::Thread => ("tid", "thread and its top functions"),
        Dimension::Process => ("pid", "process and its top functions"),
    };
    let figures = ["self", "seconds", "waiting", "queued", id_title].map(Right);
    let mut table = Table::new([&figures[..], &[Left(title)]].concat());
    let [one, many] = dimension.nouns();
    let groups = active_groups(cells.profile, dimension);
    for group in groups.iter().take(limit) {
        let name = match (group.id, dimension) {
            (Some(_), _) => group.name.into(),
            (None, Dimension::Thread) if !cells.profile.info.estimated => {
                format!("{} (short threads)", group.name).trim_start().into()
            }
            (None, _) => format!("(all {many})"),
        };
        let mut row = vec![cells.share(group.nanos), cells.seconds(group.nanos)];
        row.extend([group.wait_nanos, group.queued_nanos].map(
            |nanos| match cells.profile.measure {
                Measure::Wall => cells.seconds(nanos),
                _ => String::new(),
            },
        ));
        row.extend([group.id.map(|id| id.to_string()).unwrap_or_default(), name]);
        table.separate();
        table.row(row).tone(Tone::Strong);
        for &(id, nanos) in group.functions.iter().take(FUNCTIONS_PER_GROUP) {
            let mut row = vec![cells.share(nanos), cells.seconds(nanos)];
            row.resize(figures.len(), String::new());
            row.push(format!("  {}", cells.function(id).name));
            cells.describe(table.row(row), cells.function(id));
        }
    }
    let left_out = groups.len().saturating_sub(limit);
    cells::more(&mut table, left_out, &format!("more {one}"), &format!("more {many}"));
    table
}

/// The least, mean and greatest self time of the busiest functions over the threads or processes.
/// It is empty unless there are several.
pub fn spread_table(cells: &Cells, dimension: Dimension, limit: usize) -> Table {
    let columns = [Right("least"), Right("mean"), Right("greatest"), Right("in"), Left("function")];
    let (mut table, groups) = (Table::new(columns), active_groups(cells.profile, dimension));
    let busiest = cells.profile.functions.iter().take_while(|function| function.self_nanos > 0);
    for (id, function) in busiest.enumerate().take(limit).filter(|_| groups.len() > 1) {
        let time_in =
            |group: &Group| group.functions.iter().find(|it| it.0 == id).map_or(0, |it| it.1);
        let mut times: Vec<_> = groups.iter().map(|group| (time_in(group), group.id)).collect();
        times.sort_unstable();
        let ((least, _), (greatest, slowest)) = (times[0], times[times.len() - 1]);
        let mean =
            times.iter().map(|time| time.0).fold(0, u64::saturating_add) / times.len() as u64;
        let mut row = [least, mean, greatest].map(|nanos| cells.seconds(nanos)).to_vec();
        row.extend([slowest.map(|id| id.to_string()).unwrap_or_default(), function.name.clone()]);
        cells.describe(table.row(row), function);
    }
    table
}

/// The modules with time or calls, the busiest first.
pub fn modules(profile: &Profile) -> Vec<&Module> {
    let is_used = |module: &&Module| module.total_nanos > 0 || module.calls.is_some();
    let mut modules: Vec<&Module> = profile.modules.iter().filter(is_used).collect();
    modules.sort_by_key(|module| Reverse((module.self_nanos, module.total_nanos, module.calls)));
    modules
}

pub fn module_table(cells: &Cells, limit: usize) -> Table {
    let mut table = Table::new([
        Right("self"),
        Right("seconds"),
        Right("total"),
        Right("seconds"),
        Right("calls"),
        Left("module"),
    ]);
    let modules = modules(cells.profile);
    for module in modules.iter().take(limit) {
        let [total_share, total_seconds] = cells.total(module.total_nanos);
        let row = table.row([
            cells.share(module.self_nanos),
            cells.seconds(module.self_nanos),
            total_share,
            total_seconds,
            cells::calls(module.calls),
            module.name.clone(),
        ]);
        if module.path.has_root() {
            row.remark(module.path.display().to_string());
        } else if module.path.as_os_str().is_empty() {
            row.remark("the profiler, generated code and frames left out".into());
        }
    }
    cells::more(&mut table, modules.len().saturating_sub(limit), "more module", "more modules");
    table
}
