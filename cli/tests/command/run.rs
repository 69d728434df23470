//! `rgmon run`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use rgmon_tests::{Link, Program, Run, Scratch, repository};

use crate::support::*;

fn guest(scratch: &Scratch) -> Program<'_> {
    scratch.build("command/guest.c").compile()
}

#[test]
#[ignore = "needs Debian's sources"]
fn lua_gets_a_useful_summary_with_and_without_pg() {
    for flags in [&["-O2", "-pg"][..], &["-O2"]] {
        let scratch = Scratch::new();
        let mut build = Run::new(repository().join("scripts/build-program.sh")).arg("lua");
        build = build.envs(std::env::var_os("RGMON_CACHE").map(|cache| ("RGMON_CACHE", cache)));
        let lua = build.args(flags).timeout(Duration::from_secs(900)).run().assert_success().stdout;
        let script = repository().join("bench/workloads/work.lua");
        let outcome = rgmon(&scratch, "run").arg(lua.trim()).arg(script).run().assert_success();
        assert_mentions(&outcome.stderr, &["work.lua", " CPU (", "luaV_execute", "rgmon report"]);
        let is_counted = flags.contains(&"-pg");
        assert_eq!(Report::of(&scratch, "").calls("luaV_execute").is_some(), is_counted);
        assert_eq!(scratch.files(), ["gmon.out", "rgmon.pb"][usize::from(!is_counted)..]);
        assert_eq!(outcome.stderr.contains("compile with -pg"), !is_counted);
        assert!(!scratch.files_in(scratch.tmp()).iter().any(|name| name.starts_with("rgmon-run")));
    }
}

#[test]
fn time_goes_to_the_caller_that_caused_it_in_every_kind_of_link() {
    for link in [Link::Glibc, Link::Shared, Link::Static] {
        let scratch = Scratch::new();
        let program = scratch.build("command/callers.c").link(link).compile();
        let report = profile(&scratch, &program.path, &[]);
        assert_eq!(report.edge("often", "job")["calls"], 99);
        assert!(report.total_seconds("often") < 0.05);
        assert_about(number(&report.edge("once", "job")["seconds"]), 0.3);
        assert_about(report.total_seconds("is_even"), 0.1);
        assert_eq!(program.gprof(["gmon.out"]).calls("job"), 100);
        let ours = rgmon(&scratch, "report --json gmon.out --exe").arg(&program.path);
        assert_eq!(Report::from(ours).calls("job"), Some(100));
    }
}

#[test]
fn my_code_is_suggested_when_a_library_has_most_of_the_time() {
    let scratch = Scratch::new();
    for (source, is_suggested) in [("command/in_libc.c", true), ("command/callers.c", false)] {
        let program = scratch.build(source).compile();
        let summary = rgmon(&scratch, "run").arg(&program.path).run().assert_success().stderr;
        assert_eq!(summary.contains("--my-code"), is_suggested, "{summary}");
    }
}

#[test]
fn a_family_is_summed_through_a_wrapper_script() {
    let scratch = Scratch::new();
    let program = guest(&scratch);
    let script = scratch.bin().join("wrapper");
    fs::write(&script, "#!/bin/sh\ncd /\n\"$1\" fork\nexec \"$1\"\n").unwrap();
    let outcome = rgmon(&scratch, "run sh").args([&script, &program.path]).run().assert_success();
    assert_mentions(&outcome.stderr, &["3 processes"]);
    assert_eq!(Report::of(&scratch, "").calls("work"), Some(4));
    assert_eq!(program.gprof(["gmon.out"]).calls("work"), 4);
    assert_eq!(scratch.files(), ["gmon.out", "rgmon.pb"]);
}

#[test]
fn streams_arguments_and_the_exit_status_pass_through() {
    let scratch = Scratch::new();
    let script = "read line; echo \"$line $0 $1\"; echo complaint >&2; exit 42";
    let mut running = rgmon(&scratch, "run -q sh -c").args([script, "--hz", "a b"]).spawn();
    running.send_line("typed");
    let outcome = running.finish();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("typed --hz a b\n", "complaint\n"));
    assert_eq!(outcome.status.code(), Some(42));
}

