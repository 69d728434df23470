//! What a profile's figures measure, and which stacks count towards that.
//!
//! Views read `stacks`, `self_nanos` and `total_nanos`, and need not know which measure these
//! are in. This file makes that choice once, for all of them.

use std::ops::Range;

use clap::ValueEnum;
use foldhash::HashMap;
use rgmon_common::format::mark;

use super::idle::Verdict;
use super::{Frame, Options, Profile, Stack, State, Wait};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Measure {
    /// CPU time
    #[default]
    Cpu,
    /// Counted calls
    Calls,
    /// CPU time and waiting together
    Wall,
}

impl Measure {
    /// Its name in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Cpu => "CPU time",
            Self::Calls => "calls",
            Self::Wall => "CPU time and waiting",
        }
    }
}

/// Which frame of a waiting stack gets the self time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaitLeaf {
    /// The function that made the system call, which is mostly in libc.
    #[default]
    SystemCall,
    /// An added frame that names the kind and target, such as `[disk: /data/wal]`.
    Reason,
    /// The innermost function of the user's own.
    OwnCode,
}

impl Profile {
    /// Leaves in `stacks` only what the measure counts in the window, and fills in `waits` on request.
    pub(super) fn apply_measure(
        &mut self,
        options: &Options,
        window: Option<&Range<u64>>,
        verdict: Option<&Verdict>,
    ) {
        if options.profiler_apart {
            self.set_profiler_aside();
        }
        let is_waiting = |state: &State| matches!(state, State::Waiting(_));
        if options.keep_waits {
            self.waits = self.stacks.iter().filter(|it| is_waiting(&it.state)).cloned().collect();
        }
        if options.measure != Measure::Wall {
            self.stacks.retain(|stack| !is_waiting(&stack.state));
        }
        // Whoever asks for certain threads or functions wants to see all of their time.
        if options.looks_for_idle_threads() && self.calls_match_time {
            self.find_idle_stacks(verdict);
        }
        // Only now, or a thread that is stuck for the whole window would seem idle.
        if let Some(window) = window {
            self.keep_window(window);
        }
        if !options.idle {
            self.set_idle_stacks_aside();
        }
        self.profiler_nanos =
            self.profiler_stacks.iter().map(|stack| stack.nanos).fold(0, u64::saturating_add);
        if !options.keep_set_aside {
            self.profiler_stacks.clear();
        }
    }

    /// Runs after the filters that hide functions, so that an added frame is never hidden.
    pub(super) fn set_wait_leaves(&mut self, leaf: WaitLeaf) {
        let mut stacks = std::mem::take(&mut self.stacks);
        let mut marks = HashMap::<Wait, Frame>::default();
        for stack in &mut stacks {
            let State::Waiting(wait) = &stack.state else { continue };
            match leaf {
                WaitLeaf::SystemCall => {}
                WaitLeaf::Reason => {
                    let mark = marks.entry(wait.clone());
                    let mark = mark.or_insert_with(|| self.add_mark(&format!("[{wait}]")));
                    stack.frames.insert(0, *mark);
                }
                WaitLeaf::OwnCode => {
                    let system_frames = stack.frames.len() - self.own_frames(&stack.frames).len();
                    stack.frames.drain(..system_frames);
                }
            }
        }
        self.stacks = stacks;
    }

    /// `frames` from the innermost one of the user's own, or all of them if there is none.
    pub fn own_frames<'a>(&self, frames: &'a [Frame]) -> &'a [Frame] {
        let is_own = |frame: &Frame| !self.is_system_code(&self.functions[frame.function]);
        &frames[frames.iter().position(is_own).unwrap_or(0)..]
    }

    /// Takes the CPU time spent in the profiler out of the stacks, and so out of every total.
    fn set_profiler_aside(&mut self) {
        let is_profiler =
            |stack: &mut Stack| self.functions[stack.frames[0].function].name == mark::PROFILER;
        self.profiler_stacks = self.stacks.extract_if(.., is_profiler).collect();
    }
}
