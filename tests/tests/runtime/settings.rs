//! The environment variables, as people type them.

use std::os::unix::process::ExitStatusExt;

use rgmon_tests::{Link, Outcome, Program, Scratch};

use crate::support::*;

/// Runs `steps.c` once for each case, through a function that takes a value and the steps.
fn each_value<Case: std::fmt::Debug + Clone>(
    variable: &str,
    cases: impl IntoIterator<Item = Case>,
    check: impl Fn(&Scratch, &Program, &dyn Fn(&str, &str) -> Outcome, Case),
) {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    let run = |value: &str, steps: &str| {
        program.command().env(variable, value).args(steps.split(' ')).run()
    };
    each(&scratch, cases, |case| check(&scratch, &program, &run, case));
}

#[test]
fn the_dump_signal_is_a_name_or_a_number() {
    let cases = [
        ("USR2", libc::SIGUSR2),
        ("SIGUSR2", libc::SIGUSR2),
        (" sigusr2\n", libc::SIGUSR2),
        ("12", libc::SIGUSR2),
        ("hup", libc::SIGHUP),
        ("WINCH", libc::SIGWINCH),
        ("RTMIN", libc::SIGRTMIN()),
        ("SIGRTMIN+3", libc::SIGRTMIN() + 3),
        ("rtmax-1", libc::SIGRTMAX() - 1),
        ("40", 40),
        ("", libc::SIGUSR1),
    ];
    each_value("RGMON_SIGNAL", cases, |scratch, program, run, (value, signal)| {
        let outcome = run(value, &format!("work raise={signal} work raise=9"));
        assert_eq!((outcome.status.signal(), &*outcome.stderr), (Some(libc::SIGKILL), ""));
        assert_calls(scratch, program, &[("work", 1)]);
    });
}

#[test]
fn with_another_dump_signal_or_none_sigusr1_ends_the_program_as_usual() {
    each_value("RGMON_SIGNAL", ["USR2", "none", "NONE"], |scratch, program, run, value| {
        let outcome = run(value, "work raise=10 work");
        assert_eq!((outcome.status.signal(), &*outcome.stderr), (Some(libc::SIGUSR1), ""));
        assert_calls(scratch, program, &[("work", 1)]);
    });
}

#[test]
fn a_program_can_start_paused() {
    let on = pairs(["1", " 1 ", "true", "YES", "On"], [2]);
    let off = pairs(["0", "false", "no", "OFF", ""], [3]);
    each_value("RGMON_PAUSED", [on, off].concat(), |scratch, program, run, (value, calls)| {
        run(value, "work resume work=2").assert_clean();
        assert_calls(scratch, program, &[("work", calls)]);
    });
}

#[test]
fn either_format_can_be_left_out() {
    let cases = [
        ("gmon", &["gmon.out"][..]),
        ("pprof", &["rgmon.pb"]),
        (" PPROF ", &["rgmon.pb"]),
        ("pprof,gmon", &BOTH_FILES),
        ("gmon, pprof", &BOTH_FILES),
    ];
    each_value("RGMON_FORMATS", cases, |scratch, _, run, (value, files)| {
        run(value, "work").assert_clean();
        assert_eq!(scratch.files(), files);
    });
}

#[test]
fn seconds_are_right_at_any_rate() {
    each_value("RGMON_HZ", [37, 250, 1000, 10000], |scratch, program, run, hertz| {
        run(&format!(" {hertz} "), "spin=400").assert_clean();
        let profile = scratch.profile("rgmon.pb");
        // No period is shorter than the kernel's tick, which is at most 10 ms.
        let wanted = 1_000_000_000 / hertz;
        assert!((wanted..=wanted.max(10_000_000)).contains(&profile.raw.period));
        assert_seconds(profile.self_seconds("spin"), 0.4);
        assert_seconds(program.gprof(["gmon.out"]).seconds("spin"), 0.4);
    });
}

#[test]
fn the_lowest_rate_takes_one_sample_a_second() {
    each_value("RGMON_HZ", ["1"], |scratch, program, run, value| {
        run(value, "spin=1400").assert_clean();
        let sampled = [
            scratch.profile("rgmon.pb").self_seconds("spin"),
            program.gprof(["gmon.out"]).seconds("spin"),
        ];
        assert_timing!(sampled.iter().all(|seconds| (0.9..=2.0).contains(seconds)), "{sampled:?}");
    });
}

