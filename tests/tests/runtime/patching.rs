//! What is particular to `RGMON_PATCH=1`. The other topics repeat their exact counts under it.

use rgmon_tests::{Link, Outcome, Program, Scratch};

use crate::support::*;

fn run_patched(program: &Program, mode: &str) -> Outcome {
    let command = program.command().env("RGMON_PATCH", "1").args(mode.split(' '));
    let outcome = command.run().assert_success();
    assert_eq!(outcome.number::<u32>("writable_code"), 0);
    outcome
}

/// Builds `patching.c` with each form of call: through the GOT, through the PLT and direct.
fn each_call_form(check: impl Fn(&Scratch, &Program)) {
    let scratch = Scratch::new();
    let forms =
        [(Link::Preloaded, "-pie"), (Link::Preloaded, "-fno-pie -no-pie"), (Link::Static, "-O2")];
    each(&scratch, pairs(forms, [None, Some("-mfentry")]), |((link, flags), hook)| {
        let build = scratch.build("patching.c").link(link).flags(flags.split(' ')).flags(hook);
        check(&scratch, &build.compile());
    });
}

#[test]
fn sites_are_rewritten_on_request_only_and_no_page_stays_writable_and_executable() {
    each_call_form(|scratch, program| {
        assert_eq!(run(program, "calls").assert_clean().number::<u8>("changed"), 0);
        assert_eq!(run_patched(program, "calls").assert_clean().number::<u8>("changed"), 1);
        assert_calls(scratch, program, &[("first_leaf", 10_000)]);
    });
}

#[test]
fn a_resume_restores_the_sites_that_a_pause_switched_off() {
    each_call_form(|scratch, program| {
        run_patched(program, "pauses 5000").assert_clean();
        assert_calls(scratch, program, &[("first_leaf", 15_000)]);
    });
}

#[test]
fn ten_thousand_pauses_under_four_busy_threads_leave_counts_exact() {
    each_call_form(|scratch, program| {
        run_patched(program, "toggle 10000").assert_clean();
        assert_calls(scratch, program, &[("first_leaf", 400_000), ("second_leaf", 0)]);
    });
}

#[test]
fn where_the_system_refuses_the_ordinary_hook_goes_on() {
    each_call_form(|scratch, program| {
        let outcome = run_patched(program, "refused");
        assert!(outcome.number::<u8>("changed") == 0 && outcome.stderr.lines().count() <= 1);
        assert_calls(scratch, program, &[("first_leaf", 10_000)]);
    });
}

#[test]
#[ignore = "needs gdb"]
fn a_debuggers_breakpoint_on_a_site_is_hit_every_time() {
    let scratch = Scratch::new();
    // The breakpoint is set before the first call, or once the site has been patched.
    let moments =
        [("pauses 10", "tbreak main", 60), ("hot_then_pauses 10", "tbreak moncontrol", 50)];
    each(
        &scratch,
        pairs(["-pie", "-fno-pie -no-pie"], moments),
        |(placement, (mode, stop, hits))| {
            // Under -mfentry the call to the hook is the function's first instruction.
            let build = scratch.build("patching.c").link(Link::Shared).flags(["-mfentry"]);
            let program = build.flags(placement.split(' ')).compile();
            let script = [
                stop,
                "run",
                "break *first_leaf",
                "ignore $bpnum 100",
                "continue",
                "info breakpoints",
            ];
            let gdb = scratch.command("gdb").env("RGMON_PATCH", "1").args(["-nx", "-batch"]);
            let gdb = gdb.args(script.iter().flat_map(|command| ["-ex", command]));
            let outcome = gdb.arg("--args").arg(&program.path).args(mode.split(' ')).run();
            let expected = [&format!("already hit {hits} times"), "exited normally"];
            assert!(expected.iter().all(|words| outcome.stdout.contains(words)), "{outcome}");
            let warming = if mode.starts_with("hot") { 10_000 } else { 0 };
            assert_calls(&scratch, &program, &[("first_leaf", warming + 30)]);
        },
    );
}