#[test]
fn signals_pass_both_ways_and_the_profile_is_kept() {
    let scratch = Scratch::new();
    let program = guest(&scratch);
    let endings =
        [(libc::SIGTERM, Some(libc::SIGTERM), None), (libc::SIGHUP, None, Some(libc::SIGHUP))];
    for (signal, code, killer) in endings {
        scratch.clear();
        let mut running = rgmon(&scratch, "run --repeat 3").arg(&program.path).arg("wait").spawn();
        assert_eq!(running.read_line(), "ready");
        running.signal(signal);
        rgmon_tests::wait_until("the profile is written", || scratch.path("rgmon.pb").exists());
        let outcome = running.finish();
        assert_eq!((outcome.status.code(), outcome.status.signal()), (code, killer), "{outcome}");
        assert_eq!(Report::of(&scratch, "").calls("work"), Some(1));
    }
    let crashed = rgmon(&scratch, "run").arg(&program.path).arg("abort").run();
    assert_eq!(crashed.status.signal(), Some(libc::SIGABRT));
    assert_mentions(&crashed.stderr, &[" work\n"]);
    let killed = rgmon(&scratch, "run").arg(&program.path).arg("kill").run();
    assert_eq!(killed.status.signal(), Some(libc::SIGKILL));
    assert_mentions(&killed.stderr, &["cut short by SIGKILL"]);
}

#[test]
fn repeated_runs_reread_their_input_and_are_kept_apart() {
    let scratch = Scratch::new();
    let program = guest(&scratch);
    fs::write(scratch.path("input"), "line\n").unwrap();
    let repeated = rgmon(&scratch, "run -q --repeat 3 -o out/three.pb sh -c").arg("cat; $0");
    let outcome =
        repeated.arg(&program.path).stdin_file(scratch.path("input")).run().assert_clean();
    assert_eq!(outcome.stdout, "line\n".repeat(3));
    let report = Report::of(&scratch, "out/three.pb");
    assert_eq!((report.calls("work"), report.0["runs"].as_u64()), (Some(3), Some(3)));
    profile(&scratch, &program.path, &[]);
    let comparison = Report::from(rgmon(&scratch, "diff --json out/three.pb rgmon.pb"));
    assert_eq!(comparison.function("work")["calls"]["old"], 1.0);
}

#[test]
fn counting_and_patching_can_be_switched_off() {
    let scratch = Scratch::new();
    let program = guest(&scratch);
    for (option, patch, calls) in
        [("", 1, Some(1)), ("--no-patch", 0, Some(1)), ("--no-counts", 1, None)]
    {
        let command = rgmon(&scratch, &format!("run -q {option} sh -c"));
        let outcome = command.arg("echo patch $RGMON_PATCH; $0").arg(&program.path).run();
        assert_eq!(outcome.assert_clean().number::<u8>("patch"), patch);
        assert_eq!(Report::of(&scratch, "").calls("work"), calls);
    }
}

#[test]
fn threads_regions_and_waiting_reach_the_report() {
    let scratch = Scratch::new();
    let program = guest(&scratch);
    assert_eq!(profile(&scratch, &program.path, &["thread"]).list("threads")[0]["name"], "helper");
    assert_mentions(
        &profile(&scratch, &program.path, &["sleep"]).0.to_string(),
        &["mostly waited"],
    );
    assert_eq!(profile(&scratch, &program.path, &["region"]).calls("work"), Some(3));
    assert_eq!(Report::of(&scratch, "late.rgmon.pb").calls("work"), Some(2));
    assert_eq!(program.gprof(["late.gmon.out"]).calls("work"), 2);
}

