//! What a dump holds and where it goes.

use std::fs;

use rgmon_tests::{Link, Running, Scratch, pprof, wait_until};

use crate::support::*;

#[test]
fn an_idle_daemon_gives_exact_cumulative_counts_however_it_is_linked() {
    for link in Link::ALL {
        let scratch = Scratch::new();
        let mut daemon = Daemon::spawn(&scratch, build(&scratch, link).command());
        daemon.order("work 7");
        daemon.dump().assert_requests(7);
        daemon.order("work 5");
        daemon.dump().assert_requests(12);
        let names = [1, 2].map(|number| format!("rgmon-dump.{}.{number}.pb", daemon.pid));
        assert_eq!(scratch.files(), names, "{link:?}");
        daemon.assert_unharmed();
    }
}

#[test]
#[ignore = "needs pprof"]
fn a_dump_has_time_a_summary_and_names_that_outlive_the_binary() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    daemon.order("burn 400");
    let outcome = daemon.ask("dump").args(["-o", "out.pb"]).run().assert_success();
    assert!(outcome.stdout == "out.pb\n" && outcome.stderr.contains("burn"), "{outcome}");

    fs::remove_file(scratch.bin().join("live_daemon")).unwrap();
    let seconds = Report::of_file(&scratch, "out.pb").seconds("burn");
    assert!((0.2..0.8).contains(&seconds), "{seconds}");
    let table = scratch.command(pprof()).args(["-top", "-symbolize=none", "out.pb"]).run();
    assert!(table.assert_success().stdout.contains("burn"));
}

#[test]
fn a_program_under_rgmon_run_can_be_asked() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Glibc);
    let mut daemon = Daemon::spawn(&scratch, rgmon(&scratch).arg("run").arg(&program.path));
    daemon.order("work 4");
    Report::of_dump(&scratch, daemon.ask("dump").arg("--children").run()).assert_requests(4);
    assert_refused(daemon.ask("dump").run(), "--children");
    daemon.assert_unharmed();
}

#[test]
fn a_dump_can_go_to_standard_output() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    daemon.order("work 3");
    let file = fs::File::create(scratch.path("piped")).unwrap();
    let dump = daemon.ask("dump").args(["-o", "-"]).configure(|command| _ = command.stdout(file));
    dump.run().assert_success();
    Report::of_file(&scratch, "piped").assert_requests(3);
    assert_eq!(scratch.files(), ["piped"]);
}

#[test]
fn a_bad_output_path_is_reported_before_the_wait() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &[]);
    for (path, cause) in [("missing/out.pb", "missing/out.pb"), (".", "is a folder")] {
        assert_refused(daemon.ask("dump").args(["--seconds", "600", "-o", path]).run(), cause);
    }
}

#[test]
fn a_thread_id_stands_for_its_process() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &["busy"]);
    let threads = scratch.files_in(format!("/proc/{}/task", daemon.pid));
    let thread = threads.iter().find(|&id| *id != daemon.pid).unwrap();
    let outcome = rgmon(&scratch).args(["dump", thread]).args(PATIENT).run().assert_success();
    assert_eq!(outcome.stdout, format!("rgmon-dump.{}.1.pb\n", daemon.pid));
}

#[test]
fn children_are_summed_at_any_depth_and_strangers_are_left_alone() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::spawn(&scratch, build(&scratch, Link::Shared).command());
    for order in ["work 1", "worker 20", "worker 0", "two-deep 300"] {
        daemon.order(order);
    }
    let stranger = daemon.order("stranger");
    wait_until("the stranger runs", || status(&stranger, "Name") == "sleep");
    daemon.dump().assert_requests(1);
    Report::of_dump(&scratch, daemon.ask("dump").arg("--children").run()).assert_requests(621);
    await_state(&stranger, 'S');
}

#[test]
fn a_worker_that_cannot_answer_is_named_and_the_rest_is_kept() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    daemon.order("worker 5");
    let stopped = daemon.order("worker 100");
    signal(&stopped, rustix::process::Signal::STOP);
    await_state(&stopped, 'T');
    let outcome = daemon.ask("dump").arg("--children").run();
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    assert!(outcome.stderr.contains(&format!("process {stopped} (live_daemon) is stopped")));
    Report::of_file(&scratch, outcome.stdout.trim()).assert_requests(5);
}

