//! The profile that views see: functions, calls and stacks, with no addresses left.

mod balance;
mod build;
mod commands;
mod dimension;
mod estimate;
mod filter;
mod functions;
mod idle;
mod measure;
mod occupation;
mod openmp;
mod places;
mod processes;
mod sampling;
mod slices;
mod spread;
mod start_up;
mod subjects;
mod system_code;
mod tally;
mod titles;
mod unusual;
mod window;

use std::path::PathBuf;

use rgmon_common::format::mark;
use rgmon_common::sample::Sampling;

pub use crate::raw::{RunInfo, Shares, Span, State, Text, Timeline, Times, Wait, WaitKind};
pub use balance::{Balance, Peers, Slowest};
pub use dimension::{Dimension, Group};
pub use filter::Options;
pub use measure::{Measure, WaitLeaf};
pub use occupation::Occupation;
pub use openmp::{OpenMp, RegionBalance};
pub use processes::Process;
pub use sampling::{Clocks, KernelTime};
pub use slices::{Leader, Slice, Slices};
pub use spread::{Range, Spread};
pub use start_up::StartUp;
pub use unusual::{Finding, Oddity};
pub use window::Moment;

/// Indices into the tables of a [`Profile`].
pub type FunctionId = usize;
pub type ModuleId = usize;
pub type ThreadId = usize;
pub type ProcessId = usize;
pub type FileId = usize;

/// Names and paths are as the files gave them. Pass them through [`crate::text::printable`], or
/// the escaping of the format being written.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Under `--from` and `--to`, it is that of the window, and so is all that is said of the run.
    pub info: RunInfo,
    /// What the times of stacks, functions, edges and modules are. Under `Calls`, they are CPU
    /// time.
    pub measure: Measure,
    /// The time of all stacks, which is also the sum of all functions' self time.
    pub sampled_nanos: u64,
    /// The part of that from threads that are in step with the tick.
    pub in_step_nanos: u64,
    /// `None` in a profile that does not say, and so does not tell time in the kernel apart.
    pub clocks: Option<Clocks>,
    pub has_fine_samples: bool,
    /// The whole run's sampled CPU time, waiting, and time on the run queue, before any filter.
    pub unfiltered_nanos: u64,
    pub wait_nanos: u64,
    pub queued_nanos: u64,
    /// The waiting of idle threads, and the profiler's CPU time, if these were taken out of
    /// `stacks`.
    pub idle_nanos: u64,
    pub profiler_nanos: u64,
    /// False if a filter such as `--focus` has dropped stacks. Calls cannot be filtered that way,
    /// so time per call then means nothing.
    pub calls_match_time: bool,
    /// The share of all calls of `-pg` functions that were not counted in place.
    pub share_through_hook: f64,
    /// `--focus` has kept only part of the time of some threads.
    is_focused: bool,
    /// The entries of `--lib-calls=LIST` that matched no call.
    pub unmatched_imports: Vec<String>,
    /// Those of `Options::subjects` that were a function's exact name before any filter.
    named_subjects: Vec<String>,
    /// Sorted by self time, then calls, then total time, each from the largest.
    pub functions: Vec<Function>,
    /// Sorted by caller, then callee.
    pub edges: Vec<Edge>,
    /// For a `gmon.out`, the callers in them are estimated from the counts.
    pub stacks: Vec<Stack>,
    /// All waiting stacks, whether or not the measure counts them. These, and the figures on
    /// waiting of functions and threads, are filled in only under `Options::keep_waits`.
    pub waits: Vec<Stack>,
    /// The stacks behind `profiler_nanos`, under `Options::keep_set_aside`.
    pub profiler_stacks: Vec<Stack>,
    pub call_sites: Vec<CallSite>,
    pub threads: Vec<Thread>,
    /// By rank, and then by start. The pool is last, if there is one. Never empty.
    pub processes: Vec<Process>,
    /// For each of `info.process_list()`, its place in `processes`. One more entry follows, for the
    /// samples that name no process.
    process_ids: Vec<ProcessId>,
    /// How many processes `--process` and `--rank` have left out. All else, `info` included, is
    /// then as if the profile had never held them.
    pub processes_left_out: u64,
    /// The executable is first. The last has an empty path, and holds generated code and *marks*:
    /// frames such as `[truncated]`, which stand for no function.
    pub modules: Vec<Module>,
    /// Paths of source files.
    pub files: Vec<Text>,
    pub openmp: OpenMp,
}

