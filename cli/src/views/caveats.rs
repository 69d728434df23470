//! The sentences under a report, on what could mislead its reader.

use foldhash::{HashMap, HashSet};
use rgmon_common::format::mark;

use super::sampling;
use crate::model::{Measure, Profile, Stack, State};
use crate::raw::NOT_SAMPLED;
use crate::text::units::{self, counted, percent};

/// Below this, a share of 10% is uncertain by about a third of itself.
const FEW_SAMPLES: u64 = 100;
/// Start-up alone can make a shorter run look idle.
const NOTICEABLE_NANOS: u64 = 100_000_000;
const NOTICEABLE_SHARE: f64 = 0.1;
const MOST_PIDS_NAMED: usize = 8;

pub fn caveats(profile: &Profile) -> Vec<String> {
    let topics = [
        some_processes(profile),
        filtered(profile),
        sampling::in_step(profile),
        few_samples(profile),
        sampling::unsampled(profile),
        sampling::page_faults(profile),
        idle_threads(profile),
    ];
    topics.into_iter().flatten().chain(run_caveats(profile)).collect()
}

/// The caveats on the run itself, which hold for any choice of its threads and processes.
pub fn run_caveats(profile: &Profile) -> Vec<String> {
    let topics = [
        stretch_covered(profile),
        ended_by_signal(profile),
        cut_short(profile),
        several_jobs(profile),
        off_cpu(profile),
        queued(profile),
        cut_waits(profile),
        missing_samples(profile),
        not_sampled(profile),
        counting_cost(profile),
        library_calls(profile),
        unmatched_imports(profile),
    ];
    topics.into_iter().flatten().chain(nameless_code(profile)).chain(losses(profile)).collect()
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

/// About how many samples the figures rest on.
fn samples_shown(profile: &Profile) -> u64 {
    (profile.samples() as f64 * kept_share(profile)).round() as u64
}

fn some_processes(profile: &Profile) -> Option<String> {
    let others = counted(profile.processes_left_out, "other process", "other processes");
    (profile.processes_left_out > 0)
        .then(|| format!("The filter leaves out the time and calls of {others}."))
}

fn stretch_covered(profile: &Profile) -> Option<String> {
    let timeline = profile.info.timeline?;
    let [start, end] = [timeline.start, timeline.end]
        .map(|it| format!("{} s ({})", timeline.seconds(it), units::time_of_day(it)));
    if timeline.is_window {
        return Some(format!(
            "This is only the time from {start} to {end}. Calls have no times, so they are left out."
        ));
    }
    timeline
        .lacks_older_times()
        .then(|| format!("The timeline starts at {start}. Older time is only in the totals."))
}

fn ended_by_signal(profile: &Profile) -> Option<String> {
    profile.info.signal.as_ref().map(|signal| format!("The program was cut short by {signal}."))
}

fn cut_short(profile: &Profile) -> Option<String> {
    let all = Some(&profile.info.cut_short).filter(|pids| !pids.is_empty())?;
    let pids: Vec<String> = all.iter().take(MOST_PIDS_NAMED).map(u32::to_string).collect();
    Some(format!(
        "{} (pid {}{}) ended without a last profile, as after SIGKILL or a raw exit. Up to 0.25 s \
         or a tenth of the CPU time of each is missing.",
        counted(all.len() as u64, "process", "processes"),
        pids.join(", "),
        if all.len() > pids.len() { ", …" } else { "" },
    ))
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
    if profile.sampled_nanos == 0 {
        let sentence = "Too few samples: none was taken, so there are no times.";
        return (profile.idle_nanos == 0).then(|| sentence.into());
    }
    let samples = samples_shown(profile);
    // The kernel's clocks give the CPU time of a process that has no samples.
    let is_by_clock = profile.info.has_only_waits() && profile.wait_nanos == 0;
    (samples < FEW_SAMPLES && !is_by_clock).then(|| {
        format!(
            "Too few samples ({samples}) for the shares to be more than rough. Profile more \
             work: a larger input, a longer time, or `rgmon run --repeat N`."
        )
    })
}

fn idle_threads(profile: &Profile) -> Option<String> {
    let idle = profile.threads.iter().filter(|thread| thread.is_idle).count() as u64;
    (idle > 0).then(|| {
        let (threads, time) =
            (counted(idle, "idle thread", "idle threads"), time(profile.idle_nanos));
        format!("{threads} only waited, for {time} in all. That is left out; `--idle` shows it.")
    })
}

/// Says so if a profile of CPU time misses most of the story.
fn off_cpu(profile: &Profile) -> Option<String> {
    let info = &profile.info;
    let busy = info.busy_share().filter(|&busy| busy < 0.5)?;
    if info.wall_nanos <= NOTICEABLE_NANOS || profile.measure == Measure::Wall {
        return None;
    }
    let on_cpu = format!("it was on a CPU for {} of the time", percent(busy));
    let advice = "To see where, add `--wall` to `rgmon run`, or to `rgmon dump --seconds N`.";
    let off_cpu_nanos = info.wall_nanos - info.cpu_nanos();
    if info.watched {
        let sentence = format!("The program mostly waited: {on_cpu}. Add `--wall` to see where.");
        return (profile.queued_nanos < off_cpu_nanos / 2).then_some(sentence);
    }
    Some(match info.blocked_nanos {
        Some(blocked) if blocked < off_cpu_nanos / 2 => {
            format!("The program was ready to run, but other work had the CPUs: {on_cpu}.")
        }
        Some(_) => format!("The program mostly waited: {on_cpu}. {advice}"),
        None => format!(
            "Either the program mostly waited, or other work had the CPUs: {on_cpu}. {advice}"
        ),
    })
}

fn queued(profile: &Profile) -> Option<String> {
    let queued = profile.queued_nanos;
    (queued > NOTICEABLE_NANOS && queued > profile.measured_nanos() / 4).then(|| {
        let queued = time(queued);
        format!("Threads were ready to run for {queued}, but had no CPU. That is not waiting.")
    })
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

fn counting_cost(profile: &Profile) -> Option<String> {
    let is_large = profile.profiler_share() >= NOTICEABLE_SHARE;
    (is_large && samples_shown(profile) >= FEW_SAMPLES && profile.calls().is_some()).then(|| {
        "The profiler's time is the cost of counting calls, which slows small functions most. \
         `rgmon run --no-counts` gives times without it."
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

/// Code without symbols has a row `[prog]`, or one like `prog+0x1a40` for each function.
fn nameless_code(profile: &Profile) -> impl Iterator<Item = String> {
    let mut nameless = vec![0.0; profile.modules.len()];
    for function in profile.functions.iter().take_while(|function| function.self_nanos > 0) {
        let module = &profile.modules[function.module].name;
        let is_address = function.name.strip_prefix(module).is_some_and(|it| it.starts_with("+0x"));
        if is_address || function.name == format!("[{module}]") {
            nameless[function.module] += profile.share(function.self_nanos);
        }
    }
    let modules = profile.modules.iter().zip(nameless);
    let large =
        modules.filter(|(module, share)| module.path.has_root() && *share >= NOTICEABLE_SHARE);
    large.map(|(module, _)| {
        format!(
            "[{}] is code without symbols. For names, install its debug package or give an \
             unstripped copy to `--exe`.",
            module.name
        )
    })
}

/// What the file's format or the runtime could not record.
fn losses(profile: &Profile) -> Vec<String> {
    let info = &profile.info;
    let mut caveats = Vec::new();
    if info.estimated {
        caveats.push(
            "A gmon.out has no stacks and no time in libraries. Times marked ~ are estimates \
             that take all calls of a function to cost the same."
                .into(),
        );
    }
    if info.paused {
        caveats.push("Profiling was paused when this profile was written.".into());
    }
    if info.lost_calls > 0 {
        let calls = counted(info.lost_calls, "call", "calls");
        caveats.push(format!("{calls} could not be counted, as memory ran out."));
    }
    if info.shortened_samples > 0 {
        let samples = counted(info.shortened_samples, "sample", "samples");
        caveats.push(format!("The stack store was full, so {samples} lack outer frames."));
    }
    caveats
}
