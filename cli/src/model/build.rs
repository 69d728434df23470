//! Builds the model from a raw profile.

use super::idle::Verdict;
use super::places::Places;
use super::{Measure, Occupation, Options, ProcessId, Profile, Stack, State, Thread, processes};
use crate::binary::names::openmp;
use crate::interner::Interner;
use crate::raw::{RawProfile, ThreadLabel};

impl Profile {
    /// The model of a profile that `Symbolizer::name` has seen.
    pub fn new(raw: &RawProfile, options: &Options) -> Self {
        let Some(kept) = options.selected_processes(&raw.info) else {
            return Self::build(raw, options, None);
        };
        let verdict = options.looks_for_idle_threads().then(|| {
            let whole = Self::build(
                raw,
                &Options { idle: false, from: None, to: None, ..options.clone() },
                None,
            );
            Verdict::new(&whole, &kept)
        });
        let mut profile = Self::build(&raw.subset(&kept, false), options, verdict.as_ref());
        profile.processes_left_out = raw.info.processes.saturating_sub(profile.info.processes);
        profile.keep_process_names(&raw.info, &kept);
        profile
    }

    fn build(raw: &RawProfile, options: &Options, verdict: Option<&Verdict>) -> Self {
        let places = Places::new(raw, options);
        let window = options.window(&raw.info).ok().flatten();
        let info = window.as_ref().map_or_else(|| raw.info.clone(), |it| raw.info_within(it));
        let (processes, process_ids) = processes::list(raw, &info);
        let keeps_waits = options.keep_waits || options.measure == Measure::Wall;
        let has_openmp = raw.mappings.iter().any(|it| openmp::is_runtime_library(&it.name()));
        let is_kept = |state: &State| match state {
            State::Running => true,
            // Where a thread waits for its OpenMP workers tells who their callers are.
            State::Waiting(_) => keeps_waits || has_openmp,
            State::Queued => keeps_waits,
        };
        let (stacks, threads) = stacks_and_threads(raw, &places, &process_ids, is_kept);
        let time = |is_counted: fn(&State) -> bool| {
            let stacks = raw.stacks.iter().filter(|stack| is_counted(&stack.state));
            let nanos = stacks.map(|it| window.as_ref().map_or(it.nanos, |to| it.times.within(to)));
            nanos.fold(0, u64::saturating_add)
        };
        let mut profile = Self {
            info,
            measure: options.measure,
            unfiltered_nanos: time(|state| *state == State::Running),
            wait_nanos: time(|state| matches!(state, State::Waiting(_))),
            queued_nanos: time(|state| *state == State::Queued),
            calls_match_time: true,
            unmatched_imports: raw.unmatched_imports(),
            stacks,
            threads,
            processes,
            process_ids,
            ..places.finish()
        };
        if profile.info.estimated {
            profile.estimate_callers();
        }
        profile.judge_sampling();
        profile.find_occupations();
        profile.link_openmp_regions();
        profile.note_named_subjects(&options.subjects);
        profile.select(options);
        profile.apply_measure(options, window.as_ref(), verdict);
        profile.hide(options);
        profile.set_wait_leaves(options.wait_leaf);
        options.roots.iter().for_each(|&dimension| profile.add_root_frames(dimension));
        profile.tally();
        profile
    }
}

fn stacks_and_threads(
    raw: &RawProfile,
    places: &Places,
    process_ids: &[ProcessId],
    is_kept: impl Fn(&State) -> bool,
) -> (Vec<Stack>, Vec<Thread>) {
    let mut threads = Vec::<Thread>::new();
    let mut identities = Interner::default();
    let mut stacks = Vec::with_capacity(raw.stacks.len());
    for stack in raw.stacks.iter().filter(|stack| is_kept(&stack.state)) {
        // Threads with no id are told apart by name.
        let ThreadLabel { process, tid, name } = &stack.thread;
        let process = processes::id_of(process_ids, *process);
        let thread = identities.add((process, *tid, tid.is_none().then_some(name)));
        if thread == threads.len() {
            threads.push(Thread {
                process,
                tid: *tid,
                name: name.to_string(),
                ..Thread::default()
            });
        }
        if stack.state == State::Queued {
            let queued = &mut threads[thread].queued_nanos;
            *queued = queued.saturating_add(stack.nanos);
            threads[thread].queued_times.add(&stack.times);
            continue;
        }
        stacks.push(Stack {
            frames: places.frames_of(&stack.frames),
            thread,
            nanos: stack.nanos,
            times: stack.times.clone(),
            run: raw.info.run_index(stack.run),
            state: stack.state.clone(),
            sampling: stack.sampling,
            region: None,
            occupation: Occupation::Work,
        });
    }
    (stacks, threads)
}
