//! The sentences under a report, on what could mislead its reader.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use rgmon_common::format::mark;

use super::{NextStep, processes, sampling};
use crate::model::{FunctionId, Measure, Profile, Stack, State};
use crate::raw::{NOT_SAMPLED, Timeline};
use crate::runtime::ROOM_FLAGS;
use crate::text::units::{self, counted, percent};

/// Below this, a share of 10% is uncertain by about a third of itself.
const FEW_SAMPLES: u64 = 100;
/// Start-up alone can make a shorter run look idle.
const NOTICEABLE_NANOS: u64 = 100_000_000;
const NOTICEABLE_SHARE: f64 = 0.1;
const MOST_PIDS_NAMED: usize = 8;
const MOST_OWNERS_NAMED: usize = 2;

/// What a note is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Topic {
    /// It holds for any choice of the run's threads and processes.
    Run,
    /// It holds for the figures as they were chosen.
    Figures,
    /// It warns of nothing, and only suggests another view.
    Advice,
}

/// All notes, the one that matters most first: what is missing from the figures, then what makes
/// them misleading, then where to look next, and last what is only good to know.
pub fn notes(profile: &Profile, next_step: &NextStep) -> Vec<(Topic, String)> {
    use Topic::{Advice, Figures, Run};
    let notes = [
        (Run, ended_by_signal(profile)),
        (Run, window(profile)),
        (Figures, filtered(profile)),
        (Run, lost_calls(profile)),
        (Run, missing_processes(profile)),
        (Run, cut_short(profile)),
        (Run, crashed(profile)),
        (Run, several_jobs(profile)),
        (Run, unmatched_imports(profile)),
        (Run, estimated(profile)),
        (Figures, sampling::in_step(profile)),
        (Run, missing_samples(profile)),
        (Run, not_sampled(profile)),
        (Run, off_cpu(profile)),
        (Figures, sampling::unsampled(profile)),
        (Run, shortened_stacks(profile)),
        (Run, not_in_place(profile)),
        (Figures, idle_threads(profile, next_step)),
        (Figures, few_samples(profile)),
        (Figures, some_processes(profile)),
        (Run, nameless_code(profile, next_step)),
        (Figures, sampling::page_faults(profile)),
        (Advice, processes::hint(profile, next_step)),
        (Advice, library_time(profile, next_step)),
        (Run, counting_cost(profile)),
        (Run, cut_waits(profile)),
        (Run, crowded(profile)),
        (Run, paused(profile)),
        (Run, short_timeline(profile)),
        (Run, library_calls(profile)),
    ];
    notes.into_iter().filter_map(|(topic, text)| Some((topic, text?))).collect()
}

fn notes_on(profile: &Profile, topics: &[Topic]) -> Vec<String> {
    let notes = notes(profile, &NextStep::AddOptions).into_iter();
    notes.filter(|(topic, _)| topics.contains(topic)).map(|(_, text)| text).collect()
}

pub fn caveats(profile: &Profile) -> Vec<String> {
    notes_on(profile, &[Topic::Run, Topic::Figures])
}

pub fn run_caveats(profile: &Profile) -> Vec<String> {
    notes_on(profile, &[Topic::Run])
}

fn time(nanos: u64) -> String {
    units::duration(nanos as f64)
}

/// The share of the run's time that `--focus` and `--thread` kept.
fn kept_share(profile: &Profile) -> f64 {
    match profile.calls_match_time {
        true => 1.0,
        false => profile.sampled_nanos as f64 / profile.measured_nanos().max(1) as f64,
    }
}

/// About how many samples, and looks at waiting threads, the figures rest on.
fn observations(profile: &Profile) -> u64 {
    (profile.observations() as f64 * kept_share(profile)).round() as u64
}

fn some_processes(profile: &Profile) -> Option<String> {
    let others = counted(profile.processes_left_out, "other process", "other processes");
    (profile.processes_left_out > 0)
        .then(|| format!("The filter leaves out the time and calls of {others}."))
}

fn moment(timeline: &Timeline, nanos: u64) -> String {
    format!("{} s ({})", timeline.seconds(nanos), units::time_of_day(nanos))
}

