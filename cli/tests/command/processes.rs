//! Sums of many processes: their filters, views and exports, on profiles with chosen figures.

use rgmon_cli::raw::{RawProfile, Sum, WaitKind};
use rgmon_tests::{Scratch, pprof};
use serde_json::json;

use crate::support::*;
use crate::synthetic::Synthetic;

/// A rank that computes for `work` ms in two callees of `relax`, and spins in MPI for the rest of a
/// second. So all have the same CPU time.
fn rank(rank: u32, host: &str, pid: u32, work: u64) -> Synthetic {
    (Synthetic::new().process(pid, host, 1).rank(rank))
        .time("main relax left", work / 2)
        .time("main relax right", work / 2)
        .time("main MPI_Allreduce libc!poll", 1000 - work)
        .calls("relax", "left", work)
        .calls("main", "relax", 40)
}

/// Ranks 0 and 1 have one PID on two hosts, and rank 1 is the slow one.
fn job() -> Scratch {
    let scratch = Scratch::new();
    for (number, host, pid, work) in [(0, "n1", 41, 300), (1, "n2", 41, 900), (2, "n2", 42, 300)] {
        rank(number, host, pid, work).write(&scratch, &format!("{number}.pb"));
    }
    output(&scratch, "export -o rgmon.pb 0.pb 1.pb 2.pb");
    scratch
}

fn sum_in_scratch(profiles: impl Iterator<Item = Synthetic>) -> Scratch {
    let scratch = Scratch::new();
    RawProfile::sum(profiles.map(|it| it.raw)).write(&scratch.path("rgmon.pb")).unwrap();
    scratch
}

#[test]
fn the_slow_rank_and_its_function_come_first_though_all_ranks_spin() {
    let scratch = job();
    let text = output(&scratch, "report --processes");
    let expected = [
        "3 ranks of prog: rank 1 is the slowest, with 900 ms of work against a mean of 500 ms. It \
         spends 900 ms in relax, against a mean of 500 ms.",
        "least self mean greatest in least total mean greatest in function",
        "0.000 0.000 0.000 0.300 0.500 0.900 rank 1 relax",
    ];
    assert_eq!(rows(&text)[3..6], expected);
    assert_mentions(
        &text,
        &[
            "0.150 0.250 0.450 rank 1 0.150 0.250 0.450 rank 1 left",
            "0.100 0.500 0.700 rank 0 MPI_Allreduce",
            "33.3% 1.000 0.300 0.700 0 41 n1 ./prog input poll 70.0%",
            "33.3% 1.000 0.900 0.100 1 41 n2 ./prog input (slowest) left 45.0%",
        ],
    );
    // Hiding MPI's frames does not turn spinning into work.
    assert_mentions(&output(&scratch, "report --processes --my-code --hide MPI"), &expected[..1]);

    let balance = &Report::of(&scratch, "--processes").0["process_balance"][0];
    assert_eq!([&balance["slowest"]["id"], &balance["slowest"]["function"]], ["n2:41", "relax"]);
    let total = json!({"least": 0.3, "mean": 0.5, "greatest": 0.9, "greatest_in": "n2:41"});
    assert_eq!(balance["functions"][0]["total_seconds"], total);
    assert_mentions(&output(&scratch, "report"), &["sum of 3 ranks", "--processes"]);
    assert!(!output(&scratch, "report 1.pb").contains("--processes"));
}

#[test]
fn a_sum_of_sums_has_all_that_the_files_had() {
    let scratch = job();
    output(&scratch, "export -o first.pb 0.pb 1.pb");
    output(&scratch, "export -o again.pb first.pb 2.pb");
    for filter in ["--processes --threads", "--rank 0", "--process n2:41", "--rank 1 --process 42"]
    {
        let of = |files: &str| Report::of(&scratch, &format!("{filter} {files}")).0;
        assert_eq!(of("again.pb"), of("0.pb 1.pb 2.pb"), "{filter}");
    }
    let report = Report::of(&scratch, "again.pb");
    let expected = json!({
        "id": "n2:41", "pid": 41, "parent": 1, "rank": 1, "host": "n2", "command": "./prog input",
        "name": "prog", "processes": 1, "cpu_seconds": 1.0, "sampled_seconds": 1.0,
        "wait_seconds": null, "queued_seconds": null,
        "top_functions": [
            {"name": "left", "self_seconds": 0.45, "calls": 900},
            {"name": "right", "self_seconds": 0.45, "calls": null},
            {"name": "poll", "self_seconds": 0.1, "calls": null},
        ],
    });
    let mut found = report.list("process_list")[1].clone();
    found["top_functions"].as_array_mut().unwrap().sort_by_key(|it| it["name"] == "poll");
    assert_eq!((report.0["processes"].as_u64(), found), (Some(3), expected));
    // Two of the threads have the id 41.
    let threads = report.list("threads").iter().map(|it| it["process"].as_str().unwrap());
    assert_eq!(threads.collect::<Vec<_>>(), ["n1:41", "n2:41", "42"]);
}

