//! Functions get their true time: in periodic work, in the kernel, and at the rate that was asked
//! for. Where the tick cannot give that, the profile says so.

use rgmon_tests::{Link, Outcome, Profile, Scratch, Stack, platform};

use crate::support::*;

const STEPS: [&str; 3] = ["input", "physics", "render"];

/// The largest gap between a step's true share and its sampled one, in points.
fn largest_error(truth: &Outcome, sampled: impl Fn(&str) -> f64) -> f64 {
    let true_sum: f64 = STEPS.iter().map(|step| truth.number::<f64>(step)).sum();
    let sampled_sum = STEPS.iter().map(|step| sampled(step)).sum::<f64>().max(1e-9);
    let error = |step: &&str| sampled(step) / sampled_sum - truth.number::<f64>(step) / true_sum;
    100.0 * STEPS.iter().map(error).map(f64::abs).fold(0.0, f64::max)
}

fn share_where(profile: &Profile, wanted: impl Fn(&Stack) -> bool) -> f64 {
    profile.seconds_where(wanted) / profile.sampled_seconds()
}

fn is_marked(stack: &Stack) -> bool {
    stack.clock == "in_step" || stack.contains("[unsampled]")
}

#[test]
#[ignore = "needs perf events"]
fn the_steps_of_periodic_work_get_their_shares_in_both_files() {
    platform::need_fine_clock();
    let cases = [
        (Link::Preloaded, "1000 600 1000"),
        (Link::Preloaded, "4000 1500 140 3"),
        (Link::Static, "10000 2500 80 3 block"),
        (Link::Preloaded, "16667 3000 50 4"),
        (Link::Static, "20000 3000 50 4"),
    ];
    let scratch = Scratch::new();
    each(&scratch, cases, |(link, arguments)| {
        let program = scratch.build("frames.c").link(link).compile();
        let command = program.command().env("RGMON_HZ", "4000").args(arguments.split(' '));
        let truth = command.run().assert_clean();
        let (flat, profile) = (program.gprof(["gmon.out"]), scratch.profile("rgmon.pb"));
        assert!(share_where(&profile, |stack| stack.clock == "fine") > 0.8, "{profile}");
        let error = largest_error(&truth, |step| profile.self_seconds(step));
        assert_timing!(error < 3.0, "{error:.1} points off\n{truth}{profile}");
        for step in STEPS {
            assert!((flat.seconds(step) - profile.self_seconds(step)).abs() < 0.016, "{profile}");
        }
    });
}

#[test]
fn on_the_tick_periodic_work_is_right_or_marked() {
    let scratch = Scratch::new();
    let program = scratch.build("frames.c").compile();
    let frames = ["1000 400 600", "4000 1500 200", "10000 4000 100", "20000 4000 60"];
    each(&scratch, pairs(frames, ["100", "1000"]), |(arguments, rate)| {
        let command = program.command().without_perf_events().env("RGMON_HZ", rate);
        let truth = command.args(arguments.split(' ')).run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        assert!(profile.stacks.iter().all(|stack| stack.clock != "fine"), "{profile}");
        let error = largest_error(&truth, |step| profile.self_seconds(step));
        // Three standard errors of fair samples.
        let by_chance = 150.0 / profile.note::<f64>("samples").max(25.0).sqrt();
        let marked = share_where(&profile, is_marked);
        assert_timing!(error < by_chance || marked >= 0.1, "{error:.1} points off\n{profile}");
        let ratio = profile.sampled_seconds() / profile.cpu_seconds();
        assert_timing!((0.9..1.1).contains(&ratio), "{ratio:.2} of the CPU time\n{profile}");
    });
}

#[test]
fn time_that_no_sample_saw_goes_to_no_function() {
    each_case("fine_clock.c", ["unseen"], |scratch, program, mode| {
        program.command().without_perf_events().arg(mode).run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        assert_seconds(profile.self_seconds("[unsampled]"), 0.2);
        assert_seconds(profile.seconds_under("work"), 0.1);
    });
}

