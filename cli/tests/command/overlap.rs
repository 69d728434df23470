//! A process that several of the given files hold counts once.

use std::fs;

use rgmon_tests::{Program, Scratch, repository};

use crate::support::*;
use crate::synthetic::Synthetic;

fn lives(scratch: &Scratch) -> Program<'_> {
    scratch.build("command/lives.c").compile()
}

/// The calls of `work`, the number of processes, and the messages.
#[track_caller]
fn sum(scratch: &Scratch, files: &str) -> (u64, u64, String) {
    let outcome = rgmon(scratch, &format!("report --json {files}")).run().assert_success();
    let report = Report(serde_json::from_str(&outcome.stdout).unwrap());
    (report.calls("work").unwrap(), report.0["processes"].as_u64().unwrap(), outcome.stderr)
}

/// A dump of process `pid`, taken when it had made this many calls.
fn dump(pid: u32, calls: u64) -> Synthetic {
    Synthetic::new().process(pid, "n1", 1).time("main work", calls).calls("main", "work", calls)
}

/// As the first release wrote it: with no host, and no start but that of the last reset.
fn of_release(mut profile: Synthetic, second: u64) -> Synthetic {
    let info = &mut profile.raw.info;
    (info.host, info.parent, info.started_nanos) = (None, None, None);
    info.start_nanos = second * 1_000_000_000;
    profile
}

#[test]
fn the_later_of_two_dumps_is_used_in_either_order() {
    let scratch = Scratch::new();
    lives(&scratch).run(["dump"]).assert_clean();
    for files in ["rgmon.pb later/rgmon.pb", "later/rgmon.pb rgmon.pb"] {
        let message =
            "rgmon: rgmon.pb is an earlier dump of what later/rgmon.pb holds, and is left out\n";
        assert_eq!(sum(&scratch, files), (3, 1, message.into()));
    }
    // Nothing in a gmon.out tells of its process.
    let gmon = format!("gmon.out later/gmon.out --exe {}", scratch.bin().join("lives").display());
    assert_eq!(sum(&scratch, &gmon), (4, 2, String::new()));
}

#[test]
fn the_parts_before_and_after_a_reset_or_an_exec_are_summed_as_one_process() {
    let scratch = Scratch::new();
    let program = lives(&scratch);
    program.run(["reset"]).assert_clean();
    assert_eq!(sum(&scratch, "rgmon.pb later/rgmon.pb"), (3, 1, String::new()));

    program.run(["exec"]).assert_clean();
    let before = scratch.files().into_iter().find(|name| name.ends_with(".1.pb")).unwrap();
    assert_eq!(sum(&scratch, &format!("rgmon.pb {before}")), (2, 1, String::new()));
    output(&scratch, &format!("export -o both.pb rgmon.pb {before}"));
    assert_eq!(sum(&scratch, &format!("{before} both.pb")).0, 2);

    let report = profile(&scratch, &program.path, &["exec"]);
    assert_eq!((report.calls("work"), report.list("process_list").len()), (Some(2), 1));
}

#[test]
fn windows_are_summed_unless_they_overlap() {
    let scratch = Scratch::new();
    let [first, second, third] = [10, 30, 70].map(|calls| dump(5, calls).raw);
    for (name, profile) in [
        ("start.pb", first.clone()),
        ("early.pb", second.since(&first)),
        ("late.pb", third.since(&second)),
        ("long.pb", third.since(&first)),
        ("whole.pb", third),
    ] {
        profile.write(&scratch.path(name)).unwrap();
    }
    assert_eq!(sum(&scratch, "late.pb start.pb early.pb"), (70, 1, String::new()));
    let (calls, _, message) = sum(&scratch, "early.pb long.pb start.pb");
    assert_eq!(
        (calls, &*message),
        (70, "rgmon: early.pb overlaps what long.pb holds, and is left out\n")
    );
    assert_eq!(sum(&scratch, "late.pb whole.pb").0, 70);
}

#[test]
fn a_live_window_adds_to_an_earlier_dump_but_not_to_a_later_one() {
    let scratch = Scratch::new();
    let mut server = lives(&scratch).command().arg("serve").spawn();
    assert_eq!(server.read_line(), "ready");
    let dump = |words: &str| rgmon(&scratch, &format!("dump {} {words}", server.pid()));
    let [before, window, after] =
        ["-o before.pb", "-o window.pb --seconds 0.3", "-o after.pb"].map(dump);
    before.run().assert_success();
    let window = window.spawn();
    while !scratch.path("window.pb").exists() {
        server.send("x");
        assert_eq!(server.read_line(), "done");
    }
    window.finish().assert_success();
    after.run().assert_success();
    let calls = |file| sum(&scratch, file).0;
    assert_eq!(sum(&scratch, "window.pb before.pb"), (1 + calls("window.pb"), 1, String::new()));
    assert_eq!(calls("before.pb window.pb after.pb"), calls("after.pb"));
    server.finish().assert_success();
}

