//! What daemons do to themselves, and what is done to their files.

use std::fs;

use rgmon_tests::{Link, Scratch, runtime_library};

use crate::support::*;

#[track_caller]
fn assert_dumps_with(habits: &[&str]) {
    for link in [Link::Preloaded, Link::Static] {
        let scratch = Scratch::new();
        let mut daemon = Daemon::spawn(&scratch, build(&scratch, link).command().args(habits));
        daemon.order("work 11");
        daemon.dump().assert_requests(11);
        assert_eq!(daemon.order("signals"), "0", "a handler of the program's ran");
        daemon.assert_unharmed();
    }
}

#[test]
fn it_owns_sigusr1_and_sigprof_and_has_cleared_its_environment() {
    assert_dumps_with(&["own-usr1", "own-prof", "clearenv"]);
}

#[test]
fn it_catches_or_blocks_the_signal_of_a_request() {
    assert_dumps_with(&["own-urg"]);
    assert_dumps_with(&["own-urg", "block-all"]);
}

#[test]
fn its_main_thread_has_ended() {
    assert_dumps_with(&["no-main-thread"]);
}

#[test]
fn its_name_is_no_text() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &["odd-name"]);
    let said = daemon.ask("pause").run().assert_success().stderr;
    assert!(said.contains("(a) ?[2J?") && said.lines().count() == 1, "{said:?}");
}

#[test]
#[ignore = "needs root"]
fn it_has_dropped_to_nobody() {
    require_root();
    assert_dumps_with(&["nobody"]);
}

#[test]
#[ignore = "needs root"]
fn it_has_its_own_mounts_network_and_root() {
    require_root();
    for habit in ["mount-namespace", "network-namespace", "chroot"] {
        assert_dumps_with(&[habit]);
    }
    assert_dumps_with(&["mount-namespace", "network-namespace", "chroot", "nobody"]);
}

#[test]
#[ignore = "needs root"]
fn it_is_in_a_container_whose_files_we_cannot_see() {
    require_root();
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Archive);
    let script = r#"mount -t tmpfs none "$TMPDIR" && cp "$0" "$TMPDIR/d" && exec "$TMPDIR/d""#;
    let unshare = scratch.command("unshare").args(["--mount", "--net", "--pid", "--kill-child"]);
    let mut daemon = Daemon::spawn(&scratch, unshare.args(["sh", "-c", script]).arg(&program.path));
    fs::remove_file(&program.path).unwrap();
    daemon.order("work 6");
    daemon.order("worker 2");
    Report::of_dump(&scratch, daemon.ask("dump").arg("--children").run()).assert_requests(8);
}

#[test]
#[ignore = "needs root"]
fn nobody_asks_its_own_daemon() {
    // After a change of user the maps are unreadable even to that user.
    for (habit, starts_as_nobody) in [("nobody", false), ("undumpable", true), ("rootless", true)] {
        let scratch = Scratch::new();
        let rgmon = rgmon_as_nobody(&scratch);
        let command = build(&scratch, Link::Archive).command().arg(habit);
        let command = if starts_as_nobody { as_nobody(command) } else { command };
        let mut daemon = Daemon::spawn(&scratch, command);
        daemon.order("work 8");
        let dump = rgmon.args(["dump", &daemon.pid, "-o"]).arg(scratch.tmp().join("out.pb"));
        Report::of_dump(&scratch, dump.args(PATIENT).run()).assert_requests(8);
    }
}

#[test]
fn its_binary_and_the_runtime_have_been_replaced() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Glibc);
    let runtime = publish(&scratch, runtime_library(), "librgmon.so.0");
    let mut daemon = Daemon::spawn(&scratch, program.command().env("LD_PRELOAD", &runtime));
    daemon.order("work 13");
    let other = scratch.build("three_calls.c").compile().path;
    for replaced in [&program.path, &runtime] {
        fs::remove_file(replaced).unwrap();
        fs::copy(&other, replaced).unwrap();
    }
    daemon.dump().assert_requests(13);
}

#[test]
#[ignore = "needs root"]
fn an_ordinary_user_gets_names_from_a_replaced_binary() {
    let scratch = Scratch::new();
    let rgmon = rgmon_as_nobody(&scratch);
    let program = build(&scratch, Link::Glibc);
    let runtime = publish(&scratch, runtime_library(), "librgmon.so.0");
    let command = as_nobody(program.command().env("LD_PRELOAD", &runtime));
    let mut daemon = Daemon::spawn(&scratch, command);
    daemon.order("work 13");
    fs::remove_file(runtime).unwrap();
    fs::rename(scratch.build("three_calls.c").compile().path, &program.path).unwrap();
    let dump = rgmon.args(["dump", &daemon.pid, "-o"]).arg(scratch.tmp().join("out.pb"));
    Report::of_dump(&scratch, dump.args(PATIENT).run()).assert_requests(13);
}

#[test]
fn the_runtime_goes_by_another_name() {
    let scratch = Scratch::new();
    let runtime = publish(&scratch, runtime_library(), "other.so");
    let command = build(&scratch, Link::Glibc).command().env("LD_PRELOAD", runtime);
    let mut daemon = Daemon::spawn(&scratch, command);
    daemon.order("work 2");
    daemon.dump().assert_requests(2);
}