#[derive(Clone, Debug, Default)]
pub struct Function {
    /// The name to show. Functions of one module have different names.
    pub name: String,
    /// With parameters and template arguments.
    pub full_name: String,
    /// The names of the other functions that the linker folded into this one.
    pub aliases: Vec<String>,
    /// By its name, it is from the standard library of C++, Rust, Ada or OCaml.
    pub standard_library: bool,
    pub module: ModuleId,
    /// The lowest of its source lines that occur in the profile.
    pub source: Option<SourceLine>,
    pub self_nanos: u64,
    /// With callees. Recursion is counted once.
    pub total_nanos: u64,
    /// The part of the self time that was in the kernel.
    pub kernel: KernelTime,
    /// The part of the total time from threads that are in step with the tick.
    pub in_step_nanos: u64,
    /// Self and total time for all waiting, whatever the measure.
    pub self_wait_nanos: u64,
    pub total_wait_nanos: u64,
    /// All calls, recursive ones included. `None` where the code has no hook.
    pub calls: Option<u64>,
    /// The calls that came from the function itself.
    pub recursive_calls: u64,
    /// Stacks show that it calls itself, but only all its calls together were counted.
    pub has_uncounted_recursion: bool,
    /// It was inlined somewhere, and calls of those copies are not counted.
    pub inlined: bool,
    /// It ends in a jump to another function, whose time is missing from its total.
    pub tail_calls: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Edge {
    pub caller: FunctionId,
    pub callee: FunctionId,
    /// `None` if the edge was only seen in stacks.
    pub calls: Option<u64>,
    /// Time in the callee and below it when called from this caller, counted once a stack.
    pub nanos: u64,
    /// The function that the caller really called, and that jumped on to the callee.
    pub through: Option<FunctionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine {
    pub file: FileId,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: FunctionId,
    pub source: Option<SourceLine>,
    /// The compiler inlined this frame into the next.
    pub inlined: bool,
}

/// Several stacks may have the same frames.
#[derive(Clone, Debug)]
pub struct Stack {
    /// Innermost first; never empty.
    pub frames: Vec<Frame>,
    pub thread: ThreadId,
    pub nanos: u64,
    /// When it had that time, as far as `info.timeline` reaches.
    pub times: Times,
    /// Which of the runs of `--repeat`; less than `info.runs()`.
    pub run: usize,
    /// Never `Queued`.
    pub state: State,
    pub sampling: Sampling,
    /// The OpenMP region whose own work this is, as an index of `OpenMp::regions`.
    pub region: Option<usize>,
    pub occupation: Occupation,
}

/// Counted calls from one place. Several may share a line.
#[derive(Clone, Debug)]
pub struct CallSite {
    /// `None` if the caller is hidden, or callers were not counted.
    pub caller: Option<Frame>,
    /// The functions that `caller` is inlined into at this place, innermost first.
    pub holders: Box<[Frame]>,
    pub callee: FunctionId,
    pub calls: u64,
    /// Read these with [`Profile::calls_by_process`].
    pub shares: Shares,
    pub through: Option<FunctionId>,
    pub run: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub process: ProcessId,
    /// `None` for the sum of many short threads, which are not kept apart, and in a `gmon.out`.
    pub tid: Option<u64>,
    pub name: String,
    /// The time of its stacks.
    pub nanos: u64,
    pub wait_nanos: u64,
    pub queued_nanos: u64,
    pub queued_times: Times,
    /// Its work was in step with the tick that sampled it, so its functions' shares are estimates.
    pub is_in_step: bool,
    /// It only waited, and that waiting is not in `stacks`.
    pub is_idle: bool,
    /// Under `Options::keep_set_aside`: the indices of its main wait's stacks, if it only waited.
    pub idle_stacks: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The path's last part.
    pub name: String,
    pub path: PathBuf,
    pub build_id: String,
    pub self_nanos: u64,
    pub total_nanos: u64,
    /// The part of that from threads that are in step with the tick.
    pub in_step_nanos: u64,
    pub calls: Option<u64>,
}

pub fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}

impl Function {
    /// Whether it is the mark for missing frames. As a stack's outermost frame, it stands for
    /// callers that could not be found.
    pub fn marks_a_cut_stack(&self) -> bool {
        self.name == mark::TRUNCATED
    }
}

impl Profile {
    /// The whole run's time in the profile's measure, before any filter.
    pub fn measured_nanos(&self) -> u64 {
        let waiting = if self.measure == Measure::Wall { self.wait_nanos } else { 0 };
        self.unfiltered_nanos.saturating_add(waiting)
    }

