//! Narrows a profile down to what the user asked about.

use anyhow::{Result, ensure};
use clap::Args;
use regex::Regex;

use super::{
    CallSite, Dimension, Frame, Function, FunctionId, Measure, Moment, Profile, RunInfo, Thread,
    Times, WaitLeaf,
};

const HIDDEN: &str = "[hidden]";

/// How to turn a raw profile into a model. The default keeps everything.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters and names")]
pub struct Options {
    /// Keep only time spent in or below functions that match
    #[arg(long, value_name = "RE")]
    pub focus: Vec<Regex>,
    /// Leave out functions that match; their time goes to the nearest caller left
    #[arg(long, value_name = "RE")]
    pub hide: Vec<Regex>,
    /// Likewise for all functions of the modules that match
    #[arg(long, value_name = "RE")]
    pub hide_module: Vec<Regex>,
    /// Likewise for system libraries, system headers and the profiler
    #[arg(long)]
    pub my_code: bool,
    /// Keep only this thread's time, by id or by name
    #[arg(long, value_name = "TID")]
    pub thread: Vec<String>,
    /// Keep only the time after S: seconds from the start, from the end if negative, or a time of day
    #[arg(long, value_name = "S", allow_hyphen_values = true)]
    pub from: Option<Moment>,
    /// Keep only the time before S; with either of the two, calls are left out
    #[arg(long, value_name = "S", allow_hyphen_values = true)]
    pub to: Option<Moment>,
    /// Keep only this process's time and calls; HOST:PID tells equal PIDs apart
    #[arg(long, value_name = "PID")]
    pub process: Vec<String>,
    /// Keep only the time and calls of these ranks of an MPI or Slurm job, as in 0,3
    #[arg(long, value_name = "N", value_delimiter = ',')]
    pub rank: Vec<u32>,
    /// Show parameters and template arguments in C++ and Rust names
    #[arg(long)]
    pub full_names: bool,
    /// Keep compiler clones (f.part.0, f.isra.0, f.cold) apart from their function
    #[arg(long)]
    pub no_fold: bool,
    /// Keep the threads that only waited, which are otherwise summed in one line
    #[arg(long)]
    pub idle: bool,

    #[arg(skip)]
    pub measure: Measure,
    #[arg(skip)]
    pub wait_leaf: WaitLeaf,
    /// Fill in `Profile::waits`, and the figures on waiting of functions and threads.
    #[arg(skip)]
    pub keep_waits: bool,
    /// Take the profiler's own time out of the stacks, so that only the program's is ranked.
    #[arg(skip)]
    pub profiler_apart: bool,
    /// Fill in `Profile::profiler_stacks` and `Thread::idle_stacks`, for a reader that decides for
    /// itself what to leave out.
    #[arg(skip)]
    pub keep_set_aside: bool,
    /// The names or expressions of the functions that views are about. These are not hidden.
    #[arg(skip)]
    pub subjects: Vec<String>,
    /// Frames to add outside every stack, innermost first.
    #[arg(skip)]
    pub roots: Vec<Dimension>,
}

impl Options {
    /// For a summary of a profile that was just taken: with its waiting, if it has any.
    pub fn for_summary(info: &RunInfo) -> Self {
        let measure = if info.watched { Measure::Wall } else { Measure::Cpu };
        Self { measure, wait_leaf: WaitLeaf::OwnCode, profiler_apart: true, ..Self::default() }
    }

    pub(super) fn looks_for_idle_threads(&self) -> bool {
        self.measure == Measure::Wall && (!self.idle || self.keep_set_aside)
    }

    /// Fails if `--thread` or `--focus` matches nothing, as that is usually a typo.
    pub fn check_matches(&self, profile: &Profile) -> Result<()> {
        for wanted in &self.thread {
            let found = profile.threads.iter().any(|thread| thread.is_named(wanted));
            ensure!(found, "no thread is `{wanted}`; `rgmon report --threads` lists them");
        }
        if let Some(pattern) = self.focus.first() {
            let when = if profile.is_window() { " in this stretch of time" } else { "" };
            ensure!(!profile.functions.is_empty(), "no function matches `{pattern}`{when}");
        }
        Ok(())
    }
}

impl Thread {
    /// Whether `wanted` is its id or its name.
    fn is_named(&self, wanted: &str) -> bool {
        self.tid.is_some_and(|tid| wanted.parse() == Ok(tid)) || self.name == wanted
    }
}

impl Function {
    pub fn matches(&self, pattern: &Regex) -> bool {
        self.names().any(|name| pattern.is_match(name))
    }

