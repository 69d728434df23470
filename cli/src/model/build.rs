//! Builds the model from a raw profile.

use super::places::Places;
use super::{Options, Profile, Stack, Thread};
use crate::interner::Interner;
use crate::raw::{RawProfile, ThreadLabel};

impl Profile {
    /// The model of a profile that `Symbolizer::name` has seen.
    pub fn new(raw: &RawProfile, options: &Options) -> Self {
        let places = Places::new(raw, options);
        let (stacks, threads) = stacks_and_threads(raw, &places);
        let mut profile = Self {
            info: raw.info.clone(),
            unfiltered_nanos: stacks.iter().map(|stack| stack.nanos).fold(0, u64::saturating_add),
            calls_match_time: true,
            stacks,
            threads,
            ..places.finish(options)
        };
        if profile.info.estimated {
            profile.estimate_callers();
        }
        profile.filter(options);
        profile.tally();
        profile
    }
}

fn stacks_and_threads(raw: &RawProfile, places: &Places) -> (Vec<Stack>, Vec<Thread>) {
    let mut threads = Vec::<Thread>::new();
    let mut identities = Interner::default();
    let mut stacks = Vec::with_capacity(raw.stacks.len());
    for stack in &raw.stacks {
        let ThreadLabel { tid, name } = &stack.thread;
        let thread = identities.add((*tid, tid.is_none().then_some(name)));
        if thread == threads.len() {
            threads.push(Thread { tid: *tid, name: name.to_string(), nanos: 0 });
        }
        let (frames, run) = (places.frames_of(&stack.frames), raw.info.run_index(stack.run));
        stacks.push(Stack { frames, thread, nanos: stack.nanos, run });
    }
    (stacks, threads)
}