#[test]
fn counting_can_be_switched_off() {
    each_case("steps.c", PATCHING, |scratch, program, patch| {
        let command = program.command().envs([("RGMON_COUNT", "0"), ("RGMON_PATCH", patch)]);
        command.args(["work", "pause", "resume", "work", "spin=150"]).run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        assert_eq!((profile.arcs.len(), profile.note::<u8>("counting")), (0, 0));
        assert_seconds(profile.self_seconds("spin"), 0.15);
        assert_seconds(program.gprof(["gmon.out"]).seconds("spin"), 0.15);
    });
}

#[test]
fn a_bad_value_gets_one_message_and_the_default_applies() {
    let long = "9".repeat(10_000);
    let cases = [
        pairs(["RGMON_SIGNAL"], ["USR3", "KILL", "STOP", "SEGV", "PROF", "65", "32", "RTMIN+99"]),
        pairs(["RGMON_HZ"], ["0", "10001", "-5", "fast", "1k", "1,000", "4294967396", &long]),
        pairs(["RGMON_INTERVAL"], ["-1", "soon", "1.2.3", "nan", "1,5"]),
        pairs(["RGMON_FORMATS"], ["json", "gmon,json", "gmon;pprof\nx"]),
        pairs(["RGMON_CLOCK"], ["wall", "1"]),
        pairs(["RGMON_PAUSED", "RGMON_PATCH", "RGMON_COUNT", "RGMON_ALWAYS"], ["2", "maybe"]),
    ];
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    each(&scratch, cases.concat(), |(variable, value)| {
        let outcome =
            program.command().env(variable, value).args(["work", "raise=10", "work"]).run();
        assert_one_message(&outcome, &[variable]);
        assert_eq!(scratch.files(), BOTH_FILES);
        let profile = scratch.profile("rgmon.pb");
        assert_eq!((profile.calls("work"), profile.raw.period), (2, 10_000_000));
    });
}

#[test]
fn a_plain_program_that_inherits_the_preload_is_left_alone() {
    let scratch = Scratch::new();
    let caught_signals = |command: rgmon_tests::Run| {
        let outcome = command.env("RGMON_HZ", "bad").args(["^Sig[CBI]", "/proc/self/status"]).run();
        outcome.assert_clean().stdout
    };
    let plain = caught_signals(scratch.command("grep"));
    assert_eq!(caught_signals(scratch.command("grep").preloaded()), plain);
    let program = scratch.build("endings.c").link(Link::Plain).compile();
    let outcome = program.command().preloaded().env("RGMON_DIR", "out").args(["raise", "10"]).run();
    assert_eq!(outcome.status.signal(), Some(libc::SIGUSR1));
    assert_eq!(scratch.files(), [""; 0]);
}

#[test]
fn a_plain_program_is_sampled_on_request() {
    let scratch = Scratch::new();
    let program = scratch.build("three_calls.c").link(Link::Plain).flags(["-O2"]).compile();
    each(&scratch, PATCHING, |patch| {
        program
            .command()
            .preloaded()
            .envs([("RGMON_ALWAYS", "1"), ("RGMON_PATCH", patch)])
            .run()
            .assert_clean();
        let profile = scratch.profile("rgmon.pb");
        assert_eq!((profile.arcs.len(), profile.note::<u8>("instrumented")), (0, 0));
        assert_seconds(seconds_along(&profile, &["main", "work"]), 0.3);
    });
}

#[test]
#[ignore = "needs root"]
fn a_set_uid_program_ignores_them_all() {
    use std::os::unix::fs::{PermissionsExt, chown};

    let scratch = Scratch::new();
    let program = scratch.build("steps.c").link(Link::Archive).compile();
    for path in [&program.path, &scratch.dir()] {
        chown(path, Some(NOBODY), None).expect("root");
    }
    std::fs::set_permissions(&program.path, PermissionsExt::from_mode(0o4755)).unwrap();
    let variables = [("GMON_OUT_PREFIX", "p"), ("RGMON_DIR", "out"), ("RGMON_PAUSED", "1")];
    program.command().envs(variables).arg("work").run().assert_clean();
    assert_eq!(scratch.files(), BOTH_FILES);
    assert_calls(&scratch, &program, &[("work", 1)]);
}