#[test]
fn a_daemon_is_noticed_and_keeps_a_place_to_write() {
    let scratch = Scratch::new();
    let mut running = rgmon(&scratch, "run").arg(guest(&scratch).path).arg("daemon").spawn();
    let pid = running.read_line().replace("daemon ", "");
    rgmon_tests::wait_until("the profile is written", || scratch.path("rgmon.pb").exists());
    let outcome = running.finish().assert_success();
    assert_mentions(&outcome.stderr, &[&format!("as a daemon (pid {pid})"), "rgmon dump"]);
    let folder =
        outcome.stderr.lines().find_map(|line| line.split_once("it writes to ")).unwrap().1;
    assert!(fs::metadata(folder).unwrap().is_dir());
}

#[test]
fn a_static_program_is_explained_and_glibcs_file_is_used() {
    let scratch = Scratch::new();
    let plain = scratch.build("three_calls.c").link(Link::Plain).flags(["-static"]).compile();
    let outcome = rgmon(&scratch, "run").arg(&plain.path).run();
    assert_mentions(&outcome.stderr, &["statically linked", "flags --static", "no profile"]);
    assert_eq!((outcome.status.code(), scratch.files().len()), (Some(1), 0));

    let on_glibc = scratch.build("three_calls.c").link(Link::Glibc).flags(["-static"]).compile();
    let outcome = rgmon(&scratch, "run").arg(&on_glibc.path).run().assert_success();
    assert_mentions(&outcome.stderr, &["statically linked", "estimates"]);
    assert_eq!(Report::of(&scratch, "").calls("work"), Some(3));
    assert_eq!(on_glibc.gprof(["gmon.out"]).calls("work"), 3);
}

#[test]
#[ignore = "needs clang"]
fn a_sanitised_build_runs() {
    for compiler in ["gcc", "clang"] {
        let scratch = Scratch::new();
        let build = scratch.build("three_calls.c").compiler(compiler).flags(["-fsanitize=address"]);
        assert_eq!(profile(&scratch, &build.compile().path, &[]).calls("work"), Some(3));
    }
}

#[test]
fn the_program_is_never_taken_for_the_output() {
    let scratch = Scratch::new();
    fs::copy("/bin/true", scratch.path("prog")).unwrap();
    assert_refused(rgmon(&scratch, "run -o prog ./prog").run(), &["prog is a program"]);
    assert_eq!(fs::read(scratch.path("prog")).unwrap(), fs::read("/bin/true").unwrap());
}

#[test]
fn a_cache_that_cannot_be_preloaded_from_is_done_without() {
    let scratch = Scratch::new();
    let program = guest(&scratch);
    for cache in [scratch.tmp().join("with space"), "/proc/none".into()] {
        scratch.clear();
        rgmon(&scratch, "run -q")
            .arg(&program.path)
            .env("XDG_CACHE_HOME", cache)
            .run()
            .assert_clean();
        assert_eq!(Report::of(&scratch, "").calls("work"), Some(1));
    }
}

#[test]
#[ignore = "needs root"]
fn a_child_that_becomes_nobody_is_profiled_and_a_set_uid_one_is_explained() {
    let scratch = Scratch::new();
    let program = guest(&scratch);
    let private = scratch.tmp().join("cache");
    fs::create_dir(&private).unwrap();
    fs::set_permissions(&private, fs::Permissions::from_mode(0o700)).unwrap();
    assert_eq!(profile(&scratch, &program.path, &["nobody"]).calls("work"), Some(2));

    let plain = scratch.build("three_calls.c").link(Link::Plain).compile();
    std::os::unix::fs::chown(&plain.path, Some(65534), None).unwrap();
    fs::set_permissions(&plain.path, fs::Permissions::from_mode(0o4755)).unwrap();
    assert_mentions(&rgmon(&scratch, "run").arg(&plain.path).run().stderr, &["set-uid"]);
}

#[test]
fn time_in_a_child_that_escaped_is_pointed_out() {
    let scratch = Scratch::new();
    let program = scratch.build("command/callers.c").link(Link::Plain).compile();
    for (words, has_escaped) in [("run env -i", true), ("run env", false)] {
        let outcome = rgmon(&scratch, words).arg(&program.path).run().assert_success();
        assert_eq!(outcome.stderr.contains("cleared environment"), has_escaped, "{outcome}");
    }
}
