//! CPU profiles that other tools wrote.

use std::fs;
use std::time::Duration;

use prost::Message;
use rgmon_cli::formats::pprof::proto;
use rgmon_tests::{Link, Scratch, pprof, repository, target_folder};

use crate::support::*;

#[test]
#[ignore = "needs gperftools, pprof"]
fn gperftools_profile_is_read_as_it_is_and_as_pprof_converts_it() {
    let scratch = Scratch::new();
    let flags = ["-g", "-Wl,--no-as-needed", "-lprofiler"];
    let program = scratch.build("command/callers.c").link(Link::Plain).flags(flags).compile();
    program.command().env("CPUPROFILE", "cpu.prof").run().assert_success();
    let convert =
        scratch.command(pprof()).args(["-proto", "-output", "cpu.pb.gz"]).arg(&program.path);
    convert.arg("cpu.prof").timeout(Duration::from_secs(300)).run().assert_success();
    for file in ["cpu.prof", "cpu.pb.gz"] {
        let report = Report::of(&scratch, file);
        assert_about(report.self_seconds("job"), 0.3);
        assert_about(number(&report.edge("main", "is_even")["seconds"]), 0.1);
        assert_eq!(report.calls("job"), None);
    }
    assert_mentions(&output(&scratch, "diff cpu.prof cpu.pb.gz"), &["0% ±5.0% same"]);
}

#[test]
#[ignore = "needs go"]
fn gos_cpu_profile_is_read_and_its_heap_profile_is_refused() {
    let scratch = Scratch::new();
    let go = scratch.command("go").arg("run").arg(repository().join("c-tests/names/profiled.go"));
    let go = go.env("GOCACHE", target_folder().join("go-cache")).env("CGO_ENABLED", "0");
    go.timeout(Duration::from_secs(600)).run().assert_clean();
    let report = Report::of(&scratch, "cpu.pb");
    assert_about(number(&report.edge("main.main", "main.(*counter).spin")["seconds"]), 0.2);
    assert_refused(
        rgmon(&scratch, "report heap.pb").run(),
        &["not of CPU time", "inuse_space/bytes"],
    );
}

/// Not packed, without mappings, and with `run` in two files: as profilers of scripts write them.
fn scripted(kind: &str, unit: &str, values: [i64; 3]) -> Vec<u8> {
    let strings =
        ["", kind, unit, "cpu", "microseconds", "run", "a.py", "b.py", "thread name", "worker"];
    let function = |id, filename| proto::Function { id, name: 5, filename, ..Default::default() };
    let location = |id| {
        let line = vec![proto::Line { function_id: id, line: 3 }];
        proto::Location { id, line, ..Default::default() }
    };
    let sample = |(location_id, value)| {
        let label = vec![proto::Label { key: 8, str: 9, ..proto::Label::default() }];
        proto::Sample { location_id, value: vec![value], label }
    };
    let message = proto::Profile {
        sample_type: vec![proto::ValueType { r#type: 1, unit: 2 }],
        period_type: Some(proto::ValueType { r#type: 3, unit: 4 }),
        period: 10_000,
        sample: [vec![1], vec![2, 1], vec![]].into_iter().zip(values).map(sample).collect(),
        location: vec![location(1), location(2)],
        function: vec![function(1, 6), function(2, 7)],
        string_table: strings.map(|text| text.into()).into(),
        ..Default::default()
    };
    message.encode_to_vec()
}

#[test]
fn a_function_with_lines_in_two_files_is_one_and_namesakes_are_two() {
    let strings = ["", "cpu", "seconds", "parse", "parse.c", "parse.y", "step", "a.c", "b.c", "go"];
    let functions = [(3, 4), (3, 5), (6, 7), (9, 7), (6, 8)].into_iter().zip(1..);
    let function =
        |((name, filename), id)| proto::Function { id, name, filename, ..Default::default() };
    // In the order of their addresses. Each has one second.
    let locations = [1, 2, 1, 3, 4, 5].into_iter().zip(1..);
    let location = |(function_id, id)| {
        let line = vec![proto::Line { function_id, line: 3 }];
        proto::Location { id, address: 0x1000 + 16 * id, line, ..Default::default() }
    };
    let sample = |id| proto::Sample { location_id: vec![id], value: vec![1], label: vec![] };
    let message = proto::Profile {
        sample_type: vec![proto::ValueType { r#type: 1, unit: 2 }],
        sample: (1..=6).map(sample).collect(),
        location: locations.map(location).collect(),
        function: functions.map(function).collect(),
        string_table: strings.map(|text| text.into()).into(),
        ..Default::default()
    };
    let scratch = Scratch::new();
    fs::write(scratch.path("cpu.pb"), message.encode_to_vec()).unwrap();
    let report = Report::of(&scratch, "cpu.pb");
    let seconds = ["parse", "step (a.c)", "step (b.c)"].map(|name| report.self_seconds(name));
    assert_eq!(seconds, [3.0, 1.0, 1.0]);
}

#[test]
fn time_may_be_in_any_unit_or_in_samples_but_must_be_cpu_time() {
    let scratch = Scratch::new();
    for (kind, unit, values) in
        [("samples", "count", [10, 30, 5]), ("cpu", "milliseconds", [100, 300, 50])]
    {
        fs::write(scratch.path(kind), scripted(kind, unit, values)).unwrap();
        let report = Report::of(&scratch, kind);
        let seconds =
            ["run (a.py)", "run (b.py)", "[unknown]"].map(|name| report.self_seconds(name));
        assert_eq!(seconds, [0.1, 0.3, 0.05]);
        assert_eq!(
            (&report.0["samples"], &report.list("threads")[0]["name"]),
            (&45.into(), &"worker".into())
        );
    }
    fs::write(scratch.path("slow"), scripted("samples", "count", [1000, 3000, 5])).unwrap();
    assert_eq!(rgmon(&scratch, "diff samples slow --fail-above 10").run().status.code(), Some(1));
    fs::write(scratch.path("heap"), scripted("inuse_space", "bytes", [1; 3])).unwrap();
    assert_refused(rgmon(&scratch, "report heap").run(), &["not of CPU time", "inuse_space/bytes"]);
}
