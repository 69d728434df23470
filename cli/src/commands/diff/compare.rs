//! Pairs the functions of two profiles, and works out what changed.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::ending::Endings;
use super::noise::Change;
use crate::model::{Function, FunctionId, Measure, Profile, RunInfo, Stack, State, seconds};
use crate::raw::covered_time;

/// The least noise assumed for repeated runs. A machine's speed drifts between two batches of
/// runs, which the spread within each batch cannot show.
const DRIFT: f64 = 0.02;
/// The noise assumed for a single run, which shows no spread, and the least for any function.
const ASSUMED_NOISE: f64 = 0.05;
/// Starting a process varies by about this much.
const START_UP_SECONDS: f64 = 0.002;
/// A function's change must exceed this many standard errors. Many functions are tested at once,
/// and with a lower limit some would pass by chance.
const STANDARD_ERRORS: f64 = 3.0;

pub const ELAPSED: &str = "elapsed time";
pub const LONGEST_THREAD: &str = "time in the longest thread";

/// The changes between two profiles. All figures are for one typical run.
pub struct Comparison {
    pub seconds: Change,
    /// By the clock. `None` unless both profiles know it.
    pub elapsed_seconds: Option<Change>,
    /// CPU time and waiting, summed over all threads. `None` unless that is the measure.
    pub cpu_and_wait_seconds: Option<Change>,
    /// The same in the thread that has most of it. It stands in for the elapsed time, and is `None`
    /// unless a filter has dropped stacks.
    pub longest_thread_seconds: Option<Change>,
    /// `None` unless both profiles have counts.
    pub calls: Option<Change>,
    pub functions: Vec<FunctionChange>,
    pub endings: Endings,
}

pub struct FunctionChange {
    pub name: String,
    /// What it is in the old profile, and in the new.
    pub ids: [Vec<FunctionId>; 2],
    pub self_seconds: Change,
    pub total_seconds: Change,
    pub calls: Option<Change>,
}

/// The figures of all functions with one name, by run.
#[derive(Clone)]
struct Runs<'a> {
    name: &'a str,
    ids: Vec<FunctionId>,
    self_seconds: Vec<f64>,
    total_seconds: Vec<f64>,
    calls: Vec<f64>,
    is_counted: bool,
    is_estimate: bool,
}

impl<'a> Runs<'a> {
    fn zero(name: &'a str, profile: &Profile) -> Self {
        let zeros = || vec![0.0; profile.info.runs()];
        Self {
            name,
            ids: Vec::new(),
            self_seconds: zeros(),
            total_seconds: zeros(),
            calls: zeros(),
            is_counted: false,
            is_estimate: false,
        }
    }
}

/// The key by which a function is matched between profiles: its full name. Where that was made from
/// the executable's name, as in `prog+0x1a40`, that part is left out, since it may have been
/// renamed.
fn identity<'a>(profile: &Profile, function: &'a Function) -> &'a str {
    let executable = &profile.modules[0].name;
    let name = &function.full_name;
    let is_nameless =
        name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) == Some(executable);
    let address = name.strip_prefix(executable).filter(|rest| rest.starts_with("+0x"));
    if is_nameless { "" } else { address.unwrap_or(name) }
}

fn by_identity(profile: &Profile) -> BTreeMap<&str, Runs<'_>> {
    let mut indices = HashMap::default();
    let mut all = Vec::<Runs>::new();
    let slots: Vec<usize> = (profile.functions.iter())
        .map(|function| {
            *indices.entry(identity(profile, function)).or_insert_with(|| {
                all.push(Runs::zero(&function.name, profile));
                all.len() - 1
            })
        })
        .collect();
    for (id, (function, &slot)) in profile.functions.iter().zip(&slots).enumerate() {
        all[slot].ids.push(id);
        all[slot].is_estimate |= profile.has_estimated_shares(function);
    }
    let mut last_stack = vec![None; all.len()];
    for (index, stack) in profile.stacks.iter().enumerate() {
        all[slots[stack.frames[0].function]].self_seconds[stack.run] += seconds(stack.nanos);
        for slot in stack.frames.iter().map(|frame| slots[frame.function]) {
            if last_stack[slot].replace(index) != Some(index) {
                all[slot].total_seconds[stack.run] += seconds(stack.nanos);
            }
        }
    }
    for site in &profile.call_sites {
        let runs = &mut all[slots[site.callee]];
        runs.calls[site.run] += site.calls as f64;
        runs.is_counted = true;
    }
    indices.into_iter().map(|(identity, index)| (identity, all[index].clone())).collect()
}