#[test]
fn a_filter_gives_what_that_process_alone_would() {
    let scratch = job();
    let alone = Report::of(&scratch, "1.pb");
    for filter in ["--rank 1", "--process n2:41"] {
        let filtered = Report::of(&scratch, filter);
        for key in ["functions", "edges", "cpu_seconds", "samples", "pid", "processes"] {
            assert_eq!(filtered.0[key], alone.0[key], "{filter}: {key}");
        }
    }
    assert_eq!(Report::of(&scratch, "--rank 0,1").calls("left"), Some(1200));
    assert_mentions(
        &output(&scratch, "report --rank 1"),
        &["(rank 1, pid 41", "2 other processes"],
    );
    assert_eq!(
        output(&scratch, "export -f folded --rank 1"),
        output(&scratch, "export -f folded 1.pb")
    );

    let ambiguous = rgmon(&scratch, "report --process 41").run();
    assert_refused(ambiguous, &["2 processes have the PID", "--process n1:41 or n2:41"]);
    assert_refused(rgmon(&scratch, "report .").run(), &["./rgmon.*.pb"]);
    assert_refused(rgmon(&scratch, "report --process 7").run(), &["no process is `7`"]);
    assert_refused(rgmon(&scratch, "export -f dot --rank 3").run(), &["no process has rank 3"]);
}

#[test]
fn diff_compares_one_rank_or_two_pids() {
    let scratch = job();
    rank(1, "n1", 77, 300).write(&scratch, "new1.pb");
    output(&scratch, "export -o new.pb 0.pb new1.pb");
    for filter in ["--rank 1", "--process n2:41 --process 77"] {
        let diff =
            Report::from(rgmon(&scratch, &format!("diff rgmon.pb new.pb --json {filter}"))).0;
        assert_eq!([&diff["calls"]["old"], &diff["calls"]["new"]], [940.0, 340.0]);
        assert_eq!([&diff["cpu_seconds"]["old"], &diff["cpu_seconds"]["new"]], [1.0, 1.0]);
    }
    let in_one = rgmon(&scratch, "diff rgmon.pb new.pb --rank 2").run();
    assert_refused(in_one, &["new.pb: none of its processes"]);
}

#[test]
fn a_pid_that_is_used_again_is_another_process_unless_an_exec_came_between() {
    let life = |second, calls| Synthetic::new().process(5, "n1", second).calls("main", "f", calls);
    let mut before_exec = life(3, 100).time("main", 10);
    before_exec.raw.info.ends_in_exec = true;
    let mut after_exec = life(4, 1000).time("main", 20);
    after_exec.raw.info.command = "./next".into();
    let scratch = sum_in_scratch([after_exec, life(2, 10), before_exec, life(1, 1)].into_iter());

    let report = Report::of(&scratch, "");
    let ids: Vec<_> = report.list("process_list").iter().map(|it| &it["id"]).collect();
    assert_eq!(ids, ["5#1", "5#2", "5#3"]);
    let last = &report.list("process_list")[2];
    assert_eq!((number(&last["cpu_seconds"]), last["command"].as_str()), (0.03, Some("./next")));
    assert_eq!(Report::of(&scratch, "--process 5#2").calls("f"), Some(10));
    assert_eq!(Report::of(&scratch, "--process n1:5#3").calls("f"), Some(1100));
    assert_refused(rgmon(&scratch, "report --process n1:5").run(), &["5#1 or 5#2 or 5#3"]);
}

