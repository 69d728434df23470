//! Each sample has its true stack.

use rgmon_tests::{Link, Outcome, Profile, Scratch, Stack};

use crate::support::*;

/// Runs `stacks.c`, built with no frame pointers where they can be left out.
fn each_profile(mode: &str, check: impl Fn(&Profile, &Outcome)) {
    let scratch = Scratch::new();
    let builds = [
        (Link::Preloaded, "-O1"),
        (Link::Preloaded, "-O2 -mfentry"),
        (Link::Static, "-O2 -mfentry -Wl,--eh-frame-hdr"),
    ];
    each(&scratch, builds, |(link, flags)| {
        let program = scratch.build("stacks.c").link(link).flags(flags.split(' ')).compile();
        let outcome = program.command().args(mode.split(' ')).env("RGMON_HZ", "1000").run();
        let profile = scratch.profile("rgmon.pb");
        if mode != "wild" {
            assert_stacks_are_whole(&profile);
        }
        check(&profile, &outcome.assert_clean());
    });
}

/// Asserts that at least `share` of the time used is in the stacks wanted.
#[track_caller]
fn assert_share(profile: &Profile, share: f64, wanted: impl Fn(&Stack) -> bool) {
    assert_seconds(profile.sampled_seconds(), profile.cpu_seconds());
    let found = profile.seconds_where(wanted) / profile.sampled_seconds();
    assert_timing!(found >= share, "only {found:.2} of the time:\n{profile}");
}

/// Asserts that the last of `functions` has at least `share` of the time, and that all of its stacks
/// pass through the others.
#[track_caller]
fn assert_share_along(profile: &Profile, share: f64, functions: &[&str]) {
    seconds_along(profile, functions);
    assert_share(profile, share, |stack| stack.passes_through(functions));
}

#[test]
fn time_goes_to_the_caller_that_caused_it_however_few_its_calls() {
    each_profile("uneven", |profile, _| {
        assert_eq!(
            [profile.calls_from("often", "job"), profile.calls_from("once", "job")],
            [99, 1]
        );
        let has_caller = |it: &&Stack| it.contains("once") || it.contains("often");
        assert!(profile.stacks.iter().filter(|it| it.contains("job")).all(|it| has_caller(&it)));
        assert_share(profile, 0.9, |stack| {
            stack.passes_through(&["_start", "main", "once", "job"])
        });
    });
}

#[test]
fn time_in_libc_and_in_system_calls_goes_to_the_stack_that_made_them() {
    for (mode, function) in [("libc", "in_libc"), ("kernel", "in_kernel")] {
        each_profile(mode, |profile, outcome| {
            assert_seconds(profile.sampled_seconds(), outcome.number("cpu"));
            assert_share(profile, 0.85, |stack| {
                stack.leaf().function != function && stack.passes_through(&["main", function])
            });
        });
    }
}

#[test]
fn the_vdso_is_a_module_that_stacks_pass_through() {
    each_profile("vdso", |profile, _| {
        assert_share(profile, 0.3, |stack| stack.leaf().module == "[vdso]");
        assert_share_along(profile, 0.9, &["main", "in_vdso"]);
    });
}

#[test]
fn sleep_is_wall_time_only() {
    each_profile("sleep", |profile, _| {
        assert_seconds(profile.sampled_seconds(), 0.0);
        assert!(profile.raw.duration_nanos >= 300_000_000);
    });
}

#[test]
fn calls_from_libc_count_and_stacks_pass_through_it() {
    each_profile("qsort", |profile, outcome| {
        assert_eq!(profile.calls("compare"), outcome.number::<u64>("comparisons"));
        assert_eq!(profile.calls("main"), 1);
        assert_share_along(profile, 0.9, &["main", "sorter", "compare", "job"]);
    });
}

#[test]
fn calls_from_destructors_count() {
    each_link("stacks.c", Link::ALL, |scratch, program| {
        program.command().run().assert_clean();
        assert_eq!(scratch.profile("rgmon.pb").calls("at_end"), 1);
    });
}

#[test]
fn stacks_pass_through_signal_frames() {
    for mode in ["signal", "signal_stack"] {
        each_profile(mode, |profile, _| {
            assert_eq!(profile.calls("on_signal"), 1);
            let whole_stack = ["main", "signaller", "on_signal", "job"];
            assert_share_along(profile, 0.9, &whole_stack);
        });
    }
}

#[test]
fn time_in_the_hook_is_the_profilers_own() {
    each_profile("hook", |profile, _| {
        seconds_along(profile, &["main", "in_hook", "leaf"]);
        assert_share_along(profile, 0.95, &["main", "in_hook"]);
        assert_share(profile, 0.05, |stack| stack.passes_through(&["in_hook", "leaf", "[rgmon]"]));
        assert_eq!(profile.self_seconds("[rgmon]"), profile.seconds_under("[rgmon]"));
    });
}