fn window(profile: &Profile) -> Option<String> {
    let timeline = profile.info.timeline.filter(|it| it.is_window)?;
    let [start, end] = [timeline.start, timeline.end].map(|nanos| moment(&timeline, nanos));
    Some(format!(
        "This is only the time from {start} to {end}. Calls have no times, so they are left out."
    ))
}

fn short_timeline(profile: &Profile) -> Option<String> {
    let timeline = profile.info.timeline.filter(|it| !it.is_window && it.lacks_older_times())?;
    let start = moment(&timeline, timeline.start);
    Some(format!("The timeline starts at {start}. Older time is only in the totals."))
}

fn ended_by_signal(profile: &Profile) -> Option<String> {
    profile.info.signal.as_ref().map(|signal| format!("The program was cut short by {signal}."))
}

/// Such as `2 processes (pid 7, 9)`. `None` if there are none.
fn processes_with(all: &[u32]) -> Option<String> {
    let pids: Vec<String> = all.iter().take(MOST_PIDS_NAMED).map(u32::to_string).collect();
    let more = if all.len() > pids.len() { ", …" } else { "" };
    let count = counted(all.len() as u64, "process", "processes");
    (!all.is_empty()).then(|| format!("{count} (pid {}{more})", pids.join(", ")))
}

fn missing_processes(profile: &Profile) -> Option<String> {
    Some(format!(
        "The profile of at least {} is missing. A sandbox or a limit kept it from being written, or \
         it is in that process's own folder.",
        processes_with(&profile.info.missing)?
    ))
}

fn cut_short(profile: &Profile) -> Option<String> {
    Some(format!(
        "{} ended without a last profile, as after SIGKILL or a raw exit. Up to 0.25 s or a tenth \
         of the CPU time of each is missing.",
        processes_with(&profile.info.cut_short)?
    ))
}

fn crashed(profile: &Profile) -> Option<String> {
    let processes = processes_with(&profile.info.crashed)?;
    profile.info.signal.is_none().then(|| format!("{processes} crashed."))
}

/// A folder that was not cleared has the files of earlier jobs too.
fn several_jobs(profile: &Profile) -> Option<String> {
    let ranked = || profile.processes.iter().filter(|it| it.rank.is_some());
    let pids: HashSet<_> = ranked().map(|it| (&it.host, it.pid)).collect();
    // A launcher gives each rank to one process, and that one's children inherit it.
    let mut launched = ranked().filter(|it| !pids.contains(&(&it.host, it.parent)));
    let mut parents = HashMap::default();
    let again = launched.find(|it| {
        let parent = (&it.host, it.parent);
        *parents.entry((it.rank, it.program())).or_insert(parent) != parent
    });
    let rank = again.filter(|_| profile.info.runs() == 1)?.rank?;
    Some(format!(
        "Rank {rank} was launched more than once, so this may be the sum of several jobs."
    ))
}

fn filtered(profile: &Profile) -> Option<String> {
    (!profile.calls_match_time).then(|| {
        let calls = match profile.processes_left_out {
            _ if profile.is_window() => "",
            0 => " Calls are still those of the whole run.",
            _ => " Calls are still those of whole processes.",
        };
        format!(
            "The filter kept {} of {} ({}).{calls}",
            time(profile.sampled_nanos),
            time(profile.measured_nanos()),
            percent(kept_share(profile)),
        )
    })
}

fn few_samples(profile: &Profile) -> Option<String> {
    if !profile.has_times() {
        let sentence = "Too few samples: none was taken, so there are no times.";
        return (profile.idle_nanos == 0).then(|| sentence.into());
    }
    // The kernel's clocks give the CPU time of a process that has no samples.
    let is_by_clock = profile.info.has_only_waits() && profile.wait_nanos == 0;
    let count = Some(observations(profile)).filter(|count| *count < FEW_SAMPLES && !is_by_clock)?;
    let lack = match profile.measure {
        Measure::Wall => "Too little time".into(),
        _ => format!("Too few samples ({count})"),
    };
    Some(format!(
        "{lack} for the shares to be more than rough. Profile more work: a larger input, a longer \
         time, or `rgmon run --repeat N`."
    ))
}