#[test]
fn each_of_many_hot_callers_keeps_its_own_count_on_every_kind_of_thread() {
    let scratch = Scratch::new();
    each(&scratch, pairs(PRELOADED_AND_STATIC, [None, Some("-mfentry")]), |(link, hook)| {
        let program = scratch.build("hot_callers.c").link(link).flags(hook).compile();
        for sites in [2, 12, 40] {
            program.command().env("RGMON_PATCH", "1").arg(sites.to_string()).run().assert_clean();
            let profile = scratch.profile("rgmon.pb");
            let arcs = profile.arcs.iter().filter(|arc| arc.callee.function == "shared");
            assert_eq!(arcs.map(|arc| arc.calls).collect::<Vec<_>>(), vec![80_000; sites]);
        }
    });
}

#[test]
fn a_hot_arc_stays_exact_across_pauses_resets_regions_forks_and_restarts() {
    let cases = [
        ("work=9000 pause work=9000 resume work=9000", "gmon.out", 18_000),
        ("work=9000 reset work=7000", "gmon.out", 7000),
        ("work=9000 begin=a work=7000 end=a work=9000", "a.gmon.out", 7000),
        ("begin=a work=7000 end=a work=9000", "a.gmon.out", 7000),
        ("work=9000 fork work=7000", "gmon.out.", 16_000),
        ("work=9000 pause work fork work=9000 resume work=7000", "gmon.out.", 16_000),
        ("work=9000 cleanup work=9000 monstartup work=7000", "gmon.out", 7000),
    ];
    each_case("steps.c", cases, |scratch, program, (steps, files, calls)| {
        program.command().env("RGMON_PATCH", "1").args(steps.split(' ')).run().assert_clean();
        assert_eq!(program.gprof(scratch.files_starting(files)).calls("work"), calls);
    });
}

#[test]
fn stacks_unwind_through_a_stub() {
    let scratch = Scratch::new();
    each(&scratch, ["-O2", "-O2 -mfentry"], |flags| {
        let program = scratch.build("stacks.c").flags(flags.split(' ')).compile();
        let command = program.command().envs([("RGMON_PATCH", "1"), ("RGMON_HZ", "1000")]);
        command.arg("hook").run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        let mut in_leaf = profile.stacks.iter().filter(|stack| stack.contains("leaf"));
        assert!(
            in_leaf.all(|stack| stack.passes_through(&["main", "in_hook", "leaf"])),
            "{profile}"
        );
        let whole = profile.seconds_where(|stack| stack.passes_through(&["main", "in_hook"]));
        assert_timing!(whole > 0.95 * profile.sampled_seconds(), "{profile}");
        let in_stub = ["in_hook", "leaf", "[rgmon]"];
        assert_timing!(
            profile.stacks.iter().any(|stack| stack.passes_through(&in_stub)),
            "{profile}"
        );
    });
}

/// Runs each case of `changed_text.c`.
fn change_text(cases: Vec<(&str, &str)>) {
    let scratch = Scratch::new();
    each(&scratch, ["-O1", "-mfentry"], |flag| {
        let program = scratch.build("changed_text.c").flags([flag]).compile();
        each(&scratch, cases.clone(), |(how, when)| {
            program.command().env("RGMON_PATCH", "1").args([how, when]).run().assert_clean();
            let calls = if when == "hot" { 200_000 } else { 100_000 };
            assert_calls(&scratch, &program, &[("hot", calls)]);
        });
    });
}

#[test]
fn code_may_become_execute_only() {
    change_text(pairs(["pkey", "syscall"], ["cold", "hot", "paused"]));
    change_text(pairs(["raw"], ["cold", "hot"]));
}

#[test]
fn code_may_move_to_shared_memory_or_to_a_copy() {
    change_text(pairs(["mremap", "memfd", "shm", "private"], ["cold", "hot", "paused"]));
}