    /// Every name by which a user may ask for it.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name, &self.full_name].into_iter().chain(&self.aliases).map(String::as_str)
    }
}

impl CallSite {
    /// The calls of an inlined function that is left out are those of the one that holds it.
    fn keep_callers(&mut self, is_kept: impl Fn(FunctionId) -> bool) {
        let callers = self.caller.iter().chain(&self.holders).copied();
        let mut kept = callers.filter(|frame| is_kept(frame.function));
        (self.caller, self.holders) = (kept.next(), kept.collect());
    }
}

impl Profile {
    /// Applies the filters that drop whole stacks.
    pub(super) fn select(&mut self, options: &Options) {
        if !options.thread.is_empty() {
            self.keep_threads(&options.thread);
        }
        if !options.focus.is_empty() {
            self.focus(&options.focus);
        }
    }

    fn keep_threads(&mut self, wanted: &[String]) {
        let kept: Vec<bool> = (self.threads.iter())
            .map(|thread| wanted.iter().any(|wanted| thread.is_named(wanted)))
            .collect();
        self.stacks.retain(|stack| kept[stack.thread]);
        for (thread, _) in self.threads.iter_mut().zip(kept).filter(|(_, is_kept)| !is_kept) {
            (thread.queued_nanos, thread.queued_times) = (0, Times::default());
        }
        self.keep_calls_of(vec![false; self.functions.len()]);
    }

    fn focus(&mut self, patterns: &[Regex]) {
        let mut below: Vec<bool> = (self.functions.iter())
            .map(|function| patterns.iter().any(|pattern| function.matches(pattern)))
            .collect();
        self.stacks.retain(|stack| stack.frames.iter().any(|frame| below[frame.function]));
        // Functions too quick to be sampled are found through the counted calls.
        let mut callees = vec![Vec::new(); below.len()];
        for site in &self.call_sites {
            let callers = site.caller.iter().chain(&site.holders).map(|frame| frame.function);
            for caller in callers.map(|caller| site.through.unwrap_or(caller)) {
                callees[caller].push(site.callee);
            }
        }
        let mut pending: Vec<usize> = (0..below.len()).filter(|&id| below[id]).collect();
        while let Some(caller) = pending.pop() {
            let fresh = |&&callee: &&usize| !std::mem::replace(&mut below[callee], true);
            pending.extend(callees[caller].iter().filter(fresh));
        }
        self.keep_calls_of(below);
        self.is_focused = true;
    }

    /// Keeps the calls of `kept` functions and of those in the remaining stacks.
    fn keep_calls_of(&mut self, mut kept: Vec<bool>) {
        for frame in self.stacks.iter().flat_map(|stack| &stack.frames) {
            kept[frame.function] = true;
        }
        self.call_sites.retain(|site| kept[site.callee]);
        for site in &mut self.call_sites {
            site.keep_callers(|function| kept[function]);
        }
        self.calls_match_time = false;
    }

    /// Applies the filters that take frames out of stacks.
    pub(super) fn hide(&mut self, options: &Options) {
        if options.hide.is_empty() && options.hide_module.is_empty() && !options.my_code {
            return;
        }
        let is_hidden = |function: &Function| {
            let module = &self.modules[function.module].name;
            options.hide.iter().any(|pattern| function.matches(pattern))
                || options.hide_module.iter().any(|pattern| pattern.is_match(module))
                || options.my_code && self.is_system_code(function)
        };
        let mut hidden: Vec<bool> = self.functions.iter().map(is_hidden).collect();
        let spared: Vec<_> =
            options.subjects.iter().flat_map(|subject| self.spared_by(subject, &hidden)).collect();
        spared.into_iter().for_each(|id| hidden[id] = false);
        let nothing_left = self.add_mark(HIDDEN);
        for stack in self.stacks.iter_mut().chain(&mut self.waits).chain(&mut self.profiler_stacks)
        {
            stack.frames.retain(|frame| !hidden[frame.function]);
            if stack.frames.is_empty() {
                stack.frames.push(nothing_left);
            }
        }
        self.call_sites.retain(|site| !hidden[site.callee]);
        for site in &mut self.call_sites {
            site.keep_callers(|function| !hidden[function]);
        }
    }

    /// Adds a function that stands for no code, such as `[hidden]`, and returns a frame of it.
    pub(super) fn add_mark(&mut self, name: &str) -> Frame {
        let module = self.modules.len() - 1;
        let (name, full_name) = (name.into(), name.into());
        self.functions.push(Function { name, full_name, module, ..Function::default() });
        Frame { function: self.functions.len() - 1, source: None, inlined: false }
    }
}
