//! Each process of a family writes its own files, and they sum to the truth.

use rgmon_tests::{Program, Scratch};

use crate::support::*;

/// Checks the child's files, and the sum of the family's. `after` is 1 if the parent went on.
fn assert_family(scratch: &Scratch, program: &Program, child: u32, after: u64) {
    let own = scratch.profile(format!("rgmon.{child}.pb"));
    assert_eq!([own.calls("in_child"), own.calls("before"), own.calls("noise")], [5, 0, 0]);
    assert_eq!((own.note::<u32>("pid"), own.seconds_under("before")), (child, 0.0));
    assert_seconds(own.self_seconds("in_child"), 0.2);
    assert_seconds(own.cpu_seconds(), 0.2);

    let sum = program.gprof(scratch.files_starting("gmon.out."));
    assert_eq!(["before", "in_child", "after"].map(|name| sum.calls(name)), [2, 5, after]);
    assert_seconds(sum.seconds("before"), 0.1);
    assert_seconds(sum.seconds("in_child"), 0.2);
    assert_seconds(sum.seconds("after"), 0.1 * after as f64);
}

#[test]
fn a_child_starts_from_zero_with_a_timer_of_its_own() {
    let modes = ["fork", "in_thread", "in_handler", "child_thread", "_Fork", "own_timer"];
    each_case("forks.c", modes, |scratch, program, mode| {
        let outcome = run(program, mode).assert_clean();
        assert_family(scratch, program, outcome.number("child"), 1);
        assert_eq!(scratch.files().len(), 6);
        assert_calls(scratch, program, &[("before", 2), ("in_child", 0), ("after", 1)]);
    });
}

#[test]
fn the_parents_other_threads_stay_out_of_the_child() {
    each_case("forks.c", PATCHING, |scratch, program, patch| {
        let outcome = program.command().arg("beside_thread").env("RGMON_PATCH", patch).run();
        let outcome = outcome.assert_clean();
        assert_family(scratch, program, outcome.number("child"), 1);
        assert_calls(scratch, program, &[("noise", outcome.number("noise"))]);
    });
}

#[test]
fn a_daemon_and_the_parent_that_it_left_both_keep_their_profiles() {
    each_case("forks.c", ["daemon", "double"], |scratch, program, mode| {
        let outcome = run(program, mode).assert_success();
        assert_family(scratch, program, outcome.number("child"), 0);
    });
}

#[test]
fn the_plain_names_are_the_last_writers() {
    each_link("forks.c", PRELOADED_AND_STATIC, |scratch, program| {
        run(program, "child_last").assert_clean();
        assert_calls(scratch, program, &[("before", 0), ("in_child", 5)]);
    });
}

#[test]
fn with_a_prefix_there_is_one_pair_of_files_a_process() {
    let scratch = Scratch::new();
    let program = scratch.build("forks.c").compile();
    let outcome = program.command().arg("fork").env("GMON_OUT_PREFIX", "p").run().assert_clean();
    assert_eq!(scratch.files().len(), 4);
    assert_eq!(program.gprof([format!("p.{}", outcome.number::<u32>("child"))]).calls("before"), 0);
    let sum = program.gprof(scratch.files_starting("p."));
    assert_eq!([sum.calls("before"), sum.calls("in_child")], [2, 5]);
}

#[test]
fn a_child_that_did_nothing_writes_nothing() {
    each_link("forks.c", PRELOADED_AND_STATIC, |scratch, program| {
        let pid = run(program, "idle_child").assert_clean().pid;
        assert_eq!(scratch.files_starting("gmon.out."), [format!("gmon.out.{pid}")]);
    });
}

#[test]
fn vfork_posix_spawn_system_and_popen_disturb_nothing() {
    each_link("forks.c", PRELOADED_AND_STATIC, |scratch, program| {
        run(program, "spawn").assert_clean();
        assert_eq!(scratch.files(), BOTH_FILES);
        assert_calls(scratch, program, &[("before", 2), ("after", 1)]);
        assert_seconds(program.gprof(["gmon.out"]).seconds("after"), 0.1);
    });
}

#[test]
fn a_child_inherits_a_pause_and_can_end_it() {
    each_case("steps.c", PATCHING, |scratch, program, patch| {
        let steps = "work pause fork work=10 resume work=100".split(' ');
        program.command().args(steps).env("RGMON_PATCH", patch).run().assert_clean();
        assert_eq!(program.gprof(scratch.files_starting("gmon.out.")).calls("work"), 101);
    });
}
