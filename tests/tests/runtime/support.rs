//! Loops and assertions that the topics share.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use rgmon_tests::{Link, Outcome, Profile, Program, Scratch, wait_until};

/// The two links that reach libc in different ways.
pub const PRELOADED_AND_STATIC: [Link; 2] = [Link::Preloaded, Link::Static];

/// The values of `RGMON_PATCH`, under both of which counts must be exact.
pub const PATCHING: [&str; 2] = ["0", "1"];

/// What `rgmon flags --count functions` adds.
pub const ROOM: &str = "-mfentry -fpatchable-function-entry=34";

/// The user `nobody`.
pub const NOBODY: u32 = 65534;

pub const BOTH_FILES: [&str; 2] = ["gmon.out", "rgmon.pb"];

/// Starts the message of a failed assertion about time.
pub const MISTIMED: &str = "mistimed: ";

/// An assertion about sampled time, which [`each`] gives further tries. A virtual machine can stall
/// for a tenth of a second, and the kernel charges that to the running thread as one lump.
macro_rules! assert_timing {
    ($condition:expr, $($message:tt)+) => {
        assert!($condition, "{MISTIMED}{}", format_args!($($message)+))
    };
}
pub(crate) use assert_timing;

/// Checks every case in an empty folder, and then names all that failed.
#[track_caller]
pub fn each<Case: Debug + Clone>(
    scratch: &Scratch,
    cases: impl IntoIterator<Item = Case>,
    mut check: impl FnMut(Case),
) {
    let mut passes = |case: &Case| {
        for _ in 0..4 {
            scratch.clear();
            let Err(panic) = catch_unwind(AssertUnwindSafe(|| check(case.clone()))) else {
                return true;
            };
            eprintln!("that was case {case:?}, which left {:?}", scratch.files());
            if !panic.downcast_ref::<String>().is_some_and(|text| text.starts_with(MISTIMED)) {
                break;
            }
        }
        false
    };
    let failed: Vec<Case> = cases.into_iter().filter(|case| !passes(case)).collect();
    assert!(failed.is_empty(), "failed: {failed:?}");
}

/// Builds `source` in each of the ways given, and checks the program.
#[track_caller]
pub fn each_link(
    source: &str,
    links: impl IntoIterator<Item = Link>,
    check: impl Fn(&Scratch, &Program),
) {
    let scratch = Scratch::new();
    each(&scratch, links, |link| check(&scratch, &scratch.build(source).link(link).compile()));
}

/// Checks every case on a preloaded and on a static build of `source`.
#[track_caller]
pub fn each_case<Case: Debug + Clone>(
    source: &str,
    cases: impl IntoIterator<Item = Case> + Clone,
    check: impl Fn(&Scratch, &Program, Case),
) {
    each_link(source, PRELOADED_AND_STATIC, |scratch, program| {
        each(scratch, cases.clone(), |case| check(scratch, program, case));
    });
}

/// Every pair of one item from each list.
pub fn pairs<A: Clone, B: Clone>(
    firsts: impl IntoIterator<Item = A>,
    seconds: impl IntoIterator<Item = B> + Clone,
) -> Vec<(A, B)> {
    let with = |first: A| seconds.clone().into_iter().map(move |second| (first.clone(), second));
    firsts.into_iter().flat_map(with).collect()
}

/// Runs a program on arguments that are given as one string.
pub fn run(program: &Program, arguments: &str) -> Outcome {
    program.run(arguments.split(' '))
}

/// Asserts counts in both `gmon.out` and `rgmon.pb`.
#[track_caller]
pub fn assert_calls(scratch: &Scratch, program: &Program, expected: &[(&str, u64)]) {
    assert_calls_under("", scratch, program, expected);
}

/// The same for the files whose paths have `prefix` before those names.
#[track_caller]
pub fn assert_calls_under(
    prefix: &str,
    scratch: &Scratch,
    program: &Program,
    expected: &[(&str, u64)],
) {
    let flat = program.gprof([format!("{prefix}gmon.out")]);
    let profile = scratch.profile(format!("{prefix}rgmon.pb"));
    for &(function, calls) in expected {
        assert_eq!(flat.calls(function), calls, "{function} in {prefix}gmon.out");
        assert_eq!(profile.calls(function), calls, "{function} in {prefix}rgmon.pb");
    }
}

/// Asserts sampled time, with room for the few periods that fall either side of a function.
#[track_caller]
pub fn assert_seconds(sampled: f64, expected: f64) {
    let margin = 0.03 + expected * 0.2;
    assert_timing!(
        (sampled - expected).abs() <= margin,
        "sampled {sampled:.3} s, not {expected:.3} s"
    );
}

/// The time under the last of `functions`, once it is asserted that each of its stacks has all of
/// them, outermost first. That assertion is about stacks and not time, so it gets no second try.
#[track_caller]
pub fn seconds_along(profile: &Profile, functions: &[&str]) -> f64 {
    let innermost = functions[functions.len() - 1];
    for stack in profile.stacks.iter().filter(|stack| stack.contains(innermost)) {
        assert!(stack.passes_through(functions), "no {functions:?} in {stack:#?}");
    }
    profile.seconds_under(innermost)
}

/// Asserts, with no second try, that every stack of a program with one thread reaches its start.
#[track_caller]
pub fn assert_stacks_are_whole(profile: &Profile) {
    for stack in profile.stacks.iter().filter(|stack| !stack.contains("[unsampled]")) {
        // The loader runs constructors before `_start`, from code that has no unwind rules.
        let is_loading =
            stack.frames.iter().rev().take(3).any(|it| it.module.starts_with("ld-linux"));
        // musl's `_start` leaves no frame.
        let is_whole_on_musl = rgmon_tests::platform::is_musl()
            && (stack.contains("main") || !stack.contains("[truncated]"));
        // Just before it jumps to a handler, libgcc overwrites the saved registers of its callers.
        let is_jumping = stack.contains("[truncated]")
            && ["_Unwind_RaiseException", "_Unwind_Resume"].iter().any(|it| stack.contains(it));
        assert!(
            stack.contains("_start") || is_loading || is_whole_on_musl || is_jumping,
            "a cut stack: {stack:#?}"
        );
    }
}

/// Asserts that sampled time is within 3% of the kernel's figure.
#[track_caller]
pub fn assert_accounts_for(profile: &Profile, cpu_seconds: f64) {
    let ratio = profile.sampled_seconds() / cpu_seconds;
    println!("sampled {ratio:.4} of {cpu_seconds:.2} s");
    assert_timing!(
        (0.97..=1.03).contains(&ratio),
        "sampled {ratio:.3} of {cpu_seconds} s\n{profile}"
    );
}

/// Asserts exit status 0 and one message, which holds each of `words`.
#[track_caller]
pub fn assert_one_message(outcome: &Outcome, words: &[&str]) {
    let message = &outcome.stderr;
    assert!(outcome.status.success(), "{outcome}");
    assert!(message.starts_with("rgmon: ") && message.lines().count() == 1, "{outcome}");
    assert!(words.iter().all(|word| message.contains(word)), "no {words:?} in {outcome}");
}

#[track_caller]
pub fn await_both_files(scratch: &Scratch) {
    wait_until("both files exist", || BOTH_FILES.iter().all(|name| scratch.path(name).exists()));
}

/// The private folder in `TMPDIR` that takes a profile which has no other place, with a final `/`.
pub fn fallback_folder(scratch: &Scratch, user: u32) -> String {
    format!("{}/rgmon-{user}/", scratch.tmp().display())
}

pub fn current_user() -> u32 {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() }
}
