//! The report for programs. `docs/formats.md` describes it.

mod groups;

use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::tree::Node;
use super::{Views, caveats, timeline, waits};
use crate::model::{Clocks, FunctionId, Profile, Thread, seconds};

pub const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report<'a> {
    version: u32,
    command: &'a str,
    pid: Option<u32>,
    region: Option<&'a str>,
    processes: u64,
    runs: usize,
    exit_status: Option<u8>,
    signal: Option<&'a str>,
    cut_short: &'a [u32],
    crashed: &'a [u32],
    missing: &'a [u32],
    from_seconds: Option<f64>,
    to_seconds: Option<f64>,
    wall_seconds: Option<f64>,
    cpu_seconds: Option<f64>,
    user_seconds: Option<f64>,
    system_seconds: Option<f64>,
    sampled_seconds: f64,
    wait_seconds: Option<f64>,
    queued_seconds: Option<f64>,
    samples: u64,
    clock: Option<&'static str>,
    functions_only: bool,
    estimated: bool,
    warnings: Vec<String>,
    functions: Vec<Function<'a>>,
    edges: Vec<Edge<'a>>,
    threads: Vec<Value>,
    process_list: Vec<Value>,
    modules: Vec<Value>,
    waits: Option<Vec<Value>>,
    #[serde(flatten)]
    views: serde_json::Map<String, Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    full_name: &'a str,
    aliases: &'a [String],
    module: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    self_seconds: f64,
    self_system_seconds: Option<f64>,
    self_fault_seconds: Option<f64>,
    total_seconds: f64,
    self_wait_seconds: Option<f64>,
    total_wait_seconds: Option<f64>,
    calls: Option<u64>,
    recursive_calls: Option<u64>,
    estimated: bool,
    inlined: bool,
    tail_calls: bool,
}

#[derive(Serialize)]
struct Edge<'a> {
    caller: &'a str,
    callee: &'a str,
    caller_module: &'a str,
    callee_module: &'a str,
    calls: Option<u64>,
    seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    through: Option<&'a str>,
}

impl<'a> Report<'a> {
    /// Lists the `functions` of `ranked`, in that order, and the edges between them. If `ranked`
    /// counts waiting too, the lists take their figures from `on_cpu`: the same profile by CPU
    /// time.
    pub fn new(
        ranked: &'a Profile,
        on_cpu: Option<&'a Profile>,
        functions: &[FunctionId],
        views: &Views,
    ) -> Self {
        let profile = on_cpu.unwrap_or(ranked);
        let functions =
            &on_cpu.map_or_else(|| functions.to_vec(), |it| same_functions(ranked, functions, it));
        let mut warnings = caveats(ranked);
        warnings.extend(views.forecast.as_ref().and_then(|forecast| forecast.warning.clone()));
        let sum = |time: fn(&Thread) -> u64| {
            profile.threads.iter().map(time).fold(0, u64::saturating_add)
        };
        let info = &profile.info;
        let on_cpu = |nanos| info.has_cpu_time().then(|| seconds(nanos));
        let measured = |nanos| (!info.estimated).then(|| seconds(nanos));
        Self {
            version: VERSION,
            command: &info.command,
            pid: info.pid,
            region: info.region.as_deref(),
            processes: info.processes,
            runs: info.runs(),
            exit_status: info.exit_status,
            signal: info.signal.as_deref(),
            cut_short: &info.cut_short,
            crashed: &info.crashed,
            missing: &info.missing,
            from_seconds: info.timeline.map(|it| seconds(it.start - it.origin)),
            to_seconds: info.timeline.map(|it| seconds(it.end - it.origin)),
            wall_seconds: measured(info.wall_nanos),
            cpu_seconds: on_cpu(info.cpu_nanos()),
            user_seconds: on_cpu(info.user_nanos),
            system_seconds: on_cpu(info.system_nanos),
            sampled_seconds: seconds(profile.sampled_nanos),
            wait_seconds: if_watched(profile, sum(|thread| thread.wait_nanos)),
            queued_seconds: if_watched(profile, sum(|thread| thread.queued_nanos)),
            samples: info.samples,
            clock: profile.clocks.map(Clocks::name),
            functions_only: info.functions_only,
            estimated: info.estimated,
            warnings,
            functions: functions.iter().map(|&id| function(profile, id)).collect(),
            edges: edges(profile, functions),
            threads: groups::threads(profile),
            process_list: groups::process_list(profile),
            modules: modules(profile),
            waits: info.watched.then(|| waits(profile)),
            views: requested_views(ranked, views),
        }
    }
}

/// Figures on waiting are `null` in a profile that was taken without `--wall`.
fn if_watched(profile: &Profile, nanos: u64) -> Option<f64> {
    profile.info.watched.then(|| seconds(nanos))
}

/// Time in the kernel is `null` in a profile that does not tell it apart.
fn if_told_apart(profile: &Profile, nanos: u64) -> Option<f64> {
    profile.clocks.map(|_| seconds(nanos))
}

/// The ids in `other` of these functions of `profile`.
fn same_functions(profile: &Profile, functions: &[FunctionId], other: &Profile) -> Vec<FunctionId> {
    let ids: HashMap<_, _> =
        other.functions.iter().map(|it| (it.module, &it.name)).zip(0..).collect();
    let functions = functions.iter().map(|&id| &profile.functions[id]);
    functions.filter_map(|it| ids.get(&(it.module, &it.name)).copied()).collect()
}

