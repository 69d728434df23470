//! Stubs, which count hot arcs under `RGMON_PATCH=1`, leave counts, stacks and the program as they are.

use rgmon_tests::{Link, Outcome, Program, Scratch};

use crate::support::*;

const CALLEES: [&str; 2] = ["called_directly", "called_by_pointer"];

fn run_patched(program: &Program, arguments: &str) -> Outcome {
    let command = program.command().envs([("RGMON_PATCH", "1"), ("RGMON_HZ", "1000")]);
    command.args(arguments.split_whitespace()).run().assert_clean()
}

/// Runs `stepped_stubs.c` with each kind of prologue and of room, and checks its counts. `check` is
/// given the number of instructions in the stubs or rooms.
fn step_through_stubs(mode: &str, check: impl Fn(&Scratch, usize)) {
    let scratch = Scratch::new();
    let with_room = format!("-O2 {ROOM} -DROOM=34");
    let builds = [
        ("gcc", "-O2", "callers"),
        ("gcc", "-O2 -mfentry -fcf-protection", "callers"),
        ("clang", "-O2", "callers"),
        ("gcc", &with_room, "functions"),
        ("clang", &with_room, "functions"),
    ];
    each(&scratch, builds, |(compiler, flags, count)| {
        let build = scratch.build("stepped_stubs.c").compiler(compiler);
        let program = build.flags(flags.split(' ')).compile();
        let settings = [("RGMON_PATCH", "1"), ("RGMON_HZ", "1000"), ("RGMON_COUNT", count)];
        let outcome = program.command().envs(settings).arg(mode).run().assert_clean();
        assert_calls(&scratch, &program, &CALLEES.map(|name| (name, outcome.number("calls"))));
        let steps = outcome.number("steps");
        assert!(steps >= 10, "only {steps} instructions ran in stubs");
        check(&scratch, steps);
    });
}

#[test]
#[ignore = "needs clang"]
fn a_sample_at_any_instruction_of_a_stub_has_a_whole_stack_that_names_the_callee() {
    step_through_stubs("sample", |scratch, steps| {
        let profile = scratch.profile("rgmon.pb");
        let mut is_sampled = vec![false; steps];
        for stack in profile.stacks.iter().filter(|stack| stack.contains("at_step")) {
            let is_whole = |callee: &&str| stack.passes_through(&["main", "call_both", callee]);
            assert!(CALLEES.iter().any(is_whole), "{profile}");
            let depth = stack.frames.iter().filter(|frame| frame.function == "at_step").count();
            is_sampled[depth - 1] = true;
        }
        let sampled = is_sampled.iter().filter(|is_sampled| **is_sampled).count();
        assert_timing!(sampled >= steps * 3 / 4, "{sampled} of {steps} instructions were sampled");
    });
}

#[test]
#[ignore = "needs clang"]
fn a_handler_at_any_instruction_of_a_stub_can_unwind_and_the_call_is_counted_once() {
    step_through_stubs("interrupt", |_, _| {});
}

#[test]
fn counts_stay_exact_while_sites_are_rewritten_under_threads_signals_and_forks() {
    each_link("busy_sites.c", PRELOADED_AND_STATIC, |scratch, program| {
        let outcome = run_patched(program, "");
        assert!(outcome.number::<u32>("rewritten") > 128, "{outcome}");
        let profile = scratch.profile("rgmon.pb");
        for kind in ["direct", "by_pointer"] {
            let counted = profile.calls_where(|arc| arc.callee.function.starts_with(kind));
            assert_eq!(counted, outcome.number::<u64>("calls"), "{kind}");
        }
    });
}

#[test]
fn among_thousands_of_arcs_only_those_with_a_fair_share_of_the_calls_get_stubs() {
    let scratch = Scratch::new();
    let program = scratch.build("flat_profile.c").compile();
    each(
        &scratch,
        [("", [0, 1, 1]), ("rested", [0, 0, 1]), ("forked", [0; 3])],
        |(mode, stubs)| {
            let outcome = run_patched(&program, mode);
            assert_eq!(["flat", "hot", "late"].map(|sites| outcome.number::<u32>(sites)), stubs);
            let files =
                scratch.files_starting(if mode == "forked" { "gmon.out." } else { "gmon.out" });
            assert_eq!(program.gprof(files).calls("leaf"), outcome.number::<u64>("calls"));
        },
    );
}

#[test]
fn a_program_may_patch_its_own_code() {
    let scratch = Scratch::new();
    let ways = pairs(["mprotect", "syscall", "memory"], ["early", "late", "paused"]);
    let builds = [(Link::Preloaded, "-O2"), (Link::Preloaded, "-mfentry"), (Link::Static, "-O2")];
    each(&scratch, builds, |(link, flag)| {
        let program = scratch.build("own_patches.c").link(link).flags([flag]).compile();
        each(&scratch, ways.clone(), |(how, when)| {
            run_patched(&program, &format!("{how} {when}"));
            assert_calls(&scratch, &program, &[("real", 200_000), ("mock", 100_000)]);
        });
    });
}

#[test]
#[ignore = "needs gdb"]
fn a_breakpoint_anywhere_in_the_prologue_of_a_hot_function_is_hit_every_time() {
    let scratch = Scratch::new();
    let program = scratch.build("patching.c").link(Link::Shared).compile();
    // The `push`, the `mov` and the call to the hook.
    each(&scratch, [0, 1, 4], |offset| {
        let set = format!("break *first_leaf+{offset}");
        let script =
            ["tbreak moncontrol", "run", &set, "ignore $bpnum 100", "continue", "info break"];
        let gdb = scratch.command("gdb").env("RGMON_PATCH", "1").args(["-nx", "-batch"]);
        let gdb = gdb.args(script.iter().flat_map(|command| ["-ex", command]));
        let outcome = gdb.arg("--args").arg(&program.path).args(["hot_then_pauses", "10"]).run();
        let expected = ["changed 1", "already hit 50 times", "exited normally"];
        assert!(expected.iter().all(|words| outcome.stdout.contains(words)), "{outcome}");
        assert_calls(&scratch, &program, &[("first_leaf", 10_030)]);
    });
}

#[test]
#[ignore = "needs gdb"]
fn a_debuggers_step_enters_a_hot_function() {
    let scratch = Scratch::new();
    let program = scratch.build("patching.c").link(Link::Shared).flags(["-g", "-O0"]).compile();
    let script = ["tbreak moncontrol", "run", "tbreak call_leaf", "continue", "step", "bt 1"];
    let gdb = scratch.command("gdb").env("RGMON_PATCH", "1").args(["-nx", "-batch"]);
    let gdb = gdb.args(script.iter().flat_map(|command| ["-ex", command]));
    let outcome = gdb.arg("--args").arg(&program.path).args(["hot_then_pauses", "10"]).run();
    assert!(outcome.stdout.contains("#0  first_leaf ()"), "{outcome}");
}

#[test]
fn a_tracer_that_attaches_to_a_busy_program_finds_its_calls_as_they_were_compiled() {
    let scratch = Scratch::new();
    let program = scratch.build("traced_late.c").compile();
    let outcome = run_patched(&program, "");
    assert_eq!(["before", "after"].map(|when| outcome.number::<u8>(when)), [1, 0]);
}

#[test]
fn a_breakpoint_that_a_stub_skips_takes_effect_at_the_next_sample() {
    each_link("changed_text.c", PRELOADED_AND_STATIC, |_, program| {
        assert_eq!(run_patched(program, "breakpoint").number::<u32>("hits"), 1000);
    });
}