#[test]
fn a_process_that_is_inside_a_sum_too_counts_once() {
    let scratch = Scratch::new();
    for (name, pid, calls) in
        [("a.pb", 5, 10), ("b.pb", 6, 200), ("b2.pb", 6, 300), ("c.pb", 7, 4000)]
    {
        dump(pid, calls).write(&scratch, name);
    }
    output(&scratch, "export -o ab.pb a.pb b.pb");
    output(&scratch, "export -o bc.pb b2.pb c.pb");
    for (files, calls, processes, message) in [
        ("a.pb ab.pb", 210, 2, "a.pb overlaps what ab.pb holds"),
        ("ab.pb b2.pb", 310, 2, "ab.pb has 1 process that other files have too, such as b2.pb"),
        ("ab.pb bc.pb", 4310, 3, "ab.pb has 1 process"),
        ("a.pb c.pb a.pb", 4020, 2, "a.pb is given again"),
    ] {
        let found = sum(&scratch, files);
        assert_eq!((found.0, found.1), (calls, processes), "{files}");
        assert_mentions(&found.2, &[message]);
    }
    let report = Report::of(&scratch, "ab.pb bc.pb");
    assert_eq!((number(&report.0["cpu_seconds"]), number(&report.0["samples"])), (4.31, 4310.0));
}

#[test]
fn a_region_is_part_of_its_process() {
    let scratch = Scratch::new();
    dump(5, 100).write(&scratch, "rgmon.pb");
    for (name, calls) in [("load", 10), ("solve", 20), ("save", 40)] {
        let mut region = dump(5, calls);
        region.raw.info.region = Some(name.into());
        region.write(&scratch, &format!("{name}.pb"));
    }
    output(&scratch, "export -o two.pb load.pb solve.pb");
    assert_eq!(sum(&scratch, "two.pb save.pb"), (70, 1, String::new()));
    assert_eq!(sum(&scratch, "two.pb load.pb").0, 30);
    let (calls, _, message) = sum(&scratch, "load.pb rgmon.pb");
    assert!(calls == 100 && message.contains("load.pb is a region of what rgmon.pb holds"));
}

#[test]
fn files_of_the_first_release_go_by_pid_and_start() {
    let scratch = Scratch::new();
    let mut reset = of_release(dump(5, 4000), 60);
    reset.raw.info.resets = 1;
    let mut pool = of_release(dump(5, 50_000), 1);
    pool.raw.info.processes = 3;
    for (name, mut profile) in [
        ("early.pb", of_release(dump(5, 10), 1)),
        ("late.pb", of_release(dump(5, 2000), 1)),
        ("other-host.pb", of_release(dump(5, 300), 2)),
        ("child.pb", of_release(dump(6, 100), 2)),
        ("reset.pb", reset),
        ("pool.pb", pool),
    ] {
        profile.raw.info.named = name == "pool.pb";
        profile.raw.locations.iter_mut().for_each(|location| location.mapping = None);
        profile.write(&scratch, name);
    }
    assert_eq!(sum(&scratch, "late.pb early.pb").0, 2000);
    assert_eq!(sum(&scratch, "late.pb reset.pb"), (6000, 1, String::new()));
    assert_eq!(sum(&scratch, "late.pb other-host.pb"), (2300, 2, String::new()));
    assert_eq!(sum(&scratch, "pool.pb child.pb"), (50_100, 4, String::new()));

    for copy in ["one.pb", "two.pb"] {
        fs::copy(repository().join("tests/compat/v1/named.pb"), scratch.path(copy)).unwrap();
    }
    let message = "rgmon: two.pb is a copy of one.pb, and is left out\n";
    assert_eq!(sum(&scratch, "one.pb two.pb"), (6, 2, message.into()));
}

#[test]
fn many_files_get_few_messages_and_a_hint_at_merging() {
    let scratch = Scratch::new();
    for (prefix, calls, rank) in [("old", 1, None), ("new", 2, None), ("rank", 1, Some(0))] {
        for pid in 0..250 {
            let mut profile = dump(pid + 100, calls);
            (profile.raw.info.named, profile.raw.info.rank) = (false, rank.map(|_| pid));
            profile.raw.locations.iter_mut().for_each(|location| location.mapping = None);
            profile.write(&scratch, &format!("{prefix}{pid}.pb"));
        }
    }
    let files = |prefix| scratch.files_starting(prefix).join(" ");
    let (calls, processes, messages) = sum(&scratch, &format!("{} {}", files("old"), files("new")));
    assert_eq!((calls, processes, messages.lines().count()), (500, 250, 2), "{messages}");
    assert_mentions(&messages, &["likewise for 249 more files", "RGMON_MERGE=1"]);
    assert_eq!(sum(&scratch, &files("rank")).2, "");
    assert_eq!(sum(&scratch, &files("new1")).2, "");
}
