//! The JSON that the page reads. `Packed` in `page/profile.js` describes it.
//!
//! It holds stacks and calls, and no sums by function: the page adds those up for the thread,
//! process and measure that its reader picks.

use std::borrow::Cow;

use serde::Serialize;

use super::balances::{self, Balances};
use super::calls::{self, ProcessCalls, Sites};
use super::listings;
use super::numbering::Numbering;
use super::stacks::{self, Samples, Tree};
use super::times::Timeline;
use crate::model::{
    self, FileId, Function, Measure, Module, ModuleId, Options, ProcessId, Profile,
};
use crate::raw::RawProfile;
use crate::sources::Sources;
use crate::text::printable;
use crate::views::{run_caveats, sampling};

/// Names are shown as in a report, with their control characters spelled out.
type Shown<'a> = Cow<'a, str>;

#[derive(Serialize)]
pub struct Packed<'a> {
    run: Run<'a>,
    options: Start,
    modules: Vec<(String, &'static str)>,
    files: Vec<(Shown<'a>, bool)>,
    processes: Vec<Process<'a>>,
    balances: Balances,
    threads: Vec<Thread<'a>>,
    functions: Vec<FunctionRow<'a>>,
    waits: Vec<(&'static str, Shown<'a>)>,
    lines: Vec<(usize, FileId, u32, Option<String>)>,
    tree: Tree,
    samples: Samples,
    sites: Sites,
    timeline: Option<Timeline>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    command: Shown<'a>,
    origin: String,
    wall: Option<u64>,
    cpu: Option<u64>,
    sampled: u64,
    waiting: u64,
    samples: u64,
    wait_samples: u64,
    watched: bool,
    estimated: bool,
    library_calls: bool,
    fine_clock: &'static str,
    notes: Vec<String>,
}

/// What the export's options mean for the page.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Start {
    wall: bool,
    idle: bool,
    drops_stacks: bool,
    processes_left_out: u64,
}

#[derive(Serialize)]
struct Process<'a> {
    id: Shown<'a>,
    label: Shown<'a>,
    pid: Option<u32>,
    rank: Option<u32>,
    host: Shown<'a>,
    command: Shown<'a>,
    count: u64,
    cpu: Option<u64>,
    /// For each of its files: its start after that of the run, its wall time and its samples.
    parts: Vec<[u64; 3]>,
    #[serde(flatten)]
    calls: ProcessCalls,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Thread<'a> {
    name: Shown<'a>,
    tid: Option<u64>,
    label: String,
    process: ProcessId,
    queued: u64,
    idle: bool,
    in_step: bool,
}

#[derive(Serialize)]
struct FunctionRow<'a>(
    Shown<'a>,
    ModuleId,
    u8,
    Option<FileId>,
    u32,
    Option<Shown<'a>>,
    Vec<Shown<'a>>,
);

impl<'a> Packed<'a> {
    /// `profile` is the model of `raw` under [`super::model_options`] of `asked`.
    pub fn new(
        raw: &RawProfile,
        asked: &Options,
        profile: &'a Profile,
        mut sources: Option<Sources>,
    ) -> Self {
        let numbering = Numbering::new(profile, listings::lines(profile, sources.as_mut()));
        let mut edited = vec![false; profile.files.len()];
        for file in numbering.lines.iter().map(|line| line.place.file) {
            edited[file] = sources.as_mut().is_some_and(|all| all.was_edited(&profile.files[file]));
        }
        let mut timeline = profile.info.timeline.map(Timeline::new);
        let (tree, samples, waits) = stacks::pack(profile, &numbering, &mut timeline);
        if let Some(timeline) = &mut timeline {
            profile.threads.iter().for_each(|it| timeline.push_list(it.queued_times.spans()));
        }
        let (sites, calls) = calls::pack(profile, &numbering);
        let functions = numbering.functions.iter().map(|&id| &profile.functions[id]);
        let lines = numbering.lines.iter().map(|line| {
            (numbering.function(line.function), line.place.file, line.place.line, line.text.clone())
        });
        Self {
            run: run(profile),
            options: Start {
                wall: asked.measure == Measure::Wall,
                idle: asked.idle,
                drops_stacks: !profile.calls_match_time,
                processes_left_out: profile.processes_left_out,
            },
            modules: modules(profile),
            files: profile.files.iter().map(|path| printable(path)).zip(edited).collect(),
            processes: processes(profile, calls),
            balances: balances::pack(raw, &super::model_options(raw, asked), profile, &numbering),
            threads: profile.threads.iter().map(|it| thread(profile, it)).collect(),
            functions: functions.map(|function| function_row(profile, function)).collect(),
            waits: waits.iter().map(|wait| (wait.kind.name(), printable(&wait.target))).collect(),
            lines: lines.collect(),
            tree,
            samples,
            sites,
            timeline,
        }
    }
}

