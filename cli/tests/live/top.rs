//! `rgmon top`, on a terminal and without one.

use std::os::unix::process::ExitStatusExt;

use rgmon_tests::{Link, Running, Scratch};

use crate::pty::Terminal;
use crate::support::*;

/// The cells of a function's row: self, total, calls, function and module.
fn row<'a>(table: &'a str, function: &str) -> Vec<&'a str> {
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.find(|cells| cells.get(3) == Some(&function))
        .unwrap_or_else(|| panic!("{function}: {table}"))
}

fn number(cell: &str) -> f64 {
    cell.replace([',', '%'], "").parse().unwrap()
}

#[test]
fn without_a_terminal_it_prints_tables_of_rates_and_shares() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &["busy"]);
    daemon.order("work 5000000");
    let top = daemon.ask("top").args(["-n", "2", "--average"]).run().assert_clean().stdout;
    let tables: Vec<&str> = top.split_terminator("\n\n").collect();
    assert!(tables.len() == 2 && !top.contains('\x1b'), "{top}");

    let calls = |function| number(row(tables[1], function)[2]);
    assert!((1.9..2.1).contains(&(calls("reply") / calls("handle"))), "{top}");
    // Each round of 100 requests sleeps for a millisecond.
    assert!((1.0..=101_000.0).contains(&calls("handle")), "{top}");
    assert!(number(row(tables[1], "crunch")[0]) > 50.0, "{top}");
    assert!(number(row(tables[1], "keep_busy")[1]) > 80.0, "{top}");
}

#[test]
fn plain_tables_are_sorted_filtered_and_cut_and_show_callers() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &["busy"]);
    let options = "-n 1 --sort calls --filter ^(reply|parse|crunch)$ --limit 1 --callers";
    let top = daemon.ask("top").args(options.split(' ')).run().assert_clean().stdout;
    let lines: Vec<&str> = top.lines().collect();
    assert!(lines[3].contains(" reply ") && lines[4].ends_with(" and 2 more"), "{top}");
    assert!(lines[4].contains('%') && !lines[4].contains('-'), "{top}");
    assert!(lines[5] == "Callers of reply" && lines[7].contains(" handle "), "{top}");
}

#[test]
fn it_says_when_workers_are_idle_or_paused() {
    let scratch = Scratch::new();
    let mut daemon = Daemon::start(&scratch, &[]);
    daemon.order("two-deep 10");
    daemon.ask("pause").arg("--children").run().assert_success();
    let top = daemon.ask("top").args(["--children", "-n", "1", "-d", "0.1"]).run().assert_clean();
    for text in ["3 processes", "paused", "No calls and no samples"] {
        assert!(top.stdout.contains(text), "{top}");
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &[]);
    let (_, writer) = std::io::pipe().unwrap();
    let top = daemon.ask("top").args(["-d", "0.1"]).configure(|command| _ = command.stdout(writer));
    let outcome = top.run();
    let quiet = outcome.status.success() || outcome.status.signal() == Some(libc::SIGPIPE);
    assert!(quiet && outcome.stderr.is_empty(), "{outcome}");
}

fn start_top(daemon: &Daemon) -> (Terminal, Running) {
    let mut terminal = Terminal::new();
    let top = terminal.spawn(daemon.ask("top").args(["-d", "0.3"]));
    terminal.await_taken();
    terminal.await_text("calls/s");
    (terminal, top)
}

fn await_first_row(terminal: &mut Terminal, function: &str) {
    terminal.await_screen(function, |lines| lines[4].contains(&format!(" {function} ")));
}

#[test]
fn on_a_terminal_keys_sort_filter_and_walk_the_calls() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &["busy"]);
    let (mut terminal, top) = start_top(&daemon);
    await_first_row(&mut terminal, "crunch");
    for (keys, text, first) in [
        ("c", "▾calls/s", "reply"),
        ("/parse\r", "match parse", "parse"),
        ("\r", "Callers of parse", "handle"),
        ("\x1b[C", "Callees of handle", "reply"),
        ("\x7f", "Callers of parse", "handle"),
        ("\r", "Callers of handle", "work"),
        ("a", "average", "work"),
    ] {
        terminal.press(keys);
        terminal.await_text(text);
        await_first_row(&mut terminal, first);
    }
    terminal.press("?");
    terminal.await_text("Hold the figures");
    terminal.resize(12, 60);
    top.signal(libc::SIGWINCH);
    terminal.await_screen("the keys on the last line", |lines| lines[11].contains("q quit"));
    terminal.press("q");
    terminal.await_restored();
    top.finish().assert_success();
    daemon.assert_unharmed();
}

#[test]
fn the_terminal_is_restored_on_any_exit() {
    use libc::{SIGABRT, SIGHUP, SIGINT, SIGQUIT, SIGSEGV, SIGTERM, SIGUSR1};
    let scratch = Scratch::new();
    let daemon = Daemon::spawn(&scratch, build(&scratch, Link::Static).command());
    for keys in ["q", "\x03", "/x\x03"] {
        let (mut terminal, top) = start_top(&daemon);
        terminal.press(keys);
        terminal.await_restored();
        top.finish().assert_success();
    }
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGABRT, SIGSEGV, SIGUSR1, libc::SIGRTMIN()] {
        let (mut terminal, top) = start_top(&daemon);
        top.signal(signal);
        terminal.await_restored();
        assert_eq!(top.finish().status.signal(), Some(signal));
    }
    let (mut terminal, top) = start_top(&daemon);
    daemon.process.signal(libc::SIGKILL);
    terminal.await_restored();
    terminal.await_text("has ended");
    assert_eq!(top.finish().status.code(), Some(1));
}

#[test]
fn the_terminal_is_given_back_while_it_is_suspended() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &["busy"]);
    let (mut terminal, top) = start_top(&daemon);
    for _ in 0..2 {
        terminal.press("\x1a");
        await_state(&top.pid().to_string(), 'T');
        terminal.await_restored();
        top.signal(libc::SIGCONT);
        terminal.await_taken();
        terminal.await_text("crunch");
    }
}

#[test]
fn it_outlasts_a_stopped_process_but_not_its_terminal() {
    let scratch = Scratch::new();
    let daemon = Daemon::start(&scratch, &["busy"]);
    let (mut terminal, top) = start_top(&daemon);
    daemon.process.signal(libc::SIGSTOP);
    terminal.await_text("is stopped");
    daemon.process.signal(libc::SIGCONT);
    terminal.await_text("q quit");
    drop(terminal);
    assert_eq!(top.finish().status.code(), Some(1));
}
