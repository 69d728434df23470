//! Profiles that earlier versions wrote still open, whole. Never rewrite a file in `tests/compat`.

use rgmon_tests::{Link, Program, Scratch, repository};

use crate::support::*;

fn sample(scratch: &Scratch) -> Program<'_> {
    let placing = "-Wl,--section-start=.sample=0x500000,--build-id=0x73616d706c65";
    let source = repository().join("tests/compat/sample.s");
    scratch.build(source).link(Link::Glibc).flags(["-no-pie", placing]).compile()
}

fn open(scratch: &Scratch, file: &str, program: Option<&Program>) -> Report {
    let mut command =
        rgmon(scratch, "report --json").arg(repository().join("tests/compat").join(file));
    if let Some(program) = program {
        command = command.arg("--exe").arg(&program.path);
    }
    // The libc that the profile names may be gone, which is worth a warning and no more.
    Report(serde_json::from_str(&command.run().assert_success().stdout).unwrap())
}

#[track_caller]
fn assert_holds(report: &Report, runs: u64, seconds: f64) {
    assert_eq!([report.calls("work"), report.calls("leaf")], [Some(3 * runs), Some(3000 * runs)]);
    assert_eq!(report.edge("work", "leaf")["calls"], 3000 * runs);
    assert!((report.self_seconds("work") - seconds).abs() < 1e-9);
    assert!((report.total_seconds("main") - seconds).abs() < 1e-9);
}

#[test]
fn version_1_gmon_out() {
    let scratch = Scratch::new();
    let program = sample(&scratch);
    assert_holds(&open(&scratch, "v1/gmon.out", Some(&program)), 1, 0.22);
    assert_eq!(program.gprof([repository().join("tests/compat/v1/gmon.out")]).calls("leaf"), 3000);
}

#[test]
fn version_1_as_the_runtime_wrote_it() {
    let scratch = Scratch::new();
    let report = open(&scratch, "v1/rgmon.pb", Some(&sample(&scratch)));
    assert_holds(&report, 1, 0.222588317);
    assert_eq!(report.list("threads")[0]["tid"], 17246);
    assert_eq!(report.list("threads")[0]["name"], "sample");
}

#[test]
fn version_1_as_the_command_wrote_it() {
    let report = open(&Scratch::new(), "v1/named.pb", None);
    assert_holds(&report, 2, 0.443903645);
    assert_eq!(report.list("threads").len(), 2);
}

/// From `rgmon run --wall` on `examples/waiting/shop.c`.
#[test]
fn version_1_with_waiting() {
    let report = open(&Scratch::new(), "wall/rgmon.pb", None);
    assert_eq!(report.calls("book_order"), Some(2000));
    assert_eq!(report.function("fetch_price")["total_wait_seconds"], 3.79853494);
    let totals = ["wait_seconds", "queued_seconds"].map(|key| number(&report.0[key]));
    assert!((totals[0] - 39.688304618).abs() < 1e-9 && (totals[1] - 0.615050032).abs() < 1e-9);
    let longest = &report.list("waits")[0];
    assert_eq!([&longest["kind"], &longest["target"]], ["lock", "thread 2609"]);
}

/// From 40 runs under `RGMON_MERGE=1`, of which the last 14 are in the pool.
#[test]
fn version_1_as_the_runtime_merged_it() {
    let scratch = Scratch::new();
    let program = sample(&scratch);
    let report = open(&scratch, "merged/rgmon.pb", Some(&program));
    assert_eq!([report.calls("work"), report.calls("leaf")], [Some(120), Some(120_000)]);
    assert!((report.self_seconds("work") - 8.556802451).abs() < 1e-9);
    let (pool, apart) = report.list("process_list").split_last().unwrap();
    assert_eq!((apart.len(), number(&pool["processes"])), (26, 14.0));
    assert_eq!(pool["top_functions"][0]["calls"], 42);
    assert_eq!([&apart[0]["pid"], &apart[0]["parent"]], [12054, 12050]);

    let gprof = program.gprof([repository().join("tests/compat/merged/gmon.out")]);
    assert_eq!(gprof.calls("leaf"), 120_000);
    assert_eq!(open(&scratch, "merged/gmon.out", Some(&program)).calls("leaf"), Some(120_000));
}

/// From `rgmon export` on the files of two ranks.
#[test]
fn version_1_with_ranks() {
    let report = open(&Scratch::new(), "ranks/job.pb", None);
    assert_holds(&report, 2, 0.477525586);
    let ranks = report.list("process_list");
    assert_eq!(ranks.len(), 2);
    for (rank, seconds) in [(0, 0.240505065), (1, 0.237020521)] {
        assert_eq!(ranks[rank]["rank"], rank);
        assert_eq!(ranks[rank]["host"], "node1");
        assert!((number(&ranks[rank]["sampled_seconds"]) - seconds).abs() < 1e-9);
    }
}

/// From the runtime under `RGMON_COUNT=functions`.
#[test]
fn version_1_with_only_functions_counted() {
    let scratch = Scratch::new();
    let program = sample(&scratch);
    for (file, seconds) in [("functions/rgmon.pb", 0.208535798), ("functions/gmon.out", 0.21)] {
        let report = open(&scratch, file, Some(&program));
        assert_eq!(["main", "work", "leaf"].map(|it| report.calls(it)), [1, 3, 3000].map(Some));
        assert_eq!(report.0["functions_only"], true);
        assert!((report.self_seconds("work") - seconds).abs() < 1e-9);
    }
}

/// From `rgmon run --wall` on `examples/page-faults/fade.c`, and a sleep.
#[test]
fn version_1_with_times_and_page_faults() {
    let scratch = Scratch::new();
    let report = open(&scratch, "timeline/rgmon.pb", None);
    assert_eq!((&report.0["clock"], &report.0["exit_status"]), (&"fine".into(), &0.into()));
    assert!((number(&report.function("fade")["self_fault_seconds"]) - 0.921557688).abs() < 1e-9);
    let file = repository().join("tests/compat/timeline/rgmon.pb");
    let window = rgmon(&scratch, "report --json --to 0.5").arg(file).run().assert_success();
    let window = Report(serde_json::from_str(&window.stdout).unwrap());
    for (key, seconds) in [("sampled_seconds", 0.16869044), ("wait_seconds", 0.478470684)] {
        assert!((number(&window.0[key]) - seconds).abs() < 1e-9, "{key}");
    }
}
