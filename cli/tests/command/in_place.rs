//! `--count functions`: each function's calls are exact, and those of each caller are unknown.

use std::path::Path;

use rgmon_tests::{Link, Scratch};

use crate::support::*;

const FLAGS: &str = "-mfentry -fpatchable-function-entry=34";

/// Returns the summary.
fn run_by_function(scratch: &Scratch, program: &Path, arguments: &[&str]) -> String {
    let command = rgmon(scratch, "run --count functions").arg(program).args(arguments);
    command.run().assert_success().stderr
}

fn counts(report: &Report) -> Vec<(&str, u64)> {
    let mut counts: Vec<_> =
        report.names().into_iter().filter_map(|name| Some((name, report.calls(name)?))).collect();
    counts.sort_unstable();
    counts
}

#[test]
fn every_view_has_the_functions_calls_and_no_callers_count() {
    let scratch = Scratch::new();
    // The second has the hook, which does see the callers.
    for flags in ["-fPIE -pie", "-fno-pie -no-pie"] {
        let build = scratch.build("command/callers.c").flags(["-g"]);
        let program = build.flags(flags.split(' ')).compile();
        run_by_function(&scratch, &program.path, &[]);
        let report = Report::of(&scratch, "--callers job --lines=once");
        assert_eq!([report.calls("job"), report.calls("fibonacci")], [Some(100), Some(177)]);
        assert_about(number(&report.edge("once", "job")["seconds"]), 0.3);
        let mut rows_by_caller = report.list("edges").iter().chain(report.list("lines"));
        assert!(rows_by_caller.all(|it| it["calls"].is_null()), "{}", report.0);
        assert!(report.function("fibonacci")["recursive_calls"].is_null());
        assert!(report.list("callers")[0]["other_calls"].is_null());
        assert!(!report.0.to_string().contains("[unknown caller]"));

        let graph = output(&scratch, "report --graph");
        assert_mentions(&graph, &[" 100 job", " ? ← once", " ? → job", "calls of each caller"]);
        let tree = output(&scratch, "report --callers job");
        assert_mentions(&tree, &[" 100 job", " ? └─ once"]);
        assert!(!(graph + &tree).contains("filtered out"));

        assert_eq!(program.gprof(["gmon.out"]).calls("job"), 100);
        let gmon = rgmon(&scratch, "report --json gmon.out --exe").arg(&program.path);
        let gmon = Report::from(gmon);
        assert_eq!((gmon.calls("job"), gmon.list("edges").len()), (Some(100), 0));
    }
}

#[test]
fn exports_keep_the_functions_calls() {
    let scratch = Scratch::new();
    run_by_function(&scratch, &scratch.build("command/callers.c").compile().path, &[]);
    output(&scratch, "export -o copy.pprof");
    let (original, copy) = (Report::of(&scratch, ""), Report::of(&scratch, "copy.pprof"));
    assert_eq!(counts(&copy), counts(&original));
    assert!(copy.edge("once", "job")["calls"].is_null());

    let dot = output(&scratch, "export --format dot");
    assert!(dot.contains("100 calls") && !dot.contains('×'), "{dot}");
    // The one caller of `job` that was sampled needs a count, which comes off the rest.
    let callgrind = output(&scratch, "export --format callgrind");
    let (_, unknown) = callgrind.rsplit_once(") [unknown caller]").expect("a stand-in");
    assert_mentions(unknown, &["calls=99 ", "calls=177 "]);
    assert!(!callgrind.contains("calls=0"), "{callgrind}");
}

#[test]
fn both_modes_agree_on_split_functions_and_can_be_summed_and_compared() {
    let scratch = Scratch::new();
    let program = scratch.build("command/clones.c").flags(["-O2", "-g"]);
    let program = program.flags(["-foptimize-sibling-calls"]).compile();
    rgmon(&scratch, "run -q -o callers.pb").arg(&program.path).run().assert_clean();
    let by_variable = rgmon(&scratch, "run -q").env("RGMON_COUNT", "functions");
    by_variable.arg(&program.path).run().assert_clean();
    let (callers, functions) = (Report::of(&scratch, "callers.pb"), Report::of(&scratch, ""));
    assert_eq!([&callers.0["functions_only"], &functions.0["functions_only"]], [false, true]);
    assert_eq!(functions.calls("with_part"), Some(110));
    assert_eq!(counts(&functions), counts(&callers));

    let sum = Report::of(&scratch, "callers.pb rgmon.pb");
    assert_eq!(sum.calls("with_part"), Some(220));
    assert!(sum.list("edges").iter().all(|edge| edge["calls"].is_null()));
    let diff = Report::from(rgmon(&scratch, "diff --json callers.pb rgmon.pb"));
    let compared = diff.function("with_part");
    assert_eq!([&compared["calls"]["old"], &compared["calls"]["new"]], [110.0; 2], "{compared}");
}

#[test]
fn the_report_names_the_flags_if_threads_have_needed_the_hook() {
    let scratch = Scratch::new();
    for flags in ["-g", FLAGS] {
        let program = scratch.build("threads.c").flags(flags.split(' ')).compile();
        let summary = run_by_function(&scratch, &program.path, &["four", "400000"]);
        for said in [summary, output(&scratch, "report")] {
            assert_mentions(&said, &["400,000"]);
            assert_eq!(said.contains("-fpatchable-function-entry"), flags != FLAGS, "{said}");
        }
    }
}

#[test]
fn counting_nothing_excludes_library_calls() {
    let scratch = Scratch::new();
    assert_refused(rgmon(&scratch, "run --count none --lib-calls true").run(), &["--count none"]);
    let program = scratch.build("three_calls.c").compile();
    rgmon(&scratch, "run -q --count none").arg(&program.path).run().assert_clean();
    assert_eq!(counts(&Report::of(&scratch, "")), []);
}

#[test]
fn check_and_flags_say_what_a_build_needs() {
    let scratch = Scratch::new();
    assert_mentions(&output(&scratch, "flags --count functions --cflags"), &["-pg", FLAGS]);
    assert_eq!(output(&scratch, "flags --count callers"), output(&scratch, "flags"));
    let cases = [
        (Link::Glibc, "-fPIE -pie", "while it has one thread"),
        (Link::Static, "-fPIE", "while it has one thread"),
        (Link::Glibc, "-fno-pie -no-pie", "no\n"),
        (Link::Glibc, "-fno-pie -no-pie -fpatchable-function-entry=5", "no\n"),
        (Link::Glibc, FLAGS, "yes, on any thread"),
    ];
    for (link, flags, answer) in cases {
        let program = scratch.build("three_calls.c").link(link).flags(flags.split(' ')).compile();
        let said = rgmon(&scratch, "check").arg(&program.path).run().assert_clean().stdout;
        assert_mentions(&said, &[&format!("counts in place {answer}")]);
        assert_eq!(said.contains("-fpatchable-function-entry"), flags != FLAGS, "{said}");
    }
}

#[test]
#[ignore = "needs clang"]
fn check_knows_clangs_room() {
    let scratch = Scratch::new();
    for (flags, answer) in
        [(FLAGS, "yes"), ("-fpatchable-function-entry=20", "no\n"), ("-g", "no\n")]
    {
        let build = scratch.build("three_calls.c").compiler("clang").flags(flags.split(' '));
        let said = rgmon(&scratch, "check").arg(build.compile().path).run().assert_clean().stdout;
        assert_mentions(&said, &[&format!("counts in place {answer}")]);
    }
}