#[test]
fn time_in_the_hooks_slow_path_has_its_whole_stack() {
    each_link("large_counts.c", [Link::Preloaded], |scratch, program| {
        program.command().args(["arcs", "200"]).env("RGMON_HZ", "1000").run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        assert_stacks_are_whole(&profile);
        assert_share(&profile, 0.9, |stack| stack.contains("main"));
        assert_share(&profile, 0.5, |stack| stack.passes_through(&["main", "[rgmon]"]));
    });
}

#[test]
fn a_throw_and_a_cancellation_pass_through_the_runtimes_frames() {
    let links = [Link::Preloaded, Link::Archive, Link::Static];
    each_link("unwinds_wrappers.cpp", links, |_, program| {
        assert_eq!(program.command().run().assert_clean().number::<u32>("cleanups"), 1);
    });
}

#[test]
fn stacks_pass_through_a_throw() {
    each_link("throws.cpp", [Link::Preloaded, Link::StaticPie], |scratch, program| {
        let rounds =
            program.command().env("RGMON_HZ", "1000").run().assert_clean().number("rounds");
        assert_calls(scratch, program, &[("thrower", rounds), ("cleanup", rounds)]);
        assert_stacks_are_whole(&scratch.profile("rgmon.pb"));
        // gcc moves the code that throws and catches into `catcher.cold` and the like.
        let catching =
            |stack: &Stack| stack.frames.iter().any(|it| it.function.starts_with("catcher"));
        assert_share(&scratch.profile("rgmon.pb"), 0.85, |it| it.contains("main") && catching(it));
    });
}

#[test]
fn deep_recursion_is_cut_with_a_mark_and_keeps_both_ends() {
    each_profile("recurse 5000", |profile, _| {
        let both_ends = ["main", "recurse", "[truncated]", "recurse", "job"];
        assert_share_along(profile, 0.85, &both_ends);
        assert!(profile.stacks.iter().all(|stack| stack.frames.len() <= 258));
    });
}

#[test]
fn recursion_within_the_limit_is_whole() {
    each_profile("recurse 200", |profile, _| {
        let depth =
            |stack: &Stack| stack.frames.iter().filter(|it| it.function == "recurse").count();
        assert!(profile.stacks.iter().all(|stack| !stack.contains("job") || depth(stack) == 201));
        assert_share(profile, 0.9, |stack| depth(stack) == 201 && stack.contains("main"));
    });
}

#[test]
fn generated_code_keeps_its_addresses_and_its_callers() {
    each_profile("generated", |profile, outcome| {
        let code: u64 = outcome.number("code");
        assert_share(profile, 0.85, |stack| {
            stack.leaf().module.is_empty()
                && (code..code + 11).contains(&stack.leaf().address)
                && stack.contains("run_generated")
        });
    });
}

#[test]
fn wild_frame_pointers_and_false_unwind_rules_cause_no_fault_and_lose_no_time() {
    each_profile("wild", |profile, _| {
        assert_share(profile, 0.85, |stack| {
            ["lying", "undescribed"].contains(&&*stack.leaf().function)
        });
    });
}

#[test]
fn a_full_stack_store_shortens_new_stacks_drops_no_time_and_stops_growing() {
    let scratch = Scratch::new();
    let program = scratch.build("endless_stacks.c").compile();
    let mut running = program.command().env("RGMON_HZ", "10000").spawn();
    // Lets the program use more CPU time, and gives its resident memory in KiB.
    let mut used = 0.0;
    let mut run_on = |running: &mut rgmon_tests::Running, seconds: f64| {
        let goal = used + seconds;
        loop {
            std::thread::sleep(std::time::Duration::from_millis(100));
            running.send_line("");
            let line = running.read_line();
            let (resident, cpu) = line.split_once(' ').unwrap();
            used = cpu.parse().unwrap();
            if used >= goal {
                return resident.parse::<u64>().unwrap();
            }
        }
    };
    // How long the store takes to fill depends on the kernel's tick.
    let is_full = (0..15).any(|_| {
        run_on(&mut running, 5.0);
        scratch.clear();
        running.signal(libc::SIGUSR1);
        await_both_files(&scratch);
        scratch.profile("rgmon.pb").notes.get("shortened_samples").is_some_and(|it| it != "0")
    });
    assert!(is_full);
    let [when_full, later] = [0.5, 2.0].map(|seconds| run_on(&mut running, seconds));
    assert!(later < when_full + 1024, "{when_full} KiB, then {later} KiB");
    running.finish().assert_clean();

    let profile = scratch.profile("rgmon.pb");
    let shortened = |stack: &Stack| stack.frames.last().unwrap().function == "[shortened]";
    assert!(
        profile.seconds_where(|it| shortened(it) && it.leaf().function.starts_with("go_")) > 1.5
    );
    assert!(profile.sampled_seconds() > 0.9 * profile.cpu_seconds(), "{profile}");
}