fn waits(profile: &Profile) -> Vec<Value> {
    let path = |(path, nanos): &(Vec<FunctionId>, u64)| {
        let names: Vec<&str> = path.iter().map(|&id| &*profile.functions[id].name).collect();
        json!({"functions": names, "seconds": seconds(*nanos)})
    };
    let groups = waits::by_target(profile, &profile.waits).into_iter();
    let rows = groups.map(|group| {
        json!({
            "kind": group.key.kind.name(),
            "target": Some(&*group.key.target).filter(|target| !target.is_empty()),
            "seconds": seconds(group.nanos),
            "paths": group.parts.iter().map(path).collect::<Value>(),
        })
    });
    rows.collect()
}

fn module_of(profile: &Profile, id: FunctionId) -> &str {
    &profile.modules[profile.functions[id].module].name
}

fn function(profile: &Profile, id: FunctionId) -> Function<'_> {
    let function = &profile.functions[id];
    Function {
        name: &function.name,
        full_name: &function.full_name,
        aliases: &function.aliases,
        module: module_of(profile, id),
        file: function.source.map(|source| &*profile.files[source.file]),
        line: function.source.map(|source| source.line),
        self_seconds: seconds(function.self_nanos),
        self_system_seconds: if_told_apart(profile, function.kernel.nanos),
        self_fault_seconds: if_told_apart(profile, function.kernel.fault_nanos),
        total_seconds: seconds(function.total_nanos),
        self_wait_seconds: if_watched(profile, function.self_wait_nanos),
        total_wait_seconds: if_watched(profile, function.total_wait_nanos),
        calls: function.calls,
        recursive_calls: (!profile.info.functions_only).then_some(function.recursive_calls),
        estimated: profile.has_estimated_shares(function),
        inlined: function.inlined,
        tail_calls: function.tail_calls,
    }
}

fn edges<'a>(profile: &'a Profile, functions: &[FunctionId]) -> Vec<Edge<'a>> {
    let mut is_listed = vec![false; profile.functions.len()];
    functions.iter().for_each(|&id| is_listed[id] = true);
    let name = |id: FunctionId| &*profile.functions[id].name;
    (profile.edges.iter())
        .filter(|edge| is_listed[edge.caller] && is_listed[edge.callee])
        .map(|edge| Edge {
            caller: name(edge.caller),
            callee: name(edge.callee),
            caller_module: module_of(profile, edge.caller),
            callee_module: module_of(profile, edge.callee),
            calls: edge.calls,
            seconds: seconds(edge.nanos),
            through: edge.through.map(name),
        })
        .collect()
}

fn modules(profile: &Profile) -> Vec<Value> {
    let module = |module: &crate::model::Module| {
        json!({
            "name": module.name,
            "path": module.path.to_string_lossy(),
            "build_id": module.build_id,
            "self_seconds": seconds(module.self_nanos),
            "total_seconds": seconds(module.total_nanos),
            "calls": module.calls,
        })
    };
    super::groups::modules(profile).into_iter().map(module).collect()
}

fn tree(profile: &Profile, node: &Node) -> Value {
    json!({
        "name": profile.functions[node.function].name,
        "seconds": seconds(node.nanos),
        "calls": node.calls,
        "other_calls": (!profile.info.functions_only).then(|| node.other_calls()),
        "children": node.children.iter().map(|child| tree(profile, child)).collect::<Value>(),
    })
}

fn requested_views(profile: &Profile, views: &Views) -> serde_json::Map<String, Value> {
    let trees = |roots: &Vec<Node>| roots.iter().map(|root| tree(profile, root)).collect();
    let lines = views.lines.as_ref().map(|functions| {
        let lines = functions.iter().flat_map(|(id, lines)| lines.iter().map(move |at| (id, at)));
        let lines = lines.map(|(&id, (source, figures))| {
            json!({
                "function": profile.functions[id].name,
                "file": &*profile.files[source.file],
                "line": source.line,
                "self_seconds": seconds(figures.self_nanos),
                "self_system_seconds": if_told_apart(profile, figures.kernel.nanos),
                "self_fault_seconds": if_told_apart(profile, figures.kernel.fault_nanos),
                "total_seconds": seconds(figures.total_nanos),
                "calls": figures.calls,
            })
        });
        lines.collect()
    });
    let speedup = views.forecast.as_ref().map(|forecast| {
        json!({
            "factor": forecast.speedup(),
            "limit": forecast.limit(),
            "seconds": forecast.nanos_after / 1e9,
        })
    });
    let named = [
        ("callers", views.callers.as_ref().map(trees)),
        ("callees", views.callees.as_ref().map(trees)),
        ("lines", lines),
        ("speedup", speedup),
        ("timeline", views.timeline.as_ref().map(timeline::slices_json)),
        ("unusual", views.timeline.as_ref().map(timeline::findings_json)),
        ("thread_balance", views.threads.then(|| groups::thread_balance(profile))),
        ("openmp_regions", views.threads.then(|| super::openmp::json(profile))),
        ("process_balance", views.processes.then(|| groups::process_balance(profile))),
    ];
    named.into_iter().filter_map(|(name, view)| Some((name.into(), view?))).collect()
}