    /// How many samples, and looks at a waiting thread, [`Self::measured_nanos`] rests on.
    pub fn observations(&self) -> u64 {
        let waiting = if self.measure == Measure::Wall { self.info.wait_samples } else { 0 };
        self.info.samples.saturating_add(waiting)
    }

    /// Whether anything is known of where the time went. The clocks alone do not tell.
    pub fn has_times(&self) -> bool {
        let is_placed = |function: &Function| {
            function.self_nanos > 0 && ![mark::UNSAMPLED, mark::PROFILER].contains(&&*function.name)
        };
        self.sampled_nanos > 0 && (self.info.samples > 0 || self.functions.iter().any(is_placed))
    }

    /// The share of the CPU time that the profiler took, whether or not it has a row.
    pub fn profiler_share(&self) -> f64 {
        let row = self.functions.iter().find(|function| function.name == mark::PROFILER);
        let nanos = row.map_or(0, |function| function.self_nanos).max(self.profiler_nanos);
        let running = self.stacks.iter().filter(|stack| stack.state == State::Running);
        let whole = running.map(|stack| stack.nanos).fold(self.profiler_nanos, u64::saturating_add);
        nanos as f64 / whole.max(1) as f64
    }

    /// `nanos` as a fraction of the sampled time.
    pub fn share(&self, nanos: u64) -> f64 {
        nanos as f64 / self.sampled_nanos.max(1) as f64
    }

    /// All counted calls, or `None` if nothing was counted.
    pub fn calls(&self) -> Option<u64> {
        self.functions.iter().filter_map(|function| function.calls).reduce(u64::saturating_add)
    }

    /// How many of a function's calls came from functions that a filter has taken out. `callers` are
    /// all the edges that reach it.
    pub fn filtered_calls(&self, id: FunctionId, callers: &[&Edge]) -> u64 {
        let known = callers.iter().filter_map(|edge| edge.calls).fold(0, u64::saturating_add);
        let all = self.functions[id].calls.filter(|_| !self.info.functions_only);
        all.unwrap_or(0).saturating_sub(known)
    }

    /// Where callers were not counted, makes those calls come from a mark. That is for formats
    /// in which every call has a caller.
    pub fn add_unknown_caller(&mut self) {
        if self.info.functions_only {
            let unknown = Some(self.add_mark(mark::UNKNOWN_CALLER));
            self.call_sites.iter_mut().for_each(|site| site.caller = site.caller.or(unknown));
        }
    }

    /// The edges that leave `caller`.
    pub fn edges_from(&self, caller: FunctionId) -> &[Edge] {
        let start = self.edges.partition_point(|edge| edge.caller < caller);
        let end = self.edges.partition_point(|edge| edge.caller <= caller);
        &self.edges[start..end]
    }

    /// For each function, the edges that reach it.
    pub fn edges_by_callee(&self) -> Vec<Vec<&Edge>> {
        let mut incoming = vec![Vec::new(); self.functions.len()];
        self.edges.iter().for_each(|edge| incoming[edge.callee].push(edge));
        incoming
    }
}
