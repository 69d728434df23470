//! Processes that must not be signalled, or cannot answer.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rgmon_tests::{Link, Run, Scratch};

use crate::support::*;

const VERBS: [&str; 5] = ["dump", "top", "pause", "resume", "reset"];

#[track_caller]
fn assert_all_refuse(scratch: &Scratch, pid: &str, cause: &str) {
    for verb in VERBS {
        assert_refused(rgmon(scratch).args([verb, pid]).run(), cause);
    }
    assert_eq!(scratch.files_starting("rgmon-dump"), [""; 0]);
}

#[track_caller]
fn assert_left_alone(scratch: &Scratch, command: Run, cause: &str) {
    let mut daemon = Daemon::spawn(scratch, command);
    assert_all_refuse(scratch, &daemon.pid, cause);
    assert_eq!(daemon.order("signals"), "0");
    daemon.assert_unharmed();
}

#[test]
fn a_process_without_the_runtime_is_never_signalled() {
    let scratch = Scratch::new();
    let plain = build(&scratch, Link::Plain);
    for habits in [&[][..], &["own-prof"], &["own-prof", "own-stkflt"]] {
        assert_left_alone(&scratch, plain.command().args(habits), "was not started with rgmon");
    }
    assert_left_alone(&scratch, build(&scratch, Link::Glibc).command(), "runs on glibc's gmon");
}

#[test]
fn a_dormant_runtime_is_never_signalled() {
    let scratch = Scratch::new();
    let plain = build(&scratch, Link::Plain);
    for habits in [&[][..], &["own-prof"]] {
        assert_left_alone(&scratch, plain.command().preloaded().args(habits), "RGMON_ALWAYS=1");
    }
    let mut sampled = Daemon::spawn(&scratch, plain.command().preloaded().env("RGMON_ALWAYS", "1"));
    sampled.order("burn 200");
    assert!(sampled.dump().seconds("burn") > 0.05);
}

#[test]
fn a_runtime_with_another_protocol_is_never_signalled() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Archive);
    let mut bytes = fs::read(&program.path).unwrap();
    let note = b"\x01\0\0\0rgmon\0\0\0";
    let version = bytes.windows(note.len()).position(|it| it == note).unwrap() + note.len();
    bytes[version] += 1;
    fs::write(scratch.path("changed"), bytes).unwrap();
    // A file that this process had open for writing might be busy in a fork of it.
    scratch.command("cp").arg("changed").arg(&program.path).run().assert_clean();
    assert_left_alone(&scratch, program.command(), "runs another version of rgmon");
}

#[test]
fn a_process_that_has_finished_profiling_says_so() {
    let scratch = Scratch::new();
    let command = build(&scratch, Link::Shared).command().arg("finish");
    assert_left_alone(&scratch, command, "has finished profiling");
}

#[test]
fn a_dead_process_is_reported() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &[]);
    daemon.process.signal(libc::SIGKILL);
    await_state(&daemon.pid, 'Z');
    assert_all_refuse(&scratch, &daemon.pid, "has ended");
    // Above the kernel's highest possible id.
    assert_all_refuse(&scratch, "2000000000", "process 2000000000 does not exist");
}

#[test]
fn a_stopped_process_is_reported_and_nothing_waits_for_it() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    daemon.order("work 4");
    daemon.process.signal(libc::SIGSTOP);
    await_state(&daemon.pid, 'T');
    assert_all_refuse(&scratch, &daemon.pid, "is stopped");
    assert_eq!(status(&daemon.pid, "ShdPnd"), "0000000000000000");
    daemon.process.signal(libc::SIGCONT);
    daemon.order("work 1");
    daemon.dump().assert_requests(5);
}

#[test]
fn a_process_that_cannot_answer_is_given_up_on() {
    for (habit, cause) in [
        ("block-everything", "block the signals of a request"),
        ("no-descriptors", "out of descriptors"),
    ] {
        let scratch = Scratch::new();
        let daemon = Daemon::start(&scratch, &[habit]);
        assert_refused(
            rgmon(&scratch).args(["dump", &daemon.pid, "--timeout", "0.3"]).run(),
            cause,
        );
        daemon.assert_unharmed();
    }
}

#[test]
fn wrong_usage_has_status_2() {
    let scratch = Scratch::new();
    for line in [
        "dump",
        "dump 0",
        "pause -- -1",
        "reset nginx",
        "dump 2000000000 --seconds 0",
        "dump 2000000000 --seconds nan",
        "dump 2000000000 --timeout 1e30",
        "top 2000000000 --interval=-1",
        "top 2000000000 --filter (",
        "top 2000000000 -n 0",
    ] {
        let outcome = rgmon(&scratch).args(line.split(' ')).run();
        assert_eq!(outcome.status.code(), Some(2), "{outcome}");
    }
}

#[test]
#[ignore = "needs root"]
fn another_users_process_is_forbidden() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    daemon.order("work 3");
    for verb in VERBS {
        assert_refused(
            rgmon_as_nobody(&scratch).args([verb, &daemon.pid]).run(),
            "permission denied",
        );
    }
    daemon.dump().assert_requests(3);
}

#[test]
#[ignore = "needs root"]
fn with_unreadable_maps_a_process_without_the_runtime_is_never_signalled() {
    let scratch = Scratch::new();
    let plain = build(&scratch, Link::Plain);
    for habits in [&["nobody"][..], &["nobody", "own-prof"]] {
        let rgmon = rgmon_as_nobody(&scratch);
        let mut daemon = Daemon::spawn(&scratch, plain.command().args(habits));
        assert_refused(rgmon.args(["dump", &daemon.pid]).run(), "was not started with rgmon");
        assert_eq!(daemon.order("signals"), "0");
    }
}

#[test]
#[ignore = "needs root"]
fn a_network_namespace_that_we_may_not_enter_is_named() {
    let scratch = Scratch::new();
    let rgmon = rgmon_as_nobody(&scratch);
    let daemon = Daemon::start(&scratch, &["network-namespace", "nobody"]);
    assert_refused(rgmon.args(["dump", &daemon.pid]).run(), "another network namespace");
}

#[test]
#[ignore = "needs root"]
fn a_set_uid_program_ignores_requests() {
    require_root();
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Archive);
    std::os::unix::fs::chown(&program.path, Some(NOBODY), None).unwrap();
    fs::set_permissions(&program.path, fs::Permissions::from_mode(0o4755)).unwrap();
    let daemon = Daemon::spawn(&scratch, program.command());
    assert!(status(&daemon.pid, "Uid").contains("65534"), "the temporary folder is nosuid");
    assert_all_refuse(&scratch, &daemon.pid, "set-uid");
}