fn idle_threads(profile: &Profile, next_step: &NextStep) -> Option<String> {
    let idle = profile.threads.iter().filter(|thread| thread.is_idle).count() as u64;
    (idle > 0).then(|| {
        format!(
            "{} only waited, for {} in all. That is left out; {} shows it.",
            counted(idle, "idle thread", "idle threads"),
            time(profile.idle_nanos),
            next_step.report("--idle")
        )
    })
}

/// The share of the time on a CPU, if that is so small that a profile of CPU time misses most of the
/// story, and whether the rest was mostly waiting, if that is known.
fn mostly_off_cpu(profile: &Profile) -> Option<(String, Option<bool>)> {
    let info = &profile.info;
    let busy = info.busy_share().filter(|&busy| busy < 0.5)?;
    if info.wall_nanos <= NOTICEABLE_NANOS || profile.measure == Measure::Wall {
        return None;
    }
    let half = (info.wall_nanos - info.cpu_nanos()) / 2;
    let has_waited = match info.watched {
        true => Some(profile.queued_nanos < half),
        false => info.blocked_nanos.map(|blocked| blocked >= half),
    };
    Some((format!("it was on a CPU for {} of the time", percent(busy)), has_waited))
}

fn off_cpu(profile: &Profile) -> Option<String> {
    let (on_cpu, has_waited) = mostly_off_cpu(profile)?;
    let advice = match profile.info.watched {
        true => "Add `--wall` to see where.",
        false => "To see where, add `--wall` to `rgmon run`, or to `rgmon dump --seconds N`.",
    };
    match has_waited {
        Some(true) => Some(format!("The program mostly waited: {on_cpu}. {advice}")),
        Some(false) => None,
        None => Some(format!(
            "Either the program mostly waited, or other work had the CPUs: {on_cpu}. {advice}"
        )),
    }
}

fn crowded(profile: &Profile) -> Option<String> {
    let queued = profile.queued_nanos;
    if queued > NOTICEABLE_NANOS && queued > profile.measured_nanos() / 4 {
        let queued = time(queued);
        return Some(format!(
            "Threads were ready to run for {queued}, but had no CPU. That is not waiting."
        ));
    }
    let (on_cpu, has_waited) = mostly_off_cpu(profile)?;
    (has_waited == Some(false))
        .then(|| format!("The program was ready to run, but other work had the CPUs: {on_cpu}."))
}

fn cut_waits(profile: &Profile) -> Option<String> {
    let is_cut = |stack: &&Stack| {
        stack.frames.last().is_some_and(|it| profile.functions[it.function].marks_a_cut_stack())
    };
    let waits =
        || profile.stacks.iter().chain(&profile.waits).filter(|it| it.state != State::Running);
    let cut: f64 = waits().filter(is_cut).map(|stack| stack.nanos as f64).sum();
    let share = cut / waits().map(|stack| stack.nanos as f64).sum::<f64>().max(1.0);
    (share >= 0.01).then(|| {
        format!(
            "{} of the waiting has stacks that could not be finished, mostly in code without \
             unwind tables. They end in {}.",
            percent(share),
            mark::TRUNCATED
        )
    })
}

fn missing_samples(profile: &Profile) -> Option<String> {
    let (sampled, used) = (profile.unfiltered_nanos, profile.info.cpu_nanos());
    (used > 5 * NOTICEABLE_NANOS && sampled < used / 2).then(|| {
        format!("Samples account for only {} of {} of CPU time.", time(sampled), time(used))
    })
}

fn not_sampled(profile: &Profile) -> Option<String> {
    let nanos = profile.functions.iter().find(|it| it.name == NOT_SAMPLED)?.total_nanos;
    (profile.share(nanos) >= NOTICEABLE_SHARE).then(|| {
        format!(
            "{NOT_SAMPLED} is the CPU time of processes that gave no profile. For its stacks, start \
             the program with `rgmon run`, or with RGMON_ALWAYS=1 and librgmon.so in LD_PRELOAD. A \
             static one must be linked with `rgmon flags --static`."
        )
    })
}

fn not_in_place(profile: &Profile) -> Option<String> {
    let (info, share) = (&profile.info, profile.share_through_hook);
    (info.functions_only && !info.estimated && share >= NOTICEABLE_SHARE).then(|| {
        format!(
            "{} of the calls went through the hook, which is exact but slower than counting in \
             place. For that, compile with {}, as `rgmon flags --count functions` does.",
            percent(share),
            ROOM_FLAGS.join(" ")
        )
    })
}