/// Pairs by full name, and what is left by short name, as when a parameter was added.
fn pairs<'a>(old: &'a Profile, new: &'a Profile) -> Vec<[Option<Runs<'a>>; 2]> {
    let mut unmatched = by_identity(new);
    let mut pairs: Vec<_> = (by_identity(old).into_iter())
        .map(|(identity, runs)| [Some(runs), unmatched.remove(identity)])
        .collect();
    let mut by_name: HashMap<&str, &str> =
        unmatched.iter().map(|(&identity, runs)| (runs.name, identity)).collect();
    for [old, new] in pairs.iter_mut().filter(|[_, new]| new.is_none()) {
        *new = old.as_ref().and_then(|old| unmatched.remove(by_name.remove(old.name)?));
    }
    pairs.extend(unmatched.into_values().map(|runs| [None, Some(runs)]));
    pairs
}

/// The CPU time of each run: the kernel's figure if `use_kernel`, or else the sum of the stacks.
fn seconds_by_run(profile: &Profile, use_kernel: bool) -> Vec<f64> {
    let info = &profile.info;
    if !use_kernel {
        let mut runs = vec![0.0; info.runs()];
        let running = profile.stacks.iter().filter(|stack| stack.state == State::Running);
        running.for_each(|stack| runs[stack.run] += seconds(stack.nanos));
        runs
    } else if info.run_cpu_nanos.is_empty() {
        vec![seconds(info.cpu_nanos())]
    } else {
        info.run_cpu_nanos.iter().copied().map(seconds).collect()
    }
}

/// Each run's time by the clock. A profile has the sum, which the lives of its processes share out.
fn elapsed_by_run(info: &RunInfo) -> Vec<f64> {
    let mut spans = vec![Vec::new(); info.runs()];
    for part in info.process_list().iter().flat_map(|process| &process.parts) {
        let end = part.start_nanos.saturating_add(part.wall_nanos);
        spans[info.run_index(part.run)].push((part.start_nanos, end));
    }
    let mut weights: Vec<f64> = spans.into_iter().map(|it| covered_time(it).1 as f64).collect();
    if weights.contains(&0.0) {
        weights.fill(1.0);
    }
    let whole: f64 = weights.iter().sum();
    weights.iter().map(|weight| seconds(info.wall_nanos) * (weight / whole)).collect()
}

/// Idle threads count too, or a change that makes a thread idle would look like a gain.
fn running_and_waiting(profile: &Profile) -> impl Iterator<Item = &Stack> {
    profile.stacks.iter().filter(|stack| stack.state == State::Running).chain(&profile.waits)
}

fn cpu_and_wait_by_run(profile: &Profile) -> Vec<f64> {
    let mut runs = vec![0.0; profile.info.runs()];
    running_and_waiting(profile).for_each(|stack| runs[stack.run] += seconds(stack.nanos));
    runs
}

fn longest_thread_by_run(profile: &Profile) -> Vec<f64> {
    let mut runs = vec![0.0; profile.info.runs()];
    let mut threads = HashMap::<_, f64>::default();
    for stack in running_and_waiting(profile) {
        let time = threads.entry((stack.run, stack.thread)).or_default();
        *time += seconds(stack.nanos);
        runs[stack.run] = time.max(runs[stack.run]);
    }
    runs
}

fn calls_by_run(profile: &Profile) -> Option<Vec<f64>> {
    let mut runs = vec![0.0; profile.info.runs()];
    profile.call_sites.iter().for_each(|site| runs[site.run] += site.calls as f64);
    profile.calls().map(|_| runs)
}