fn signal(worker: &str, signal: rustix::process::Signal) {
    let pid = rustix::process::Pid::from_raw(worker.parse().unwrap()).unwrap();
    rustix::process::kill_process(pid, signal).unwrap();
}

fn end_window(scratch: &Scratch, daemon: &Daemon, window: Running) -> Report {
    window.signal(libc::SIGINT);
    Report::of_dump(scratch, daemon.finish_window(window))
}

#[test]
fn a_window_lasts_as_long_as_was_asked() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    daemon.order("work 9");
    let report = Report::of_dump(&scratch, daemon.ask("dump").args(["--seconds", "0.5s"]).run());
    report.assert_requests(0);
    assert!(report.json["wall_seconds"].as_f64().unwrap() >= 0.5, "{}", report.json);
}

#[test]
fn a_window_holds_only_what_happened_in_it() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    for order in ["work 1000", "burn 200", "worker 1000"] {
        daemon.order(order);
    }
    let window = daemon.begin_window(&["--children"]);
    daemon.order("work 3");
    daemon.order("worker 40");
    let report = end_window(&scratch, &daemon, window);
    report.assert_requests(43);
    assert_eq!(report.seconds("burn"), 0.0);
    daemon.dump().assert_requests(1003);
}

#[test]
fn a_reset_or_an_exec_in_a_window_leaves_what_came_after() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    for exec in [false, true] {
        daemon.order("work 10");
        let window = daemon.begin_window(&[]);
        if exec {
            assert_eq!(daemon.order("exec"), "ready");
        } else {
            daemon.ask("reset").run().assert_success();
        }
        daemon.order("work 25");
        let report = end_window(&scratch, &daemon, window);
        report.assert_requests(25);
        assert!(report.messages.contains("started its profile again"), "{}", report.messages);
    }
}

#[test]
fn an_ending_in_a_window_is_reported() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    let worker = daemon.order("worker 1000");
    let window = daemon.begin_window(&["--children"]);
    signal(&worker, rustix::process::Signal::KILL);
    await_state(&worker, 'Z');
    daemon.order("work 2");
    let report = end_window(&scratch, &daemon, window);
    report.assert_requests(2);
    assert!(report.messages.contains(&format!("process {worker} (live_daemon) has ended")));

    let window = daemon.begin_window(&["-o", "never.pb"]);
    daemon.process.signal(libc::SIGKILL);
    let outcome = daemon.finish_window(window);
    assert!(outcome.status.code() == Some(1) && outcome.stderr.contains("has ended"), "{outcome}");
    assert_eq!(scratch.files().len(), 1);
}

#[test]
fn a_dump_can_look_back() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    daemon.order("work 3");
    daemon.order("burn 300");
    std::thread::sleep(std::time::Duration::from_millis(300));
    let last =
        |seconds| Report::of_dump(&scratch, daemon.ask("dump").args(["--last", seconds]).run());
    let (recent, all) = (last("0.25"), last("10m"));
    assert_eq!((recent.seconds("burn"), recent.json["wall_seconds"].as_f64()), (0.0, Some(0.25)));
    assert!((0.2..0.6).contains(&all.seconds("burn")) && all.calls("handle") == 0);
    assert!(
        all.messages.contains("reach back only") && all.messages.contains("Calls have no times")
    );
    daemon.dump().assert_requests(3);
}

#[test]
fn a_window_has_the_times_of_its_own_samples() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    daemon.order("burn 200");
    let window = daemon.begin_window(&["-o", "window.pb"]);
    std::thread::sleep(std::time::Duration::from_millis(300));
    daemon.order("burn 200");
    window.signal(libc::SIGINT);
    daemon.finish_window(window).assert_success();
    let burned = |option: &str| {
        let outcome = rgmon(&scratch).args(["report", "--json", "window.pb", option, "0.25"]).run();
        let json = serde_json::from_str(&outcome.assert_success().stdout).unwrap();
        Report { json, messages: String::new() }.seconds("burn")
    };
    assert!(burned("--to") == 0.0 && (0.1..0.32).contains(&burned("--from")));
}