fn counting_cost(profile: &Profile) -> Option<String> {
    let is_large = profile.profiler_share() >= NOTICEABLE_SHARE && !profile.info.functions_only;
    (is_large && profile.info.samples >= FEW_SAMPLES && profile.calls().is_some()).then(|| {
        "The profiler's time is the cost of counting calls, which slows small functions most. \
         `rgmon run --count functions` has little of it, and `--no-counts` none."
            .into()
    })
}

fn library_calls(profile: &Profile) -> Option<String> {
    profile.info.lib_calls.as_ref().map(|_| {
        "Library calls are counted where they leave a module. Calls within one library, calls that \
         the compiler expanded, and calls through a pointer are not seen."
            .into()
    })
}

fn unmatched_imports(profile: &Profile) -> Option<String> {
    let names = Some(&profile.unmatched_imports).filter(|names| !names.is_empty())?;
    Some(format!(
        "No call of `{}` was counted. Check the spelling; a C++ function is listed by its mangled \
         name, and `*` matches anything.",
        names.join("` or `")
    ))
}

/// Names the modules whose code without symbols has much of the time.
fn nameless_code(profile: &Profile, next_step: &NextStep) -> Option<String> {
    let mut shares = vec![0.0; profile.modules.len()];
    for function in profile.functions.iter().take_while(|function| function.self_nanos > 0) {
        if profile.is_nameless(function) {
            shares[function.module] += profile.share(function.self_nanos);
        }
    }
    let names: Vec<&str> = (profile.modules.iter().zip(shares))
        .filter(|(module, share)| module.path.has_root() && *share >= NOTICEABLE_SHARE)
        .map(|(module, _)| &*module.name)
        .collect();
    (!names.is_empty()).then(|| {
        format!(
            "There is code without symbols in {}. For names, install the debug package, or give \
             an unstripped copy to {}.",
            names.join(" and "),
            next_step.report("--exe COPY")
        )
    })
}

/// Names the user's functions that the libraries work for, if those have most of the time.
fn library_time(profile: &Profile, next_step: &NextStep) -> Option<String> {
    let mut times = HashMap::<FunctionId, u64>::default();
    for (owner, nanos) in profile.owners().into_values().flatten() {
        times.entry(owner).and_modify(|sum| *sum = sum.saturating_add(nanos)).or_insert(nanos);
    }
    let mut owners: Vec<_> = times.into_iter().collect();
    owners.sort_by_key(|&(id, nanos)| (Reverse(nanos), id));
    let share: f64 = owners.iter().map(|(_, nanos)| profile.share(*nanos)).sum();
    let named = owners.iter().take(MOST_OWNERS_NAMED).map(|&(id, nanos)| {
        format!("{} ({})", profile.functions[id].name, percent(profile.share(nanos)))
    });
    (share > 0.5).then(|| {
        format!(
            "Libraries have {} of the time, most of all for {}. {} gives it to such callers.",
            percent(share),
            named.collect::<Vec<_>>().join(" and "),
            next_step.report("--my-code")
        )
    })
}

fn estimated(profile: &Profile) -> Option<String> {
    let totals = match profile.info.functions_only {
        true => "This one has no callers either, so a total is only the function's own time.",
        false => "Times marked ~ are estimates that take all calls of a function to cost the same.",
    };
    let lacks = "A gmon.out has no stacks and no time in libraries.";
    profile.info.estimated.then(|| format!("{lacks} {totals}"))
}

fn paused(profile: &Profile) -> Option<String> {
    profile.info.paused.then(|| "Profiling was paused when this profile was written.".into())
}

fn lost_calls(profile: &Profile) -> Option<String> {
    let count = Some(profile.info.lost_calls).filter(|count| *count > 0)?;
    Some(format!("{} could not be counted, as memory ran out.", counted(count, "call", "calls")))
}

fn shortened_stacks(profile: &Profile) -> Option<String> {
    let count = Some(profile.info.shortened_samples).filter(|count| *count > 0)?;
    let samples = counted(count, "sample", "samples");
    Some(format!("The stack store was full, so {samples} lack outer frames."))
}
