//! The fine clock harms nothing. `c-tests/fine_clock.c` checks each way in which it could.

use rgmon_tests::{Outcome, Program, Scratch, platform};

use crate::support::*;

fn run_fast(program: &Program, arguments: &str) -> Outcome {
    platform::need_fine_clock();
    program.command().env("RGMON_HZ", "10000").args(arguments.split(' ')).run().assert_clean()
}

#[test]
#[ignore = "needs perf events"]
fn no_call_is_interrupted_and_no_signal_or_descriptor_is_seen() {
    let modes = ["polls", "threads", "full_queue", "own_sigurg", "late_sample", "execs 60"];
    each_case("fine_clock.c", modes, |scratch, program, mode| {
        run_fast(program, mode);
        let files = scratch.files_starting("rgmon.");
        let stacks = files.iter().flat_map(|file| scratch.profile(file).stacks);
        assert!(mode == "threads" || stacks.into_iter().any(|stack| stack.clock == "fine"));
    });
}

#[test]
#[ignore = "needs perf events"]
fn a_sandbox_that_kills_at_a_perf_event_is_survived() {
    each_link("fine_clock.c", PRELOADED_AND_STATIC, |scratch, program| {
        platform::need_fine_clock();
        // The clock changes its rate after the filter has come.
        program.command().env("RGMON_START_HZ", "4000").arg("sandbox").run().assert_clean();
        assert_seconds(scratch.profile("rgmon.pb").seconds_under("work"), 0.1);
    });
}

#[test]
#[ignore = "needs perf events"]
fn events_take_an_eighth_of_the_limit_on_locked_memory() {
    let scratch = Scratch::new();
    let outcome = run_fast(&scratch.build("fine_clock.c").compile(), "locked_memory");
    assert_eq!(outcome.number::<u32>("events"), 8);
}

#[test]
#[ignore = "needs perf events"]
fn a_thread_is_on_the_tick_while_it_sleeps_thousands_of_times_a_second() {
    platform::need_fine_clock();
    let scratch = Scratch::new();
    let program = scratch.build("fine_clock.c").compile();
    each(&scratch, ["sleeps"], |mode| {
        program.command().env("RGMON_HZ", "1000").arg(mode).run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        let on_fine_clock =
            |function| profile.seconds_where(|it| it.contains(function) && it.clock == "fine");
        assert_timing!(on_fine_clock("sleep_often") < 0.08, "{profile}");
        assert_timing!(on_fine_clock("calm_down") > 0.2, "{profile}");
    });
}

#[test]
#[ignore = "needs perf events"]
fn a_deep_stack_at_the_highest_rate_does_not_stop_the_program() {
    each_link("fine_clock.c", PRELOADED_AND_STATIC, |scratch, program| {
        run_fast(program, "deep");
        let profile = scratch.profile("rgmon.pb");
        let share = profile.seconds_under("descend") / profile.cpu_seconds();
        assert_timing!(share > 0.7, "{profile}");
    });
}
