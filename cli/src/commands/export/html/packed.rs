//! The JSON that the page reads. `Packed` in `page/profile.js` names the columns.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;

use super::listings::{self, LineRow};
use crate::model::{FileId, Function, FunctionId, Module, ModuleId, Profile, Thread, ThreadId};
use crate::sources::Sources;
use crate::text::printable;
use crate::views::{caveats, per_call};

/// Names are shown as in a report, with their control characters spelled out.
type Shown<'a> = Cow<'a, str>;
type EdgeRow = (FunctionId, FunctionId, Option<u64>, u64, Option<FunctionId>);
type StackRow = (ThreadId, u64, usize, Vec<FunctionId>);

#[derive(Serialize)]
pub struct Packed<'a> {
    command: Shown<'a>,
    origin: String,
    facts: Vec<(&'static str, u64, bool)>,
    /// The share of the CPU time that the profiler took. It is in none of the other figures.
    profiler: f64,
    notes: Vec<String>,
    estimated: bool,
    total: u64,
    modules: Vec<(Shown<'a>, &'static str)>,
    files: Vec<(Shown<'a>, bool)>,
    threads: Vec<(String, u64)>,
    functions: Vec<FunctionRow<'a>>,
    edges: Vec<EdgeRow>,
    stacks: Vec<StackRow>,
    lines: Vec<LineRow>,
}

#[derive(Serialize)]
struct FunctionRow<'a>(
    Shown<'a>,
    Option<Shown<'a>>,
    ModuleId,
    u64,
    u64,
    Option<u64>,
    Option<f32>,
    u8,
    Option<FileId>,
    u32,
);

impl<'a> Packed<'a> {
    pub fn new(profile: &'a Profile, mut sources: Option<Sources>) -> Self {
        let lines = listings::rows(profile, sources.as_mut());
        let mut edited = vec![false; profile.files.len()];
        for file in lines.iter().map(|row| row.1) {
            edited[file] = sources.as_mut().is_some_and(|all| all.was_edited(&profile.files[file]));
        }
        let modules = profile.modules.iter().enumerate();
        let edges = profile.edges.iter();
        Self {
            command: printable(&profile.info.command),
            origin: printable(&profile.info.facts().join(" · ")).into(),
            facts: facts(profile),
            profiler: profile.profiler_share(),
            notes: caveats(profile),
            estimated: profile.info.estimated,
            total: profile.sampled_nanos,
            modules: modules
                .map(|(id, module)| (printable(&module.name), origin(id, module)))
                .collect(),
            files: profile.files.iter().map(|path| printable(path)).zip(edited).collect(),
            threads: profile.threads.iter().map(|it| (thread_name(it), it.nanos)).collect(),
            functions: profile.functions.iter().map(|it| function_row(profile, it)).collect(),
            edges: edges.map(|it| (it.caller, it.callee, it.calls, it.nanos, it.through)).collect(),
            stacks: stacks(profile),
            lines,
        }
    }
}

fn facts(profile: &Profile) -> Vec<(&'static str, u64, bool)> {
    let info = &profile.info;
    let mut facts = match info.estimated {
        true => vec![("Sampled", profile.unfiltered_nanos, true)],
        false if !info.has_cpu_time() => vec![("Wall", info.wall_nanos, true)],
        false => vec![("Wall", info.wall_nanos, true), ("CPU", info.cpu_nanos(), true)],
    };
    if info.watched {
        facts.extend([
            ("Waiting", profile.wait_nanos, true),
            ("Queued", profile.queued_nanos, true),
        ]);
    }
    facts.push(("Samples", info.samples, false));
    facts.extend(profile.calls().map(|calls| ("Calls", calls, false)));
    facts
}

/// What colour the module's functions get.
fn origin(id: ModuleId, module: &Module) -> &'static str {
    match id {
        _ if module.path.as_os_str().is_empty() || module.name.starts_with("librgmon") => "other",
        0 => "program",
        _ => "library",
    }
}

fn thread_name(thread: &Thread) -> String {
    let name = if thread.name.is_empty() { "thread".into() } else { printable(&thread.name) };
    thread.tid.map_or_else(|| name.to_string(), |tid| format!("{name} ({tid})"))
}

fn function_row<'a>(profile: &Profile, function: &'a Function) -> FunctionRow<'a> {
    let per_call = per_call(function).map(|[_, total]| total as f32);
    FunctionRow(
        printable(&function.name),
        (function.full_name != function.name).then(|| printable(&function.full_name)),
        function.module,
        function.self_nanos,
        function.total_nanos,
        function.calls,
        per_call.filter(|&nanos| nanos > 0.0 && profile.calls_match_time),
        // The bits of `MARKS` in `page/profile.js`.
        u8::from(function.inlined) | u8::from(function.tail_calls) << 1,
        function.source.map(|source| source.file),
        function.source.map_or(0, |source| source.line),
    )
}

/// Sorted, so that each stack need only give the frames in which it differs from the last.
fn stacks(profile: &Profile) -> Vec<StackRow> {
    let mut merged = BTreeMap::<(Vec<FunctionId>, ThreadId), u64>::new();
    for stack in &profile.stacks {
        let functions = stack.frames.iter().rev().map(|frame| frame.function).collect();
        let nanos = merged.entry((functions, stack.thread)).or_default();
        *nanos = nanos.saturating_add(stack.nanos);
    }
    let mut previous = Vec::new();
    let rows = merged.into_iter().map(|((functions, thread), nanos)| {
        let shared = previous.iter().zip(&functions).take_while(|(old, new)| old == new).count();
        previous = functions;
        (thread, nanos, shared, previous[shared..].to_vec())
    });
    rows.collect()
}
