//! `monstartup`, `moncontrol` and `_mcleanup`, in any order and under running threads.

use rgmon_tests::{Link, Scratch};

use crate::support::*;

/// What glibc documents: a second start does nothing, and only a start ends a clean-up.
fn calls_since_last_start(steps: &[&str]) -> u64 {
    let (mut started, mut counting, mut calls) = (true, true, 0);
    for &step in steps {
        match step {
            "monstartup" | "__monstartup" if !started => {
                (started, counting, calls) = (true, true, 0)
            }
            "cleanup" => started = false,
            "pause" => counting = false,
            "resume" => counting = true,
            "work" if started && counting => calls += 1,
            _ => {}
        }
    }
    calls
}

#[test]
fn every_order_of_three_steps_is_safe_and_exact_while_another_thread_runs() {
    const STEPS: [&str; 5] = ["monstartup", "__monstartup", "cleanup", "pause", "resume"];
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    let orders = pairs(pairs(STEPS, STEPS), STEPS);
    each(&scratch, pairs(orders, PATCHING), |(((first, second), third), patch)| {
        let steps = ["noise", "work", first, "work", second, "work", third, "work"];
        program.command().args(steps).env("RGMON_PATCH", patch).run().assert_clean();
        assert_eq!(program.gprof(["gmon.out"]).calls("work"), calls_since_last_start(&steps));
    });
}

#[test]
fn nothing_is_recorded_after_the_clean_up() {
    each_link("steps.c", Link::ALL, |scratch, program| {
        run(program, "work cleanup cleanup resume other spin=50").assert_clean();
        assert_calls(scratch, program, &[("work", 1), ("other", 0), ("spin", 0)]);
        assert_eq!(scratch.profile("rgmon.pb").seconds_under("spin"), 0.0);
    });
}

#[test]
fn a_restart_samples_again() {
    each_link("steps.c", PRELOADED_AND_STATIC, |_, program| {
        run(program, "cleanup monstartup spin=200").assert_clean();
        assert_seconds(program.gprof(["gmon.out"]).seconds("spin"), 0.2);
    });
}

#[test]
fn exit_is_safe_while_threads_still_call_the_hook() {
    each_case("steps.c", PATCHING, |scratch, program, patch| {
        for _ in 0..15 {
            let steps = "noise noise noise work sleep=5 linger=5".split(' ');
            program.command().args(steps).env("RGMON_PATCH", patch).run().assert_clean();
            assert_eq!(scratch.files(), BOTH_FILES);
        }
        assert_calls(scratch, program, &[("work", 1)]);
    });
}

#[test]
fn a_pause_hides_calls_and_time() {
    each_case("steps.c", PATCHING, |scratch, program, patch| {
        let steps = "work pause work=10 spin_other=150 resume work=100 spin=200 pause other";
        program.command().args(steps.split(' ')).env("RGMON_PATCH", patch).run().assert_clean();
        assert_calls(scratch, program, &[("work", 101), ("other", 0), ("spin_other", 0)]);
        let profile = scratch.profile("rgmon.pb");
        assert_eq!(profile.seconds_under("spin_other"), 0.0);
        assert_seconds(profile.sampled_seconds(), 0.2);
        assert_seconds(profile.cpu_seconds(), 0.2);
        assert_eq!(profile.note::<u8>("paused"), 1);
    });
}

#[test]
fn windows_shorter_than_a_period_still_get_their_time() {
    each_link("steps.c", [Link::Preloaded], |scratch, program| {
        run(program, &["resume spin=3 pause other"; 300].join(" ")).assert_clean();
        assert_calls(scratch, program, &[("spin", 300), ("other", 0)]);
        let seconds = program.gprof(["gmon.out"]).seconds("spin");
        assert_timing!((0.5..1.4).contains(&seconds), "{seconds} s, not 0.9 s");
    });
}

#[test]
fn a_running_thread_cannot_undo_a_pause() {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    each(&scratch, 0..20, |_| {
        run(&program, "noise sleep=5 pause sleep=2 other").assert_clean();
        assert_eq!(program.gprof(["gmon.out"]).calls("other"), 0);
    });
}

#[test]
fn a_reset_forgets_calls_and_time() {
    each_case("steps.c", PATCHING, |scratch, program, patch| {
        let steps = "work=5 other spin_other=100 reset work=2 reset work=3 spin=150";
        let outcome = program.command().args(steps.split(' ')).env("RGMON_PATCH", patch).run();
        assert_eq!(outcome.assert_clean().stdout, "");
        assert_calls(scratch, program, &[("work", 3), ("other", 0)]);
        assert_eq!(program.gprof(["gmon.out"]).seconds("spin_other"), 0.0);
        let profile = scratch.profile("rgmon.pb");
        assert_seconds(profile.sampled_seconds(), 0.15);
        assert_seconds(profile.cpu_seconds(), 0.15);
        assert_eq!(profile.note::<u8>("resets"), 2);
    });
}