#[test]
fn a_thousand_ranks_fit_on_a_screen_with_the_outliers_named() {
    let work = |number: u32| match number {
        617 => 900,
        3 => 20,
        _ => 400 + u64::from(number % 7) * 2,
    };
    let ranks = (0..1000).map(|it| rank(it, &format!("n{}", it / 50), 100 + it % 50, work(it)));
    let scratch = sum_in_scratch(ranks);
    let text = output(&scratch, "report --processes");
    assert!(text.lines().count() <= 24, "{text}");
    let expected = [
        "1,000 ranks of prog: rank 617 is the slowest",
        "617 117 n12 ./prog input (slowest)",
        "3 103 n0 ./prog input (outlier)",
        "998.000 0.400–0.412",
        "the other 998 of 1,000 ranks of prog",
    ];
    assert_mentions(&text, &expected);
    assert!(output(&scratch, "report --processes --limit 0").lines().count() > 1000);
    let report = Report::of(&scratch, "--processes");
    assert_eq!(report.list("process_list").len(), 1000);
    assert_eq!(report.0["process_balance"][0]["outliers"], json!(["n12:117", "n0:103"]));
}

#[test]
fn the_chance_samples_of_short_workers_make_no_outliers() {
    let worker = |number: u32| {
        let mut worker =
            Synthetic::new().process(1000 + number, "n1", 1).calls("main", "request", 1);
        // The kernel ticks every 4 ms, and a worker meets none, one or two.
        for _ in 0..[0, 1, 1, 0, 2, 0, 1, 1][number as usize % 8] {
            worker = worker.time("main request", 4);
        }
        let info = &mut worker.raw.info;
        (info.parent, info.samples) = (Some(9), info.samples / 4);
        info.user_nanos = 3_000_000 + u64::from(number == 7) * 9_000_000;
        worker
    };
    let server = Synthetic::new().process(9, "n1", 0).time("main start_up", 300);
    let scratch = sum_in_scratch((0..200).map(worker).chain([server]));
    let text = output(&scratch, "report --processes");
    let expected = [
        "200 processes of prog: none works notably longer",
        "0.00000 0.00300 0.00800 0.00000 0.00300 0.00800 request",
        "0.609 0.003–0.012 200 processes of prog",
        "0.300 0.300 9 ./prog input start_up",
        "its mean is right",
    ];
    assert_mentions(&text, &expected);
    assert!(!text.contains("outlier") && !text.contains("slowest"), "{text}");
}

#[test]
fn with_wall_a_rank_that_waits_for_the_disk_is_the_slow_one() {
    let rank = |number: u32, disk: u64| {
        (Synthetic::new().process(40 + number, "n1", 1).rank(number).time("main relax", 200))
            .wait("main save libc!fsync", WaitKind::Disk, "/data", disk)
            .wait("main MPI_Barrier libc!nanosleep", WaitKind::Sleep, "", 810 - disk)
    };
    let scratch = sum_in_scratch([rank(0, 800), rank(1, 100)].into_iter());
    assert_mentions(&output(&scratch, "report --processes"), &["none works notably longer"]);
    let expected =
        ["rank 0 is the slowest", "800 ms in save", "0.200 1.000 0.010 0.810 0.000 0 40"];
    let text = output(&scratch, "report --processes --wall");
    assert_mentions(&text, &expected);
    assert_mentions(&text, &["0.010 0.360 0.710 rank 1 MPI_Barrier"]);
}

#[test]
fn waits_go_to_the_process_with_their_pid_that_started_nearest() {
    let (mut sum, mut seen) = (Sum::default(), Vec::new());
    for (second, host, waited) in [(10, "a", 100), (20, "b", 700)] {
        sum.add(Synthetic::new().process(1, host, second).time("main", 10).raw);
        // From outside, a container's host is unknown, and a process starts before its profile.
        let waits = Synthetic::new().process(1, "", second - 1);
        seen.insert(0, waits.wait("nap", WaitKind::Sleep, "", waited).raw);
    }
    seen.push(Synthetic::new().process(2, "", 15).wait("nap", WaitKind::Sleep, "", 30).raw);
    sum.add_waits(RawProfile::sum(seen));
    let scratch = Scratch::new();
    sum.finish().write(&scratch.path("rgmon.pb")).unwrap();
    for (process, waited) in [("a:1", 0.1), ("b:1", 0.7), ("2", 0.03)] {
        assert_eq!(Report::of(&scratch, &format!("--process {process}")).0["wait_seconds"], waited);
    }
}

