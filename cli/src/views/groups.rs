//! Time by thread and by module.

use std::cmp::Reverse;

use super::cells::{self, Cells};
use super::spread;
use crate::model::{Dimension, Group, Measure, Module, Profile, Range, ThreadId};
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone, units};

pub const FUNCTIONS_PER_GROUP: usize = 5;

/// The threads that are not idle, the busiest first.
fn active_threads(profile: &Profile) -> Vec<Group<'_>> {
    profile.busy_threads().into_iter().filter(|group| !group.is_idle).collect()
}

/// Each thread, with the functions that have the most self time in it.
pub fn thread_table(cells: &Cells, limit: usize) -> Table {
    let profile = cells.profile;
    let figures = ["self", "seconds", "waiting", "queued", "process", "tid"].map(Right);
    let mut table = Table::new([&figures[..], &[Left("thread and its top functions")]].concat());
    let groups = active_threads(profile);
    for group in groups.iter().take(limit) {
        let thread = &profile.threads[group.index];
        let name = match thread.tid {
            Some(_) => group.name.into(),
            None if profile.info.estimated => "(all threads)".into(),
            None => format!("{} (short threads)", group.name).trim_start().into(),
        };
        let mut row = vec![cells.share(group.nanos), cells.seconds(group.nanos)];
        row.extend([group.wait_nanos, group.queued_nanos].map(
            |nanos| match cells.profile.measure {
                Measure::Wall => cells.seconds(nanos),
                _ => String::new(),
            },
        ));
        let process =
            Some(&profile.processes[thread.process]).filter(|_| profile.processes.len() > 1);
        row.push(process.map(|it| it.label.clone()).unwrap_or_default());
        row.extend([thread.tid.map(|tid| tid.to_string()).unwrap_or_default(), name]);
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
    cells::more(&mut table, left_out, "more thread", "more threads");
    table
}

/// The threads whose functions are compared: none unless there are several. The sum of many short
/// threads is not one of them.
pub fn compared_threads(profile: &Profile) -> Vec<ThreadId> {
    let threads = active_threads(profile).into_iter().map(|group| group.index);
    let threads: Vec<_> = threads.filter(|&id| profile.threads[id].tid.is_some()).collect();
    if threads.len() > 1 { threads } else { Vec::new() }
}

/// The least, mean and greatest time of the busy functions over the threads.
pub fn thread_spread_table(cells: &Cells, limit: usize) -> Table {
    let (profile, members) = (cells.profile, compared_threads(cells.profile));
    let functions = spread::busy_functions(profile, Dimension::Thread, &members, None);
    let holder = |range: Range| thread_label(profile, range.holder);
    let title = format!("Over {} threads:", units::count(members.len() as u64));
    spread::table(cells, title, &functions, holder, limit)
}

/// The thread's id, and its process if there are several.
pub fn thread_label(profile: &Profile, thread: usize) -> String {
    let thread = &profile.threads[thread];
    let tid = thread.tid.unwrap_or_default();
    match &profile.processes[..] {
        [_] => tid.to_string(),
        processes => format!("{tid} of {}", processes[thread.process].label),
    }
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
