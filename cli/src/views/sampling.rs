//! Time in the kernel, and what to know of the way that a profile was sampled.

use rgmon_common::format::mark;

use crate::model::{Function, KernelTime, Profile};
use crate::text::units::{self, counted, percent};

/// Kernel time is shown where it is this much of a row's self time, and of the whole.
const SHARE_OF_ROW: f64 = 0.1;
const SHARE_OF_WHOLE: f64 = 0.01;
/// A function with this much of the time is hot.
const HOT_SHARE: f64 = 0.1;
/// Less time in the kernel than this, in nanoseconds, is a sample or two.
const LEAST_NANOS: u64 = 12_000_000;

pub const KERNEL_LEGEND: &str =
    "In kernel: the part of the self time that was in system calls or in page faults.";

const FINE_CLOCK: &str = "The fine clock samples such work fairly. It needs `sysctl \
    kernel.perf_event_paranoid=2`, no seccomp filter (in Docker, `--security-opt \
    seccomp=unconfined`), and RGMON_CLOCK at `auto`.";
const ALWAYS_ON_TICK: &str =
    "Time in the kernel, and threads of a few milliseconds, have no finer clock.";

/// How to get true shares for work that is in step with the tick, or why there is no way.
pub fn remedy(profile: &Profile) -> &'static str {
    if profile.has_fine_samples { ALWAYS_ON_TICK } else { FINE_CLOCK }
}

/// The cell for the part of `self_nanos` that was in the kernel. Empty where that does not matter.
pub fn kernel_cell(profile: &Profile, kernel: KernelTime, self_nanos: u64) -> String {
    let share = |nanos: u64| nanos as f64 / self_nanos.max(1) as f64;
    if kernel.nanos < LEAST_NANOS || profile.share(kernel.nanos) < SHARE_OF_WHOLE {
        return String::new();
    }
    let parts = [(kernel.nanos - kernel.fault_nanos, "system"), (kernel.fault_nanos, "faults")];
    let large = parts.into_iter().filter(|(nanos, _)| share(*nanos) >= SHARE_OF_ROW);
    let cells = large.map(|(nanos, kind)| format!("{:.0}% {kind}", 100.0 * share(nanos)));
    cells.collect::<Vec<_>>().join(", ")
}

/// Names the hottest function whose time is mostly page faults.
pub fn page_faults(profile: &Profile) -> Option<String> {
    let is_hot = |function: &&Function| profile.share(function.self_nanos) >= HOT_SHARE;
    let function = profile.functions.iter().take_while(is_hot).find(|function| {
        function.kernel.fault_nanos > (function.self_nanos / 2).max(LEAST_NANOS)
    })?;
    Some(format!(
        "{} of the time in `{}` is page faults, not its own instructions: it touches memory that \
         is newly mapped. Keep that memory and use it again.",
        percent(function.kernel.fault_nanos as f64 / function.self_nanos as f64),
        function.name
    ))
}

/// How many threads are in step with the tick, if they have enough of the time to mention.
fn threads_in_step(profile: &Profile) -> Option<String> {
    let threads = profile.threads.iter().filter(|it| it.is_in_step && it.nanos > 0).count();
    (profile.share(profile.in_step_nanos) >= SHARE_OF_WHOLE)
        .then(|| counted(threads as u64, "thread", "threads"))
}

pub fn in_step(profile: &Profile) -> Option<String> {
    let threads = threads_in_step(profile)?;
    Some(format!(
        "Shares marked ~ are estimates: the work of {threads} is in step with the kernel's tick, \
         which favours some steps and misses others. {}",
        remedy(profile)
    ))
}

/// The same for a comparison.
pub fn not_judged(profile: &Profile) -> Option<String> {
    let threads = threads_in_step(profile)?;
    Some(format!(
        "Some times are not judged: the work of {threads} is in step with the kernel's tick, which \
         favours some steps and misses others. {}",
        remedy(profile)
    ))
}

pub fn unsampled(profile: &Profile) -> Option<String> {
    let row = profile.functions.iter().find(|function| function.name == mark::UNSAMPLED)?;
    (profile.has_times() && profile.share(row.self_nanos) >= HOT_SHARE).then(|| {
        let time = units::duration(row.self_nanos as f64);
        format!("{} is {time} of CPU time that no sample saw.", mark::UNSAMPLED)
    })
}
