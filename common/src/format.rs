//! The vocabulary of `rgmon.pb`. `docs/formats.md` describes the file.

/// The value of the [`note::FORMAT`] note.
pub const VERSION: u64 = 1;

/// Sample types as (type, unit), in the order of each sample's values.
pub const CALLS: (&str, &str) = ("calls", "count");
pub const CPU: (&str, &str) = ("cpu", "nanoseconds");
/// These two follow in a profile that was taken with `--wall`.
pub const WAIT: (&str, &str) = ("wait", "nanoseconds");
pub const QUEUED: (&str, &str) = ("queued", "nanoseconds");

/// The path of the mapping that holds the kernel's vDSO.
pub const VDSO: &str = "[vdso]";

/// Every `gmon.out` cuts the code into ranges of this size, and counts this many ticks a second.
/// gprof rejects ranges that overlap in part, and takes the first file's rate for all.
pub const GMON_RANGE_BYTES: u64 = 256;
pub const GMON_RATE: u32 = 100;

/// Labels of a stack or an arc.
pub mod label {
    /// A number. Absent on the pooled stacks of short threads.
    pub const TID: &str = "tid";
    pub const THREAD_NAME: &str = "thread";
    /// On a waiting stack: the kind of wait, and what it waited for.
    pub const WAIT: &str = "wait";
    pub const TARGET: &str = "target";
    /// The number 1, on an arc that is a call through an import table.
    pub const IMPORT: &str = "import";
    /// These four say which process of a sum a sample belongs to. All but the host are numbers.
    pub const PID: &str = "pid";
    /// It is its own unit too, since pprof drops a 0 that has no unit.
    pub const RANK: &str = "rank";
    pub const HOST: &str = "host";
    pub const STARTED_NS: &str = "started_ns";
}

/// Names of frames that stand for no code of the program.
pub mod mark {
    /// The innermost frame of time spent in the profiler itself.
    pub const PROFILER: &str = "[rgmon]";
    /// Stands for the middle of a stack too deep to keep.
    pub const TRUNCATED: &str = "[truncated]";
    /// Stands for frames left out because the stack store was full.
    pub const SHORTENED: &str = "[shortened]";
    /// The only frame of CPU time that no sample saw.
    pub const UNSAMPLED: &str = "[unsampled]";
    /// The only frame of time in which a thread was ready to run, but had no CPU.
    pub const RUN_QUEUE: &str = "[run queue]";
    /// The caller of the calls that a function has counted in place.
    pub const UNKNOWN_CALLER: &str = "[unknown caller]";
}

/// Keys of the profile's `key=value` comments.
pub mod note {
    pub const FORMAT: &str = "rgmon_format";
    pub const COMMAND: &str = "command";
    pub const PID: &str = "pid";
    pub const PARENT: &str = "parent";
    pub const RANK: &str = "rank";
    pub const HOST: &str = "host";
    /// When the process's profiling started. A reset does not change it.
    pub const STARTED_NS: &str = "started_ns";
    /// `1` in a profile that was written just before an `exec`.
    pub const EXEC: &str = "exec";
    /// `1` in a dump, after which the process went on.
    pub const RUNNING: &str = "running";
    /// The PIDs of the processes that crashed.
    pub const CRASHED: &str = "crashed";
    /// The PIDs of relatives that could not leave their last profile where it would be found.
    pub const MISSING: &str = "missing";
    /// In a sum: how many processes it holds.
    pub const PROCESSES: &str = "processes";
    /// In a sum, one for each process that is kept apart:
    /// `PID,PARENT,RANK,HOST,STARTED_NS,CPU_NS,COMMAND`.
    pub const PROCESS: &str = "process";
    /// In a sum that the runtime makes, one for each process whose next program is still to come:
    /// `PID,HOST,STARTED_NS`.
    pub const AWAITED: &str = "awaited";
    /// In a sum that the runtime makes: a number that tells it from other sums, and when and in
    /// which job the latest process was added.
    pub const MERGE_ID: &str = "merge_id";
    pub const MERGED_NS: &str = "merged_ns";
    pub const JOB: &str = "job";
    /// `ORIGIN_NS,START_NS,END_NS`: when the profile began, and the stretch that its times cover.
    pub const TIMELINE: &str = "timeline";
    pub const USER_NS: &str = "user_ns";
    pub const SYSTEM_NS: &str = "system_ns";
    pub const SAMPLES: &str = "samples";
    pub const INSTRUMENTED: &str = "instrumented";
    pub const COUNTING: &str = "counting";
    /// `1` under `RGMON_COUNT=functions`: the arcs add up to each function's calls, but only some of
    /// them name their caller.
    pub const FUNCTIONS_ONLY: &str = "functions_only";
    pub const PAUSED: &str = "paused";
    pub const RESETS: &str = "resets";
    pub const LIB_CALLS: &str = "lib_calls";
    pub const REGION: &str = "region";
    pub const LOST_CALLS: &str = "lost_calls";
    pub const SHORTENED_SAMPLES: &str = "shortened_samples";
}

/// The variables in which launchers give a process its rank, from the innermost launcher outwards.
/// MPICH's starts its helpers through Slurm, so its ranks inherit the last two from those.
pub const RANK_VARIABLES: [&str; 4] =
    ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];

/// The rank of a process whose variables have these values.
pub fn rank<Value: AsRef<[u8]>>(value_of: impl Fn(&str) -> Option<Value>) -> Option<u32> {
    // A batch script has a `SLURM_PROCID` too, although it is no rank.
    let is_in_step = value_of("SLURM_STEP_ID").is_some_and(|step| !step.as_ref().is_empty());
    let mut names = RANK_VARIABLES.into_iter().filter(|name| *name != "SLURM_PROCID" || is_in_step);
    names.find_map(|name| str::from_utf8(value_of(name)?.as_ref()).ok()?.trim().parse().ok())
}
