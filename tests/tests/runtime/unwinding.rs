//! Stacks are true where unwind information is missing or wrong, and marked where they are cut.

use rgmon_tests::{Link, Profile, Program, Scratch, Stack};

use crate::support::*;

fn profile_of(scratch: &Scratch, program: &Program, arguments: &str) -> Profile {
    program.command().args(arguments.split(' ')).env("RGMON_HZ", "1000").run().assert_clean();
    scratch.profile("rgmon.pb")
}

/// Innermost first, up to `main`.
fn names(stack: &Stack) -> Vec<&str> {
    let all: Vec<&str> = stack.frames.iter().map(|frame| &*frame.function).collect();
    all.split_inclusive(|name| *name == "main").next().unwrap().into()
}

/// Asserts that some stack is wanted, and that every such stack ends in `callers`.
#[track_caller]
fn assert_callers(profile: &Profile, wanted: impl Fn(&Stack) -> bool, callers: &[&str]) {
    let stacks: Vec<_> = profile.stacks.iter().filter(|stack| wanted(stack)).map(names).collect();
    assert_timing!(!stacks.is_empty(), "no sample fell there:\n{profile}");
    assert!(stacks.iter().all(|names| names[1..] == *callers), "not {callers:?}:\n{profile}");
}

fn is_in(function: &str) -> impl Fn(&Stack) -> bool {
    move |stack| stack.leaf().function == function
}

#[test]
fn assembly_without_true_unwind_information_has_its_true_callers() {
    // With frame pointers a caller would be skipped, and without them all would be lost.
    for flags in [["-O2", "-fno-omit-frame-pointer"], ["-O2", "-mfentry"]] {
        let scratch = Scratch::new();
        let program = scratch.build("unwinding.c").flags(flags).compile();
        for function in ["bare", "saving", "aligning", "misdescribed"] {
            let profile = profile_of(&scratch, &program, function);
            assert_callers(&profile, is_in(function), &["in_assembly", "main"]);
            assert!(!profile.stacks.iter().any(|it| it.contains("[truncated]")), "{profile}");
        }
        let nested = profile_of(&scratch, &program, "nesting");
        assert_callers(&nested, is_in("bare"), &["nesting", "in_assembly", "main"]);

        let generated = profile_of(&scratch, &program, "trampoline");
        for stack in generated.stacks.iter().filter(|stack| is_in("work")(stack)) {
            assert_eq!(names(stack)[2..], ["through_trampoline", "main"]);
        }
        assert!(generated.self_seconds("work") > 0.0);
    }
}

#[test]
fn frames_that_cannot_be_found_are_marked_and_never_skipped() {
    let scratch = Scratch::new();
    let program = scratch.build("unwinding.c").compile();
    let untraceable = profile_of(&scratch, &program, "untraceable");
    assert_callers(&untraceable, is_in("untraceable"), &["[truncated]", "main"]);
    let lost = profile_of(&scratch, &program, "lost");
    let in_loop = |stack: &Stack| {
        stack.leaf().module.is_empty() && (9..14).contains(&(stack.leaf().address % 4096))
    };
    assert_callers(&lost, in_loop, &["[truncated]"]);

    let coroutine = profile_of(&scratch, &program, "coroutine");
    assert!(coroutine.self_seconds("work") > 0.0);
    for stack in coroutine.stacks.iter().filter(|stack| is_in("work")(stack)) {
        assert!(stack.frames.len() == 3 && !stack.contains("[truncated]"), "{coroutine}");
    }
}

#[test]
#[ignore = "needs clang"]
fn a_retpoline_makes_up_no_caller() {
    let builds = [
        ("clang", "-mretpoline"),
        ("gcc", "-mindirect-branch=thunk -fcf-protection=none"),
        ("gcc", "-mindirect-branch=thunk -fcf-protection=none -fno-asynchronous-unwind-tables"),
    ];
    let scratch = Scratch::new();
    each(&scratch, builds, |(compiler, flags)| {
        let build = scratch.build("unwinding.c").compiler(compiler).flags(flags.split(' '));
        let profile = profile_of(&scratch, &build.compile(), "indirect");
        // gcc gives its thunks no size, so their frames have only addresses here.
        let in_thunk = |stack: &Stack| {
            let is_named = |start| stack.leaf().function.starts_with(start);
            stack.leaf().module.starts_with("unwinding")
                && (is_named("0x") || is_named("__llvm_retpoline"))
        };
        assert_callers(&profile, in_thunk, &["indirectly", "main"]);
    });
}

#[test]
fn the_outer_end_of_a_deep_stack_follows_its_changes() {
    each_link("unwinding.c", [Link::Preloaded], |scratch, program| {
        let profile = profile_of(scratch, program, "deep 50000");
        for (root, seconds) in [("first_root", 0.4), ("second_root", 0.2)] {
            let both_ends = ["deep_thread", root, "descend", "[truncated]", "descend"];
            assert_seconds(profile.seconds_where(|it| it.passes_through(&both_ends)), seconds);
        }
    });
}

#[test]
fn recursion_five_million_deep_is_sampled_at_the_usual_rate() {
    each_link("unwinding.c", [Link::Preloaded], |scratch, program| {
        let [shallow, deep] = ["deep 10", "deep 5000000"].map(|mode| {
            let profile = profile_of(scratch, program, mode);
            profile.note::<f64>("samples") / profile.sampled_seconds()
        });
        assert_timing!(deep > 0.5 * shallow, "{deep:.0} samples a second, against {shallow:.0}");
    });
}

#[test]
fn a_plug_in_that_is_rebuilt_and_loaded_again_is_unwound_by_its_new_rules() {
    let scratch = Scratch::new();
    // Nothing but the frame's size tells the two apart.
    let [first, second] = [16, 48].map(|bytes| {
        let build = scratch.build("rebuilt_plugin.c").link(Link::Plain);
        let flags = ["-O2", "-Wl,--build-id=none", &format!("-DFRAME={bytes}")];
        build.flags(flags).shared_library(&format!("plugin{bytes}.so"))
    });
    let program = scratch.build("rebuilt_plugin.c").flags(["-ldl"]).compile();
    let arguments = format!("{} {}", first.display(), second.display());
    let profile = profile_of(&scratch, &program, &arguments);
    for work in ["first_work", "second_work"] {
        assert_callers(&profile, is_in(work), &["plugin", "load", "main"]);
    }
}
