//! Calls into libraries: their counts and the time of the code that they reach are one row.

use rgmon_cli::binary::elf::Elf;
use rgmon_cli::raw::{Arc, Location, RawProfile, SourceFrame, Stack};
use rgmon_tests::{Link, Scratch};

use crate::support::*;
use crate::synthetic::Synthetic;

/// A profile as the runtime writes it, in which `copy` and `shift` are two names for the library's
/// `slow_step`. Each has a call site of its own, and a third place reaches the code uncounted.
fn two_names_for_one_function(scratch: &Scratch, strip: &[&str]) {
    let build = scratch.build("command/waits.c").link(Link::Plain).flags(["-g"]);
    let library = build.shared_library("libstep.so");
    let entry = Elf::open(&library).unwrap().address_of("slow_step").unwrap();
    scratch.command("objcopy").args(strip).arg(&library).run().assert_clean();

    let sites = Synthetic::new().time("first", 0).time("second", 0).time("third", 0);
    let mut raw = RawProfile { stacks: Vec::new(), ..sites.raw };
    (raw.info.named, raw.info.lib_calls) = (false, Some("copy,sh*,absent".into()));
    raw.mappings[1] = Elf::open(&library).unwrap().as_mapping();
    let mut location = |address: u64, name: Option<&str>| {
        let frames = name.map(SourceFrame::without_source).into_iter().collect();
        raw.locations.push(Location { mapping: Some(1), address, frames });
        raw.locations.len() - 1
    };
    let callees = ["copy", "shift"].map(|name| (location(entry, Some(name)), name));
    let inside = location(entry + 1, None);
    for (caller, (callee, name)) in callees.into_iter().enumerate() {
        let calls = [900, 30][caller];
        raw.arcs.push(Arc { caller, callee, calls, import: Some(name.into()), ..Arc::default() });
    }
    for (caller, nanos) in [100_000_000, 20_000_000, 5_000_000].into_iter().enumerate() {
        raw.stacks.push(Stack { frames: vec![inside, caller], nanos, ..Stack::default() });
    }
    raw.write(&scratch.path("rgmon.pb")).unwrap();
}

#[test]
fn each_imported_name_gets_its_calls_and_its_callers_time() {
    for strip in [&[][..], &["--strip-all"]] {
        let scratch = Scratch::new();
        two_names_for_one_function(&scratch, strip);
        rgmon(&scratch, "export -o copy.pb").run().assert_success();
        for file in ["rgmon.pb", "copy.pb"] {
            let report = Report::of(&scratch, file);
            let rows =
                ["copy", "shift"].map(|name| (report.calls(name), report.self_seconds(name)));
            assert_eq!(rows, [(Some(900), 0.105), (Some(30), 0.02)], "{strip:?} {file}");
            assert_eq!(report.edge("second", "shift")["calls"], 30);
            assert_eq!(report.names().len(), 5, "{:?}", report.names());
            let expected = ["Calls within one library", "No call of `absent` was"];
            assert_mentions(&report.0["warnings"].to_string(), &expected);
        }
    }
}

#[test]
fn run_passes_the_list_on_and_explains_a_static_program() {
    let scratch = Scratch::new();
    for (option, value) in [("--lib-calls", "1\n"), ("--lib-calls=str*,free", "str*,free\n")] {
        let outcome = rgmon(&scratch, &format!("run -q {option} printenv RGMON_LIB_CALLS")).run();
        assert_eq!(outcome.assert_success().stdout, value);
    }
    let program = scratch.build("three_calls.c").link(Link::Static).compile();
    let outcome = rgmon(&scratch, "run --lib-calls").arg(&program.path).run().assert_success();
    assert_mentions(&outcome.stderr, &["statically linked", "no library calls"]);
    let clash = rgmon(&scratch, "run --lib-calls --no-counts true").run();
    assert_eq!(clash.status.code(), Some(2), "{clash}");
}

#[test]
fn strlen_in_a_loop_condition_has_its_calls_and_its_time_in_one_row() {
    let scratch = Scratch::new();
    let source = rgmon_tests::repository().join("examples/library-calls/shout.c");
    let program = scratch.build(source).link(Link::Plain).flags(["-O2"]).compile();
    let summary = rgmon(&scratch, "run --lib-calls").arg(&program.path).run().assert_success();
    assert_mentions(&summary.stderr, &["200,001 strlen libc.so.6"]);
    let report = Report::of(&scratch, "");
    assert_eq!(report.edge("shout", "strlen")["calls"], 200_001);
    assert_eq!(report.names()[0], "strlen");
    assert!(report.self_seconds("strlen") > 0.5 * number(&report.0["sampled_seconds"]));
}
