//! `pause`, `resume` and `reset`.

use rgmon_tests::{Link, Scratch};

use crate::support::*;

#[test]
fn a_daemon_that_starts_paused_is_profiled_only_while_resumed() {
    for patch in ["0", "1"] {
        let scratch = Scratch::new();
        let command = build(&scratch, Link::Preloaded).command();
        let variables = [("RGMON_PAUSED", "1"), ("RGMON_PATCH", patch)];
        let mut daemon = Daemon::spawn(&scratch, command.envs(variables));
        daemon.order("work 1000");
        let report = daemon.dump();
        report.assert_requests(0);
        assert!(report.messages.contains("rgmon resume"), "{}", report.messages);

        for (verb, order) in [("resume", "work 5"), ("resume", "work 2"), ("pause", "work 1000")] {
            daemon.ask(verb).run().assert_success();
            daemon.order(order);
        }
        daemon.order("burn 100");
        let report = daemon.dump();
        report.assert_requests(7);
        assert_eq!(report.seconds("burn"), 0.0);
        daemon.assert_unharmed();
    }
}

#[test]
fn a_reset_forgets_calls_and_time() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    daemon.order("work 1000");
    daemon.order("burn 100");
    let outcome = daemon.ask("reset").run().assert_success();
    assert_eq!(outcome.stderr, format!("rgmon: reset process {} (live_daemon)\n", daemon.pid));
    daemon.order("work 6");
    let report = daemon.dump();
    report.assert_requests(6);
    assert_eq!(report.seconds("burn"), 0.0);
}

#[test]
fn workers_are_reached_only_with_children() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    daemon.order("work 1");
    daemon.order("two-deep 10");
    let family = || Report::of_dump(&scratch, daemon.ask("dump").arg("--children").run());
    let outcome = daemon.ask("reset").run().assert_success();
    assert!(outcome.stderr.contains("--children"), "{outcome}");
    family().assert_requests(20);
    let outcome = daemon.ask("reset").arg("--children").run().assert_success();
    assert!(outcome.stderr.contains("reset 3 processes"), "{outcome}");
    family().assert_requests(0);
}