/// The seconds that one sample stands for.
fn sample_seconds(profile: &Profile) -> f64 {
    let average = profile.measured_nanos() / profile.observations().max(1);
    seconds(average.max(profile.info.period_nanos))
}

/// The change in a sampled time, from its seconds in each run. Samples fall on a function by chance, so
/// the noise in their number is at least its square root.
pub fn sampled_change([old, new]: [&Profile; 2], before: &[f64], after: &[f64]) -> Change {
    let change = Change::between(before, after);
    let variance = change.old * sample_seconds(old) / old.info.runs() as f64
        + change.new * sample_seconds(new) / new.info.runs() as f64;
    change
        .with_noise_of_at_least(STANDARD_ERRORS * variance.sqrt())
        .with_noise_of_at_least(ASSUMED_NOISE * change.old)
}

impl Comparison {
    /// What `--metric wall` judges, and its name.
    pub fn by_the_clock(&self) -> Option<(&'static str, Change)> {
        let longest_thread = self.longest_thread_seconds.map(|change| (LONGEST_THREAD, change));
        longest_thread.or(self.elapsed_seconds.map(|change| (ELAPSED, change)))
    }

    pub fn new(old: &Profile, new: &Profile) -> Self {
        let sampled = |before: &[f64], after: &[f64]| sampled_change([old, new], before, after);
        let is_whole = old.calls_match_time;
        let use_kernel = is_whole && !old.info.estimated && !new.info.estimated;
        let [before, after] = [old, new].map(|profile| seconds_by_run(profile, use_kernel));
        let overall = match is_whole {
            true => Change::between(&before, &after),
            false => {
                let is_estimate = old.has_estimated_time() || new.has_estimated_time();
                Change { is_estimate, ..sampled(&before, &after) }
            }
        };
        let fraction = if before.len() > 1 && after.len() > 1 { DRIFT } else { ASSUMED_NOISE };
        let resolution = match use_kernel {
            true => START_UP_SECONDS,
            false => sample_seconds(old) + sample_seconds(new),
        };
        let elapsed_seconds = (old.info.wall_nanos > 0 && new.info.wall_nanos > 0).then(|| {
            let change = Change::between(&elapsed_by_run(&old.info), &elapsed_by_run(&new.info));
            change.with_noise_of_at_least(START_UP_SECONDS.max(fraction * change.old))
        });
        let with_waiting = |by_run: fn(&Profile) -> Vec<f64>| {
            let change = Change::between(&by_run(old), &by_run(new));
            let resolution = sample_seconds(old) + sample_seconds(new);
            change.with_noise_of_at_least(resolution.max(fraction * change.old))
        };
        let is_wall = old.measure == Measure::Wall;
        let calls = calls_by_run(old).zip(calls_by_run(new));
        let function = |[before, after]: [Option<Runs>; 2]| {
            let name = after.as_ref().or(before.as_ref()).map_or("", |runs| runs.name);
            let before = before.unwrap_or_else(|| Runs::zero(name, old));
            let after = after.unwrap_or_else(|| Runs::zero(name, new));
            let is_counted = calls.is_some() && (before.is_counted || after.is_counted);
            let is_estimate = before.is_estimate || after.is_estimate;
            let time = |before, after| Change { is_estimate, ..sampled(before, after) };
            FunctionChange {
                name: name.into(),
                self_seconds: time(&before.self_seconds, &after.self_seconds),
                total_seconds: time(&before.total_seconds, &after.total_seconds),
                calls: is_counted.then(|| Change::between(&before.calls, &after.calls)),
                ids: [before.ids, after.ids],
            }
        };
        Self {
            seconds: overall.with_noise_of_at_least(resolution.max(fraction * overall.old)),
            elapsed_seconds,
            cpu_and_wait_seconds: is_wall.then(|| with_waiting(cpu_and_wait_by_run)),
            longest_thread_seconds: (is_wall && !is_whole)
                .then(|| with_waiting(longest_thread_by_run)),
            endings: Endings::of(&old.info, &new.info),
            functions: pairs(old, new).into_iter().map(function).collect(),
            calls: calls.map(|(before, after)| Change::between(&before, &after)),
        }
    }
}
