//! Builds the model from a raw profile.

use super::places::Places;
use super::{Measure, Options, Profile, Stack, State, Thread};
use crate::interner::Interner;
use crate::raw::{RawProfile, ThreadLabel};

impl Profile {
    /// The model of a profile that `Symbolizer::name` has seen.
    pub fn new(raw: &RawProfile, options: &Options) -> Self {
        let places = Places::new(raw, options);
        let keeps_waits = options.keep_waits || options.measure == Measure::Wall;
        let (stacks, threads) = stacks_and_threads(raw, &places, keeps_waits);
        let time = |is_counted: fn(&State) -> bool| {
            let stacks = raw.stacks.iter().filter(|stack| is_counted(&stack.state));
            stacks.map(|stack| stack.nanos).fold(0, u64::saturating_add)
        };
        let mut profile = Self {
            info: raw.info.clone(),
            measure: options.measure,
            unfiltered_nanos: time(|state| *state == State::Running),
            wait_nanos: time(|state| matches!(state, State::Waiting(_))),
            queued_nanos: time(|state| *state == State::Queued),
            calls_match_time: true,
            unmatched_imports: raw.unmatched_imports(),
            stacks,
            threads,
            ..places.finish()
        };
        if profile.info.estimated {
            profile.estimate_callers();
        }
        profile.select(options);
        profile.apply_measure(options);
        profile.hide(options);
        profile.set_wait_leaves(options.wait_leaf);
        profile.tally();
        profile
    }
}

fn stacks_and_threads(
    raw: &RawProfile,
    places: &Places,
    keeps_waits: bool,
) -> (Vec<Stack>, Vec<Thread>) {
    let mut threads = Vec::<Thread>::new();
    let mut identities = Interner::default();
    let mut stacks = Vec::with_capacity(raw.stacks.len());
    for stack in raw.stacks.iter().filter(|stack| keeps_waits || stack.state == State::Running) {
        // Threads with no id are told apart by name.
        let ThreadLabel { pid, tid, name } = &stack.thread;
        let pid = pid.or(raw.info.only_pid()).map(u64::from);
        let thread = identities.add((pid, *tid, tid.is_none().then_some(name)));
        if thread == threads.len() {
            threads.push(Thread { pid, tid: *tid, name: name.to_string(), ..Thread::default() });
        }
        if stack.state == State::Queued {
            let queued = &mut threads[thread].queued_nanos;
            *queued = queued.saturating_add(stack.nanos);
            continue;
        }
        stacks.push(Stack {
            frames: places.frames_of(&stack.frames),
            thread,
            nanos: stack.nanos,
            run: raw.info.run_index(stack.run),
            state: stack.state.clone(),
        });
    }
    (stacks, threads)
}
