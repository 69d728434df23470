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
    let sums = |groups: &[Group]| {
        let sum = |figure: fn(&Group) -> u64| cells::sum(groups.iter().map(figure));
        let if_wall = |nanos: u64| match profile.measure {
            Measure::Wall => cells.seconds(nanos),
            _ => String::new(),
        };
        let nanos = sum(|it| it.nanos);
        let [waiting, queued] = [sum(|it| it.wait_nanos), sum(|it| it.queued_nanos)].map(if_wall);
        vec![cells.share(nanos), cells.seconds(nanos), waiting, queued]
    };
    let (shown, rest) = cells::cut(&groups, limit);
    for group in shown {
        let thread = &profile.threads[group.index];
        let name = match thread.tid {
            Some(_) => group.name.into(),
            None if profile.info.estimated => "(all threads)".into(),
            None => format!("{} (short threads)", group.name).trim_start().into(),
        };
        let mut row = sums(std::slice::from_ref(group));
        let process =
            Some(&profile.processes[thread.process]).filter(|_| profile.processes.len() > 1);
        row.push(process.map(|it| it.label.clone()).unwrap_or_default());
        row.extend([thread.tid.map(|tid| tid.to_string()).unwrap_or_default(), name]);
        table.separate();
        table.row(row).tone(Tone::Strong);
        let (top, others) = cells::cut(&group.functions, FUNCTIONS_PER_GROUP);
        let time = |nanos: u64| [cells.share(nanos), cells.seconds(nanos)];
        for &(id, nanos) in top {
            let function = cells.function(id);
            cells.describe(table.short_row(time(nanos), format!("  {}", function.name)), function);
        }
        if !others.is_empty() {
            let text = format!("  {}", cells::more_text(others.len(), "function"));
            table.short_row(time(cells::sum(others.iter().map(|it| it.1))), text).tone(Tone::Faint);
        }
    }
    cells::more(&mut table, sums(rest), rest.len(), "thread");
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
    let (shown, rest) = cells::cut(&modules, limit);
    for module in shown {
        let [total_share, total_seconds] = cells.total(module.total_nanos);
        let row = table.row([
            cells.share(module.self_nanos),
            cells.seconds(module.self_nanos),
            total_share,
            total_seconds,
            cells::calls(module.calls),
            module.name.clone(),
        ]);
        cells::mark_shares(
            row,
            cells.profile.is_estimate(module.in_step_nanos, module.total_nanos),
        );
        if module.path.has_root() {
            row.remark(module.path.display().to_string());
        } else if module.path.as_os_str().is_empty() {
            row.remark("the profiler, generated code and frames left out".into());
        }
    }
    let own = cells::sum(rest.iter().map(|module| module.self_nanos));
    let calls = cells::calls(cells::sum_of_calls(rest.iter().map(|module| module.calls)));
    let sums = [cells.share(own), cells.seconds(own), String::new(), String::new(), calls];
    cells::more(&mut table, sums, rest.len(), "module");
    table
}
