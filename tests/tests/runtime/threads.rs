//! Every thread's CPU time is sampled fairly, and threads cost no lasting memory.

use rgmon_tests::{Link, Scratch};

use crate::support::*;

const CLOCKS: [&str; 3] = ["auto", "itimer", "thread"];

#[test]
fn two_threads_get_equal_shares_under_their_own_ids_and_names() {
    let modes = ["pair", "block_inside", "inherit_block", "attribute_block", "small_stacks", "c11"];
    each_case("threads.c", modes, |scratch, program, mode| {
        let outcome = program.run([mode, "250"]).assert_clean();
        let (flat, profile) = (program.gprof(["gmon.out"]), scratch.profile("rgmon.pb"));
        for name in ["left", "right"] {
            assert_seconds(flat.seconds(name), 0.25);
            seconds_along(&profile, &["spin_named", name]);
            let tid = Some(outcome.number(name));
            let labelled = profile.seconds_where(|stack| {
                stack.tid == tid
                    && stack.thread == name
                    && stack.passes_through(&["spin_named", name])
            });
            assert_seconds(labelled, 0.25);
        }
    });
}

#[test]
fn sampled_seconds_match_the_kernels_under_each_clock_and_rate() {
    let scratch = Scratch::new();
    let program = scratch.build("threads.c").compile();
    each(&scratch, pairs(CLOCKS, ["100", "1000"]), |(clock, hertz)| {
        let command = program.command().envs([("RGMON_CLOCK", clock), ("RGMON_HZ", hertz)]);
        let used = command.args(["pair", "1200"]).run().assert_clean().number("cpu");
        assert_accounts_for(&scratch.profile("rgmon.pb"), used);
        let in_gprof = program.gprof(["gmon.out"]).total_seconds();
        assert_timing!((in_gprof / used - 1.0).abs() < 0.03, "{in_gprof} s of {used} s");
    });
}

#[test]
fn threads_that_live_less_than_a_period_get_their_time() {
    each_link("threads.c", PRELOADED_AND_STATIC, |scratch, program| {
        let used: f64 = run(program, "brief 1000").assert_clean().number("cpu");
        let share = scratch.profile("rgmon.pb").seconds_under("brief") / used;
        println!("saw {share:.2} of {used:.2} s");
        assert_timing!((0.5..1.3).contains(&share), "saw {share:.2} of {used:.2} s");
    });
}

#[test]
fn a_thread_that_never_calls_the_hook_is_sampled() {
    each_case("threads.c", CLOCKS, |_, program, clock| {
        let command = program.command().env("RGMON_CLOCK", clock);
        command.args(["without_hook", "200"]).run().assert_clean();
        assert_seconds(program.gprof(["gmon.out"]).seconds("without_hook"), 0.2);
    });
}

#[test]
fn threads_may_exit_early_or_be_cancelled() {
    each_link("threads.c", Link::ALL, |scratch, program| {
        run(program, "early_ends").assert_clean();
        assert_calls(scratch, program, &[("leaf", 2)]);
    });
}

#[test]
fn openmp_threads_are_counted_and_sampled() {
    let scratch = Scratch::new();
    let program = scratch.build("openmp.c").flags(["-fopenmp"]).compile();
    program.command().env("OMP_WAIT_POLICY", "passive").run().assert_clean();
    let profile = scratch.profile("rgmon.pb");
    assert_eq!(profile.calls("cell"), 400);
    assert_seconds(profile.seconds_under("cell"), profile.cpu_seconds());
}

#[test]
fn a_hundred_thousand_short_threads_need_at_most_twice_the_memory_of_a_thousand() {
    let scratch = Scratch::new();
    let program = scratch.build("threads.c").compile();
    let [few, many] = ["churn 1000", "churn 100000"].map(|it| run(&program, it).assert_clean());
    assert_calls(&scratch, &program, &[("leaf", 500_000)]);
    for measure in ["resident_kib", "mappings"] {
        let [few, many] = [&few, &many].map(|outcome| outcome.number::<u64>(measure));
        println!("{measure}: {few}, then {many}");
        assert!(many <= 2 * few, "{measure}: {few}, then {many}");
    }
}

#[test]
fn small_stacks_do_not_overflow() {
    let scratch = Scratch::new();
    each(&scratch, PRELOADED_AND_STATIC, |link| {
        let program = scratch.build("small_stacks.c").link(link).flags(["-Wl,-z,now"]).compile();
        each(&scratch, PATCHING, |patch| {
            program.command().arg("hook").env("RGMON_PATCH", patch).run().assert_clean();
            assert_calls(&scratch, &program, &[("leaf", 3)]);
        });
        each(&scratch, ["sample", "alternate", "handler"], |mode| {
            run(&program, mode).assert_clean();
            assert_calls(&scratch, &program, &[("work", 1)]);
            assert_seconds(program.gprof(["gmon.out"]).seconds("work"), 0.2);
        });
    });
}
