//! Workers that end while their family is watched are counted, once.

use rgmon_tests::{Link, Scratch};

use crate::support::*;

fn start(scratch: &Scratch, link: Link) -> Daemon<'_> {
    Daemon::spawn(scratch, scratch.build("workers.c").link(link).compile().command().arg("serve"))
}

#[test]
fn a_window_holds_the_workers_that_ended_in_it_however_they_did() {
    for link in [Link::Preloaded, Link::Static] {
        let scratch = Scratch::new();
        let mut server = start(&scratch, link);
        let window = server.begin_window(&["--children"]);
        for how in ["exit", "_exit", "abort", "exec"] {
            assert_eq!(server.order(how), "served");
        }
        window.signal(libc::SIGINT);
        let report = Report::of_dump(&scratch, server.finish_window(window));
        assert_eq!([report.calls("for_3_ms"), report.calls("linger")], [200, 5]);
        assert_eq!(report.json["processes"], 202);
        assert_eq!(report.json["pid"].to_string(), server.pid);
        assert!(report.seconds("for_3_ms") > 0.5 * report.json["cpu_seconds"].as_f64().unwrap());
        assert!(
            report.messages.contains("50 processes ran another program"),
            "{}",
            report.messages
        );
        assert!(!report.messages.contains("has ended"), "{}", report.messages);
    }
}

#[test]
fn each_window_has_its_own_workers_even_if_windows_overlap_or_the_server_ends() {
    let scratch = Scratch::new();
    let mut server = start(&scratch, Link::Preloaded);
    server.order("exit");
    let first = server.begin_window(&["--children"]);
    server.order("exit");
    let second = server.begin_window(&["--children"]);
    server.order("exit");
    first.signal(libc::SIGINT);
    assert_eq!(Report::of_dump(&scratch, first.finish()).calls("for_3_ms"), 100);
    server.order("exit");
    server.process.finish().assert_clean();
    assert_eq!(Report::of_dump(&scratch, second.finish()).calls("for_3_ms"), 100);
}

#[test]
fn top_counts_them_too() {
    let scratch = Scratch::new();
    let mut server = start(&scratch, Link::Preloaded);
    let top = server.ask("top").args(["--children", "-n", "2"]).spawn();
    let top = std::thread::spawn(|| top.finish());
    while !top.is_finished() {
        server.order("exit");
    }
    let tables = top.join().unwrap().assert_success().stdout;
    for table in tables.split_terminator("\n\n") {
        let first_row: Vec<&str> = table.lines().nth(2).unwrap().split_whitespace().collect();
        assert_eq!(first_row[3], "for_3_ms", "{tables}");
        let calls_a_second: f64 = first_row[2].replace(',', "").parse().unwrap();
        assert!((1.0..1000.0).contains(&calls_a_second), "{tables}");
    }
}
