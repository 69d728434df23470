//! `dump --wall` and `top --wall`, on processes with and without rgmon.

use rgmon_tests::{Link, Run, Scratch};

use crate::support::*;

/// Five idle workers, and a main thread that sleeps. It ends with status 99 if a sleep is cut
/// short.
fn sleeper(scratch: &Scratch) -> Run {
    let program = scratch.build("command/waits.c").link(Link::Plain).flags(["-ldl"]).compile();
    program.command().args(["pool", "5", "1000000", "1000"])
}

const WINDOW: [&str; 3] = ["--seconds", "0.5", "--wall"];

#[test]
fn a_process_without_rgmon_gives_its_waits_and_is_never_woken() {
    let scratch = Scratch::new();
    let daemon = Daemon::spawn(&scratch, sleeper(&scratch));
    let process = procfs::process::Process::new(daemon.pid.parse().unwrap()).unwrap();
    let turns_of_workers = || {
        let workers = process.tasks().unwrap().flatten().filter(|task| task.tid != task.pid);
        workers.map(|task| task.schedstat().unwrap().pcount).sum::<u64>()
    };
    rgmon_tests::wait_until("the workers rest", || {
        let mut workers = process.tasks().unwrap().flatten().filter(|task| task.tid != task.pid);
        workers.all(|task| task.stat().unwrap().state == 'S')
    });
    let before = turns_of_workers();

    let dump = Report::of_dump(&scratch, daemon.ask("dump").args(WINDOW).run());
    assert!(
        dump.messages.contains("only its waits") && dump.messages.contains("slow_step ← main"),
        "{}",
        dump.messages
    );
    assert!(dump.waited("idle_worker") > 2.0 && dump.json["cpu_seconds"].as_f64().unwrap() < 0.1);
    assert!(dump.json["command"].as_str().unwrap().ends_with("pool 5 1000000 1000"));
    let top =
        daemon.ask("top").args(["--wall", "-n", "2", "-d", "0.3"]).run().assert_success().stdout;
    assert!(
        top.contains("[sleep]") && top.contains("slow_step") && !top.contains("idle_worker"),
        "{top}"
    );
    assert_eq!(before, turns_of_workers());
    assert_ne!(process.stat().unwrap().state, 'Z');
}

#[test]
fn a_process_without_rgmon_that_spins_shows_its_cpu_time_and_the_remedy() {
    let scratch = Scratch::new();
    let program = scratch.build("command/waits.c").link(Link::Plain).flags(["-ldl"]).compile();
    let daemon = Daemon::spawn(&scratch, program.command().arg("spin_beside_helper"));
    let dump = Report::of_dump(&scratch, daemon.ask("dump").args(WINDOW).run());
    let seconds = |key: &str| dump.json[key].as_f64().unwrap();
    let ready = (seconds("cpu_seconds") + seconds("queued_seconds")) / seconds("wall_seconds");
    assert!(seconds("cpu_seconds") > 0.0 && (0.7..1.1).contains(&ready), "{:#}", dump.json);
    for part in ["[not sampled]", "1 idle thread", "`rgmon run`"] {
        assert!(dump.messages.contains(part), "{}", dump.messages);
    }
}

#[test]
fn calls_and_waits_of_a_window_are_in_one_profile() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    let window = daemon.begin_window(&["--wall"]);
    daemon.order("work 7");
    window.signal(libc::SIGINT);
    let dump = Report::of_dump(&scratch, daemon.finish_window(window));
    dump.assert_requests(7);
    assert!(dump.waited("main") > 0.0, "{:#}", dump.json);
    daemon.assert_unharmed();
}

#[test]
#[ignore = "needs root"]
fn another_users_process_is_refused_with_the_remedy() {
    let scratch = Scratch::new();
    let daemon = Daemon::spawn(&scratch, sleeper(&scratch));
    let dump = rgmon_as_nobody(&scratch).args(["dump", &daemon.pid]).args(WINDOW);
    assert_refused(dump.run(), "as root");
}