#[test]
fn a_function_and_its_part_count_once_in_each_process() {
    let process = |pid, head, part| {
        let profile = Synthetic::new().process(pid, "n1", 1);
        profile.calls("main", "f", head).calls("main", "f.part.0", part)
    };
    let scratch = sum_in_scratch([process(5, 10, 2), process(6, 3, 7)].into_iter());
    let calls = ["", "--process 5", "--process 6"].map(|it| Report::of(&scratch, it).calls("f"));
    assert_eq!(calls, [17, 10, 7].map(Some));
}

#[test]
fn a_pool_is_one_line_and_is_left_out_of_the_comparison() {
    let mut pool = Synthetic::new().time("main relax left", 5000).calls("main", "relax", 1000);
    (pool.raw.info.pid, pool.raw.info.processes) = (None, 25);
    let scratch =
        sum_in_scratch([rank(0, "n1", 41, 300), pool, rank(1, "n1", 42, 900)].into_iter());
    let expected = ["0.300 0.600 0.900 rank 1 relax", "71.4% 5.000 25 other processes left 100.0%"];
    assert_mentions(&output(&scratch, "report --processes"), &expected);
    let report = Report::of(&scratch, "");
    assert_eq!((report.0["processes"].as_u64(), report.calls("relax")), (Some(27), Some(1080)));
    assert_eq!(report.list("process_list")[2]["processes"], 25);
    assert_eq!(Report::of(&scratch, "--rank 1").calls("relax"), Some(40));
    assert_refused(rgmon(&scratch, "report --process 43").run(), &["only summed"]);
}

#[test]
fn threads_are_compared_by_function_too() {
    let profile = Synthetic::new().time("work", 100).thread(8, "worker").time("work", 500);
    let scratch = profile.into_scratch();
    let expected = "0.100 0.300 0.500 8 0.100 0.300 0.500 8 work";
    assert_mentions(&output(&scratch, "report --threads"), &["Over 2 threads", expected]);
    let balance = &Report::of(&scratch, "--threads").0["thread_balance"];
    assert_eq!(balance[0]["self_seconds"]["greatest_in"], 8);
}

#[test]
#[ignore = "needs pprof, valgrind"]
fn every_export_can_keep_processes_apart() {
    let scratch = job();
    let folded = output(&scratch, "export -f folded --processes --threads");
    assert_mentions(&folded, &["[rank 1];[thread 41 prog];main;relax;left 450000"]);
    assert_eq!(folded.lines().count(), 9);
    assert_eq!(output(&scratch, "export -f folded").lines().count(), 3);
    for format in ["flamegraph", "dot", "callgrind"] {
        let text = output(&scratch, &format!("export -f {format} --processes"));
        assert_mentions(&text, &["[rank 0]", "[rank 2]"]);
    }
    let annotated = scratch.command("callgrind_annotate").args(["--inclusive=yes", "out"]);
    output(&scratch, "export -f callgrind --processes -o out");
    assert_mentions(
        &annotated.run().assert_success().stdout,
        &["1,000,000,000 (33.33%) ???:[rank 1]"],
    );

    let ask = |words: &str| {
        let command = scratch.command(pprof()).args(["-top", "-symbolize=none"]);
        command.args(words.split(' ')).arg("rgmon.pb").run().assert_success().stdout
    };
    assert_mentions(&ask("-tagfocus=rank=0rank"), &["150ms 5.00% left"]);
    assert_mentions(&ask("-tagfocus=host=n2"), &["600ms 20.00% left"]);
    assert_mentions(&ask("-tagfocus=pid=42 -sample_index=calls"), &["300 18.52% left"]);
}

#[test]
fn the_files_of_two_jobs_in_one_folder_are_pointed_out() {
    let mut again = rank(0, "n1", 90, 300);
    again.raw.info.parent = Some(89);
    let scratch = sum_in_scratch([rank(0, "n1", 41, 300), again].into_iter());
    assert_mentions(&output(&scratch, "report"), &["Rank 0 was launched more than once"]);
    assert!(!output(&job(), "report").contains("more than once"));
}
