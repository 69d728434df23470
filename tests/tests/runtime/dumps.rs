//! Writing the profile while the program runs on.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use rgmon_tests::{Link, Running, Scratch, wait_until};

use crate::support::*;

fn await_idle(running: &mut Running) {
    assert_eq!(running.read_line(), "waiting");
}

#[test]
fn a_program_idle_in_a_system_call_dumps_cumulatively_and_runs_on() {
    each_link("steps.c", Link::ALL, |scratch, program| {
        let mut running =
            program.command().args(["work=3", "wait", "work=4", "wait", "work"]).spawn();
        for calls in [3, 7] {
            await_idle(&mut running);
            scratch.clear();
            running.signal(libc::SIGUSR1);
            await_both_files(scratch);
            assert_calls(scratch, program, &[("work", calls)]);
            running.send_line("");
        }
        running.finish().assert_clean();
        assert_calls(scratch, program, &[("work", 8)]);
        assert_eq!(scratch.files(), BOTH_FILES);
    });
}

#[test]
fn a_dump_may_land_in_the_hook_or_in_malloc() {
    let scratch = Scratch::new();
    let builds = [(Link::Preloaded, "-DOWN_MALLOC"), (Link::Static, "-DLIBC_MALLOC")];
    each(&scratch, pairs(builds, ["hook", "malloc"]), |((link, allocator), place)| {
        let program = scratch.build("busy.c").link(link).flags([allocator]).compile();
        let mut running = program.command().arg(place).env("RGMON_HZ", "1000").spawn();
        assert_eq!(running.read_line(), "ready");
        running.signal(libc::SIGUSR1);
        await_both_files(&scratch);
        let mut seen = 0;
        for _ in 0..10 {
            let earlier = seen;
            wait_until("a later dump has more calls", || {
                running.signal(libc::SIGUSR1);
                seen = scratch.profile("rgmon.pb").calls("leaf");
                assert!(seen >= earlier);
                seen > earlier
            });
        }
        running.signal(libc::SIGUSR2);
        let calls = running.finish().assert_clean().number("calls");
        assert_calls(&scratch, &program, &[("leaf", calls)]);
    });
}

#[test]
fn a_storm_of_requests_neither_starves_the_program_nor_loses_the_last() {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    let mut running = program.command().args(["wait", "spin=200", "work=5", "wait"]).spawn();
    await_idle(&mut running);
    let pid = running.pid() as i32;
    std::thread::scope(|scope| {
        let progress = scope.spawn(|| {
            running.send_line("");
            await_idle(&mut running);
        });
        while !progress.is_finished() {
            // SAFETY: kill has no memory effects, and the unreaped child still owns its id.
            unsafe { libc::kill(pid, libc::SIGUSR1) };
        }
    });
    running.signal(libc::SIGUSR1);
    await_both_files(&scratch);
    wait_until("the last request is served", || scratch.profile("rgmon.pb").calls("work") == 5);
    running.finish().assert_clean();
    assert_eq!(scratch.files(), BOTH_FILES);
}

#[test]
fn the_program_can_ask_for_a_dump_itself() {
    each_link("steps.c", Link::ALL, |scratch, program| {
        let outcome = run(program, "work dump work=2 dump work=4 raise=9");
        assert_eq!((outcome.status.signal(), &*outcome.stdout), (Some(libc::SIGKILL), ""));
        assert_calls(scratch, program, &[("work", 3)]);
    });
}

#[test]
fn a_reader_keeps_the_whole_old_file_when_a_new_one_comes() {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    let mut running = program.command().args(["work", "dump", "wait", "work"]).spawn();
    await_idle(&mut running);
    for name in BOTH_FILES {
        fs::hard_link(scratch.path(name), scratch.path(format!("old.{name}"))).unwrap();
    }
    running.finish().assert_clean();
    assert_calls_under("old.", &scratch, &program, &[("work", 1)]);
    assert_calls(&scratch, &program, &[("work", 2)]);
}

#[test]
fn an_interval_bounds_what_sigkill_loses() {
    each_link("steps.c", PRELOADED_AND_STATIC, |scratch, program| {
        let steps = ["work=3", "spin=500", "raise=9"];
        let outcome = program.command().args(steps).env("RGMON_INTERVAL", "0.1").run();
        assert_eq!((outcome.status.signal(), &*outcome.stderr), (Some(libc::SIGKILL), ""));
        assert_calls(scratch, program, &[("work", 3)]);
        let kept = scratch.profile("rgmon.pb").sampled_seconds();
        assert_timing!(kept > 0.3, "only {kept} s of 0.5 s");
    });
}

#[test]
fn an_interval_never_wakes_an_idle_program() {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    let steps = ["work", "wait", "raise=9"];
    let mut running = program.command().args(steps).env("RGMON_INTERVAL", "0.05").spawn();
    await_idle(&mut running);
    let status = || fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
    let switches = || status().lines().filter(|line| line.contains("ctxt")).collect::<String>();
    wait_until("the program sleeps", || status().contains("S (sleeping)"));
    let before = switches();
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(switches(), before);
}
