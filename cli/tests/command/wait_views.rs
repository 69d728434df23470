//! Waiting in reports, diffs and exports, on profiles with chosen figures.

use rgmon_cli::raw::{RawProfile, WaitKind};
use rgmon_tests::Scratch;
use serde_json::json;

use crate::support::*;
use crate::synthetic::{Synthetic, compiler};

/// Over one second, a worker computes for 0.1 s, waits 0.6 s for the disk and `lock_ms` for a lock.
/// Main joins it, and four others wait for work.
fn server(lock_ms: u64) -> Synthetic {
    let mut profile = Synthetic::new()
        .wait("main libc!pthread_join", WaitKind::Thread, "thread 8", 700 + lock_ms)
        .thread(8, "worker")
        .time("serve checksum", 100)
        .wait("serve:3 commit:9 libc!fsync", WaitKind::Disk, "/data/wal", 600)
        .wait("serve:4 refresh libc!lll_lock_wait", WaitKind::Lock, "thread 9", lock_ms)
        .calls("serve:3", "commit:8", 60);
    for tid in 10..14 {
        profile = profile.thread(tid, "pool");
        profile =
            profile.wait("idle libc!pthread_cond_wait", WaitKind::Condition, "", 700 + lock_ms);
    }
    profile = profile.thread(8, "worker").queued(50);
    profile.raw.info.wall_nanos = (700 + lock_ms) * 1_000_000;
    profile
}

#[test]
fn the_longest_waits_come_first_and_idle_threads_are_one_line() {
    let scratch = server(300).into_scratch();
    let text = output(&scratch, "report --wall");
    let expected = [
        "5.90 s waiting, 50.0 ms queued",
        "60.0% 0.600 disk commit ← serve (/data/wal)\n30.0% 0.300 lock refresh ← serve (thread 9)",
        "60.0% 0.600 60.0% 0.600 60 10.0 ms 10.0 ms commit",
        "5 idle threads only waited, for 5.00 s in all",
    ];
    assert_mentions(&text, &expected);
    assert_mentions(&output(&scratch, "report --idle"), &["66.7% 4.000 condition idle"]);
    assert_mentions(
        &output(&scratch, "report --wall --thread 10"),
        &["100.0% 1.000 condition idle"],
    );

    let on_cpu = output(&scratch, "report --graph");
    assert_mentions(&on_cpu, &["100.0% 0.100 0.100 checksum", "Add `--wall`"]);
    assert!(!on_cpu.contains("fsync"), "{on_cpu}");
}

#[test]
fn every_view_goes_by_wall() {
    let scratch = server(300).into_scratch();
    for (view, expected) in [
        ("--waits", "60.0% 0.600 disk in commit ← serve\n60.0% 0.600 /data/wal"),
        ("--graph", "60.0% 0.600 60 → commit"),
        ("--callers fsync", "60.0% 0.600 └─ commit"),
        ("--lines=serve", "30.0% 4"),
        ("--threads", "100.0% 1.000 0.900 0.050 8 worker"),
        ("--modules", "90.0% 0.900 90.0% 0.900 libc.so.6"),
        ("--speedup commit=6", "2.00 times as fast: 500 ms of CPU time and waiting"),
        ("--focus refresh", "100.0% 0.300 lock refresh"),
    ] {
        assert_mentions(&output(&scratch, &format!("report --wall {view}")), &[expected]);
    }
    assert_mentions(
        &output(&scratch, "report --speedup checksum=2"),
        &["not bound by CPU", "10.0%"],
    );
    assert!(!output(&compiler().into_scratch(), "report --speedup parse=2").contains("not bound"));
}

#[test]
fn a_program_that_only_waits_shows_its_likeliest_cause() {
    let mut profile = Synthetic::new().wait("main libc!waitpid", WaitKind::Child, "", 1000);
    for tid in 10..16 {
        let (frames, kind) =
            if tid < 13 { ("fetch", WaitKind::Read) } else { ("idle", WaitKind::Condition) };
        profile = profile.thread(tid, "pool").wait(frames, kind, "", 1000);
    }
    let profile = profile.thread(20, "brief").time("setup", 2);
    assert_mentions(
        &output(&profile.into_scratch(), "report --wall"),
        &["3.000 read fetch", "4 idle threads"],
    );
}