fn run(profile: &Profile) -> Run<'_> {
    let info = &profile.info;
    Run {
        command: printable(&info.command),
        origin: printable(&info.facts().join(" · ")).into(),
        wall: (!info.estimated).then_some(info.wall_nanos),
        cpu: info.has_cpu_time().then(|| info.cpu_nanos()),
        sampled: profile.unfiltered_nanos,
        waiting: profile.wait_nanos,
        samples: info.samples,
        wait_samples: info.wait_samples,
        watched: info.watched,
        estimated: info.estimated,
        library_calls: info.lib_calls.is_some(),
        fine_clock: sampling::remedy(profile),
        notes: run_caveats(profile).iter().map(|note| printable(note).into()).collect(),
    }
}

/// The address tells functions apart by their modules' names, so no two of those may be alike.
fn modules(profile: &Profile) -> Vec<(String, &'static str)> {
    let row = |(id, module): (ModuleId, &Module)| {
        let name = match profile.modules[..id].iter().filter(|it| it.name == module.name).count() {
            0 => printable(&module.name).into(),
            earlier => format!("{} #{}", printable(&module.name), earlier + 1),
        };
        (name, origin(id, module))
    };
    profile.modules.iter().enumerate().map(row).collect()
}

/// What colour the module's functions get.
fn origin(id: ModuleId, module: &Module) -> &'static str {
    match id {
        _ if module.path.as_os_str().is_empty() || module.name.starts_with("librgmon") => "other",
        0 => "program",
        _ => "library",
    }
}

fn processes(profile: &Profile, calls: Vec<ProcessCalls>) -> Vec<Process<'_>> {
    let members = profile.info.process_list();
    let rows = profile.processes.iter().zip(calls).map(|(process, calls)| {
        let parts = process.raw_index.into_iter().flat_map(|index| &members[index as usize].parts);
        let start = |nanos: u64| nanos.saturating_sub(profile.info.start_nanos);
        Process {
            id: printable(&process.id),
            label: printable(&process.label),
            pid: process.pid,
            rank: process.rank,
            host: printable(process.host.as_deref().unwrap_or_default()),
            command: printable(&process.command),
            count: process.count,
            cpu: process.cpu_nanos,
            parts: parts.map(|it| [start(it.start_nanos), it.wall_nanos, it.samples]).collect(),
            calls,
        }
    });
    rows.collect()
}

fn thread<'a>(profile: &Profile, thread: &'a model::Thread) -> Thread<'a> {
    let name = printable(&thread.name);
    let shown = if name.is_empty() { "thread" } else { &name };
    let label = match thread.tid {
        Some(tid) => format!("{shown} ({tid})"),
        None if profile.info.estimated => "all threads".into(),
        None => format!("{shown} (short threads)"),
    };
    let model::Thread { tid, process, queued_nanos: queued, .. } = *thread;
    let (idle, in_step) = (!thread.idle_stacks.is_empty(), thread.is_in_step);
    Thread { name, tid, label, process, queued, idle, in_step }
}

fn function_row<'a>(profile: &Profile, function: &'a Function) -> FunctionRow<'a> {
    let Function { inlined, tail_calls, has_uncounted_recursion, .. } = *function;
    let marks = [inlined, tail_calls, profile.is_system_code(function), has_uncounted_recursion];
    FunctionRow(
        printable(&function.name),
        function.module,
        // The bits that `unpackFunctions` in `page/profile.js` reads.
        marks.into_iter().zip(0..).map(|(is_set, bit)| u8::from(is_set) << bit).sum(),
        function.source.map(|source| source.file),
        function.source.map_or(0, |source| source.line),
        (function.full_name != function.name).then(|| printable(&function.full_name)),
        function.aliases.iter().map(|alias| printable(alias)).collect(),
    )
}
