//! Time by thread and by module.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::cells::{self, Cells};
use crate::model::{FunctionId, Measure, Module, Profile, Thread};
use crate::text::Column::{Left, Right};
use crate::text::{Table, Tone};

const FUNCTIONS_PER_THREAD: usize = 5;

/// A thread, and the functions with the most self time on it.
pub struct BusyThread<'a> {
    pub thread: &'a Thread,
    pub top: Vec<(FunctionId, u64)>,
}

/// The busiest first.
pub fn threads(profile: &Profile) -> Vec<BusyThread<'_>> {
    let mut times = vec![HashMap::<FunctionId, u64>::default(); profile.threads.len()];
    for stack in &profile.stacks {
        let nanos = times[stack.thread].entry(stack.frames[0].function).or_default();
        *nanos = nanos.saturating_add(stack.nanos);
    }
    let mut threads: Vec<BusyThread> = (profile.threads.iter().zip(times))
        .filter(|(thread, _)| thread.nanos > 0 || thread.wait_nanos > 0 || thread.queued_nanos > 0)
        .map(|(thread, times)| {
            let mut top: Vec<_> = times.into_iter().collect();
            top.sort_unstable_by_key(|&(function, nanos)| (Reverse(nanos), function));
            top.truncate(FUNCTIONS_PER_THREAD);
            BusyThread { thread, top }
        })
        .collect();
    threads.sort_by_key(|busy| (Reverse(busy.thread.nanos), busy.thread.tid));
    threads
}

pub fn thread_table(cells: &Cells, limit: usize) -> Table {
    let mut table = Table::new([
        Right("self"),
        Right("seconds"),
        Right("waiting"),
        Right("queued"),
        Right("tid"),
        Left("thread and its top functions"),
    ]);
    let mut threads = threads(cells.profile);
    threads.retain(|busy| !busy.thread.is_idle);
    let if_wall = |nanos| match cells.profile.measure {
        Measure::Wall => cells.seconds(nanos),
        _ => String::new(),
    };
    for BusyThread { thread, top } in threads.iter().take(limit) {
        let tid = thread.tid.map(|tid| tid.to_string()).unwrap_or_default();
        let name = match thread.tid {
            Some(_) => thread.name.clone(),
            None if cells.profile.info.estimated => "(all threads)".into(),
            None => format!("{} (short threads)", thread.name).trim_start().into(),
        };
        table.separate();
        let row = table.row([
            cells.share(thread.nanos),
            cells.seconds(thread.nanos),
            if_wall(thread.wait_nanos),
            if_wall(thread.queued_nanos),
            tid,
            name,
        ]);
        row.tone(Tone::Strong);
        for &(id, nanos) in top {
            let name = format!("  {}", cells.function(id).name);
            let blank = String::new;
            let row = table.row([
                cells.share(nanos),
                cells.seconds(nanos),
                blank(),
                blank(),
                blank(),
                name,
            ]);
            cells.describe(row, cells.function(id));
        }
    }
    cells::more(&mut table, threads.len().saturating_sub(limit), "more thread", "more threads");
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