#[test]
fn json_keeps_cpu_time_apart_and_counts_idle_threads() {
    let scratch = server(300).into_scratch();
    for options in ["", "--wall"] {
        let report = Report::of(&scratch, options);
        let totals =
            ["sampled_seconds", "wait_seconds", "queued_seconds"].map(|key| number(&report.0[key]));
        assert_eq!(totals, [0.1, 5.9, 0.05]);
        let keys = ["total_seconds", "self_wait_seconds", "total_wait_seconds"];
        assert_eq!(keys.map(|key| number(&report.function("serve")[key])), [0.1, 0.0, 0.9]);
        assert_eq!(report.function("pthread_cond_wait")["self_wait_seconds"], 4.0);
        let paths = json!([{"functions": ["commit", "serve"], "seconds": 0.6}]);
        assert_eq!(
            report.list("waits")[2],
            json!({"kind": "disk", "target": "/data/wal", "seconds": 0.6, "paths": paths})
        );
        assert_eq!(report.names()[0], if options.is_empty() { "checksum" } else { "fsync" });
    }
}

#[test]
fn diff_by_wall_sees_what_cpu_time_misses() {
    let scratch = server(300).into_scratch();
    server(900).write(&scratch, "new.pb");
    output(&scratch, "diff rgmon.pb new.pb --fail-above 10");
    let failed = rgmon(&scratch, "diff rgmon.pb new.pb --fail-above 10 --metric wall").run();
    assert_refused(
        failed,
        &["CPU time and waiting grew by 60.0%", "most of all in refresh (+600 ms)"],
    );
    compiler().write(&scratch, "plain.pb");
    assert_refused(
        rgmon(&scratch, "diff rgmon.pb plain.pb --metric wall").run(),
        &["plain.pb", "--wall"],
    );
}

#[test]
fn exports_draw_waits_only_when_asked() {
    let scratch = server(300).into_scratch();
    for (format, expected) in [
        ("folded", "serve;commit;fsync;[disk: /data/wal] 600000"),
        ("flamegraph", "[disk: /data/wal]"),
        ("dot", "[disk: /data/wal]"),
        ("callgrind", "totals: 1000000000"),
    ] {
        assert_mentions(
            &output(&scratch, &format!("export --format {format} --wall")),
            &[expected],
        );
        assert!(!output(&scratch, &format!("export --format {format}")).contains("fsync"));
    }
    output(&scratch, "export -o copy.pb");
    assert_eq!(Report::of(&scratch, "copy.pb").0["waits"], Report::of(&scratch, "").0["waits"]);

    output(&scratch, "export --wall -o wall.pb");
    let pprof = |words: &str| {
        scratch.command(rgmon_tests::pprof()).args(words.split(' ')).run().assert_success().stdout
    };
    assert_mentions(&pprof("-top wall.pb"), &["Type: wall", "600ms 60.00%"]);
    assert_mentions(
        &pprof("-top -sample_index=wait -tagfocus=wait=lock rgmon.pb"),
        &["lll_lock_wait"],
    );
}

#[test]
fn waits_survive_a_file_and_a_sum() {
    let raw = server(300).raw;
    assert_eq!(RawProfile::decode(&raw.encode()).unwrap().stacks, raw.stacks);
    let scratch = compiler().into_scratch();
    server(200).write(&scratch, "a.pb");
    server(100).write(&scratch, "b.pb");
    assert_eq!(
        Report::of(&scratch, "rgmon.pb a.pb b.pb").function("refresh")["total_wait_seconds"],
        0.3
    );
}

#[test]
fn choosing_processes_does_not_change_which_threads_are_idle() {
    // Beside their parent, the workers are short-lived and so no pool. One also has a listener.
    let parent = Synthetic::new().process(7, "n", 0).wait("main", WaitKind::Child, "", 3000);
    let workers = (10..14).map(|pid| {
        let worker = Synthetic::new().process(pid, "n", 1).wait("fetch", WaitKind::Sleep, "", 100);
        match pid {
            10 => worker.time("render", 50).thread(20, "l").wait("listen", WaitKind::Poll, "", 150),
            _ => worker,
        }
    });
    let scratch = Scratch::new();
    let sum = RawProfile::sum(workers.chain([parent]).map(|it| it.raw));
    std::fs::write(scratch.path("rgmon.pb"), sum.encode()).unwrap();
    let chosen = "report --wall --process 10 --process 11 --process 12 --process 13";
    assert_mentions(&output(&scratch, chosen), &["0.400 sleep fetch", "1 idle thread only"]);
    let text = output(&scratch, "report --wall --process 7");
    assert!(text.contains("1 idle thread only") && !text.contains("Too few"), "{text}");
}

#[test]
fn a_file_with_only_waits_shows_them_unasked() {
    let mut profile = Synthetic::new().wait("main fetch", WaitKind::Sleep, "", 400);
    profile.raw.info.period_nanos = 0;
    assert_mentions(&output(&profile.into_scratch(), "report"), &["0.400 sleep fetch ← main"]);
}