#[test]
fn time_in_system_calls_and_in_page_faults_is_told_apart_on_each_clock() {
    let scratch = Scratch::new();
    let program = scratch.build("kernel_time.c").compile();
    let clocks = [("auto", "1000"), ("auto", "100"), ("thread", "1000"), ("itimer", "100")];
    each(&scratch, clocks, |(clock, rate)| {
        let command = program.command().envs([("RGMON_CLOCK", clock), ("RGMON_HZ", rate)]);
        let truth = command.arg("70").run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        for (function, kernel) in [("compute", ""), ("copy_zeros", "call"), ("touch", "fault")] {
            let seconds = profile.seconds_under(function);
            let share =
                profile.seconds_where(|it| it.contains(function) && it.kernel == kernel) / seconds;
            assert_timing!(share > 0.6, "{share:.2} of {function} is `{kernel}`\n{profile}");
            let ratio = seconds / truth.number::<f64>(function);
            assert_timing!(
                (0.6..1.5).contains(&ratio),
                "{ratio:.2} of {function}\n{truth}{profile}"
            );
        }
        let in_loop = profile.seconds_where(|it| it.contains("compute") && !it.kernel.is_empty());
        assert_timing!(in_loop < 0.025, "the loop was in the kernel for {in_loop} s");
        assert_accounts_for(&profile, profile.cpu_seconds());
    });
}

#[test]
fn a_long_system_call_gets_all_its_time_and_unblocking_a_clock_gets_none() {
    let scratch = Scratch::new();
    let program = scratch.build("long_calls.c").compile();
    each(&scratch, [("auto", "1000"), ("thread", "1000"), ("itimer", "100")], |(clock, rate)| {
        let command = program.command().envs([("RGMON_CLOCK", clock), ("RGMON_HZ", rate)]);
        let (truth, profile) = (command.run().assert_clean(), scratch.profile("rgmon.pb"));
        for function in ["long_call", "short_calls"] {
            let ratio = profile.seconds_under(function) / truth.number::<f64>(function);
            assert_timing!((0.6..1.5).contains(&ratio), "{ratio:.2} of {function}\n{profile}");
        }
        assert_timing!(profile.seconds_under("unblock") < 0.05, "{profile}");
    });
}

#[test]
#[ignore = "needs perf events"]
fn the_rate_is_the_one_that_was_asked_for() {
    platform::need_fine_clock();
    let scratch = Scratch::new();
    let program = scratch.build("fine_clock.c").compile();
    // The last has 64 ms at its starting rate.
    let cases = [("1000", "", 300.0), ("4000", "", 1200.0), ("100", "4000", 280.0)];
    each(&scratch, cases, |(rate, starting_rate, expected)| {
        let command =
            program.command().envs([("RGMON_HZ", rate), ("RGMON_START_HZ", starting_rate)]);
        command.args(["work", "300"]).run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        let ratio = profile.note::<f64>("samples") / expected;
        assert_timing!((0.85..1.2).contains(&ratio), "{ratio:.2} of the samples\n{profile}");
        assert_seconds(profile.seconds_under("work"), 0.3);
    });
}

#[test]
fn periodic_work_in_the_kernel_or_in_short_threads_is_right_or_marked() {
    let scratch = Scratch::new();
    let program = scratch.build("periodic_jobs.c").compile();
    each(&scratch, ["kernel", "threads", "random"], |mode| {
        let truth = program.command().arg(mode).env("RGMON_HZ", "1000").run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        let error = largest_error(&truth, |step| profile.seconds_under(step));
        let marked = share_where(&profile, |stack| stack.clock == "in_step");
        // The tick may also miss the steps altogether.
        let seen = share_where(&profile, |stack| STEPS.iter().any(|step| stack.contains(step)));
        let is_periodic = truth.number::<f64>("late") < 0.15;
        let is_right = match mode {
            "random" => marked < 0.1 || !is_periodic,
            _ => error < 20.0 || marked >= 0.1 || seen < 0.6 || !is_periodic,
        };
        assert_timing!(is_right, "{error:.1} points off, and {marked:.2} marked\n{profile}");
    });
}
