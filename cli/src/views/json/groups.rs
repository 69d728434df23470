//! The lists of threads and processes, and the spread of functions over them.

use foldhash::HashMap;
use serde_json::{Value, json};

use super::if_watched;
use crate::model::{Dimension, FunctionId, Group, Profile, Range, Spread, seconds};
use crate::views::groups::{self, FUNCTIONS_PER_GROUP};
use crate::views::processes::{self, Comparison};
use crate::views::spread;

fn top_functions<'a>(group: &'a Group) -> &'a [(FunctionId, u64)] {
    &group.functions[..group.functions.len().min(FUNCTIONS_PER_GROUP)]
}

pub fn threads(profile: &Profile) -> Vec<Value> {
    let function = |&(id, nanos): &(FunctionId, u64)| json!({"name": profile.functions[id].name, "self_seconds": seconds(nanos)});
    let thread = |group: Group| {
        let thread = &profile.threads[group.index];
        let process = &profile.processes[thread.process];
        json!({
            "tid": thread.tid,
            "pid": process.pid,
            "process": process.pid.map(|_| &process.id),
            "name": group.name,
            "seconds": seconds(group.nanos),
            "in_step": thread.is_in_step,
            "wait_seconds": if_watched(profile, group.wait_nanos),
            "queued_seconds": if_watched(profile, group.queued_nanos),
            "top_functions": top_functions(&group).iter().map(function).collect::<Value>(),
        })
    };
    profile.busy_threads().into_iter().map(thread).collect()
}

pub fn process_list(profile: &Profile) -> Vec<Value> {
    let groups = profile.groups(Dimension::Process);
    // The calls of each process's top functions.
    let (mut calls, mut is_top) = (HashMap::default(), vec![false; profile.functions.len()]);
    for group in &groups {
        for &(function, _) in top_functions(group) {
            calls.insert((group.index, function), 0u64);
            is_top[function] = true;
        }
    }
    for site in profile.call_sites.iter().filter(|site| is_top[site.callee]) {
        for (process, count) in profile.calls_by_process(site) {
            calls.entry((process, site.callee)).and_modify(|sum| *sum = sum.saturating_add(count));
        }
    }
    let process = |group: &Group| {
        let process = &profile.processes[group.index];
        let function = |&(id, nanos): &(FunctionId, u64)| {
            let function = &profile.functions[id];
            let calls = function.calls.map(|_| calls[&(group.index, id)]);
            json!({"name": function.name, "self_seconds": seconds(nanos), "calls": calls})
        };
        json!({
            "id": process.pid.map(|_| &process.id),
            "pid": process.pid,
            "parent": process.parent,
            "rank": process.rank,
            "host": process.host,
            "command": process.command,
            "name": group.name,
            "processes": process.count,
            "cpu_seconds": process.cpu_nanos.map(seconds),
            "sampled_seconds": seconds(group.nanos),
            "wait_seconds": if_watched(profile, group.wait_nanos),
            "queued_seconds": if_watched(profile, group.queued_nanos),
            "top_functions": top_functions(group).iter().map(function).collect::<Value>(),
        })
    };
    groups.iter().map(process).collect()
}

fn spreads(profile: &Profile, spreads: &[Spread], holder: impl Fn(usize) -> Value) -> Value {
    let range = |range: Range| {
        json!({
            "least": seconds(range.least),
            "mean": seconds(range.mean),
            "greatest": seconds(range.greatest),
            "greatest_in": (range.greatest > 0).then(|| holder(range.holder)),
        })
    };
    let function = |spread: &Spread| {
        json!({
            "name": profile.functions[spread.function].name,
            "self_seconds": range(spread.self_time),
            "total_seconds": range(spread.total_time),
        })
    };
    spreads.iter().map(function).collect()
}

pub fn process_balance(profile: &Profile) -> Value {
    let balance = profile.balance();
    let id = |process: usize| Value::from(&*profile.processes[process].id);
    let comparison = |Comparison { title, peers, members, functions }| {
        let slowest = peers.and_then(|it| it.slowest.as_ref()).map(|slowest| {
            json!({
                "id": id(slowest.process),
                "rank": profile.processes[slowest.process].rank,
                "work_seconds": seconds(balance.work_nanos[slowest.process]),
                "mean_work_seconds": seconds(slowest.mean_work_nanos),
                "function": slowest.cause.map(|it| &profile.functions[it.function].name),
            })
        });
        json!({
            "title": title,
            "processes": members.into_iter().map(id).collect::<Value>(),
            "slowest": slowest,
            "outliers": peers.iter().flat_map(|it| &it.outliers).map(|&it| id(it)).collect::<Value>(),
            "functions": spreads(profile, &functions, id),
        })
    };
    processes::comparisons(profile, &balance).into_iter().map(comparison).collect()
}

pub fn thread_balance(profile: &Profile) -> Value {
    let members = groups::compared_threads(profile);
    let functions = spread::busy_functions(profile, Dimension::Thread, &members, None);
    spreads(profile, &functions, |thread| profile.threads[thread].tid.into())
}
