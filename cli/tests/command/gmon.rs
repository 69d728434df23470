//! Reading glibc's own `gmon.out`.

use std::collections::BTreeMap;
use std::fs;

use rgmon_cli::binary::elf::Elf;
use rgmon_cli::formats::gmon::Gmon;
use rgmon_tests::{Link, Program, Scratch};

use crate::support::*;

fn run_on_glibc<'a>(scratch: &'a Scratch, source: &str, flags: &[&str]) -> Program<'a> {
    let program = scratch.build(source).link(Link::Glibc).flags(flags).compile();
    program.command().run().assert_clean();
    program
}

fn report_on(scratch: &Scratch, program: &Program) -> Report {
    Report::from(rgmon(scratch, "report --json gmon.out --exe").arg(&program.path))
}

#[test]
#[ignore = "needs lld, mold"]
fn every_count_agrees_with_gprof() {
    let builds: [&[&str]; 5] = [
        &["-O0"],
        &["-O0", "-no-pie", "-fno-pie", "-fuse-ld=lld"],
        &["-O0", "-fuse-ld=mold"],
        &["-O0", "-mfentry", "-fuse-ld=gold"],
        &["-O0", "-static"],
    ];
    for flags in builds {
        let scratch = Scratch::new();
        let program = run_on_glibc(&scratch, "command/callers.c", flags);
        let report = report_on(&scratch, &program);
        // gprof's flat profile leaves out direct recursion.
        let outside_calls = |name| {
            Some((name, report.calls(name)? - report.function(name)["recursive_calls"].as_u64()?))
        };
        let ours: BTreeMap<_, _> = report.names().into_iter().filter_map(outside_calls).collect();
        let theirs = program.gprof(["gmon.out"]);
        assert_eq!(ours, theirs.counts(), "{flags:?}");
        assert_eq!((report.calls("job"), report.calls("fibonacci")), (Some(100), Some(177)));
        assert!((report.self_seconds("job") - theirs.seconds("job")).abs() < 0.021, "{flags:?}");
    }
}

#[test]
fn callers_shares_are_estimates_and_marked_so() {
    let scratch = Scratch::new();
    let program = run_on_glibc(&scratch, "command/callers.c", &["-O0"]);
    let report = report_on(&scratch, &program);
    let share = report.total_seconds("often") / report.total_seconds("job");
    assert!((share - 0.99).abs() < 1e-3, "{share}");
    assert_eq!(report.0["estimated"], true);
    assert_about(number(&report.edge("main", "is_even")["seconds"]), 0.1);
    assert_about(number(&report.edge("[cycle 1]", "is_odd")["seconds"]), 0.1);

    let in_gprofs_order = rgmon(&scratch, "report --graph").arg(&program.path).arg("gmon.out");
    assert_mentions(&in_gprofs_order.run().assert_clean().stdout, &["~0.", "are estimates"]);
}

#[test]
fn another_program_or_build_is_refused() {
    let scratch = Scratch::new();
    let other_build = scratch.build("three_calls.c").link(Link::Glibc).flags(["-O0"]).compile();
    run_on_glibc(&scratch, "three_calls.c", &["-O2"]);
    assert_refused(rgmon(&scratch, "report gmon.out").run(), &["gmon.out", "--exe"]);
    for program in [other_build.path, "/bin/ls".into()] {
        let outcome = rgmon(&scratch, "report --exe").arg(&program).run();
        assert_refused(outcome, &["gmon.out", "not written by", &program.to_string_lossy()]);
    }
}

#[test]
fn a_sum_too_large_for_the_fields_is_still_right_for_gprof() {
    let scratch = Scratch::new();
    let program = run_on_glibc(&scratch, "three_calls.c", &[]);
    let single = program.gprof(["gmon.out"]);
    let elf = Elf::open(&program.path).unwrap();
    let mut sum =
        Gmon::decode(&fs::read(scratch.path("gmon.out")).unwrap()).unwrap().into_profile(&elf);
    sum.arcs.iter_mut().for_each(|arc| arc.calls <<= 32);
    sum.stacks.iter_mut().for_each(|stack| stack.nanos <<= 17);
    fs::write(scratch.path("gmon.out"), Gmon::of(&sum, &sum.mappings[0], &elf).encode()).unwrap();

    let (summed, calls) = (program.gprof(["gmon.out"]), 3 << 32);
    assert_eq!(summed.calls("work"), calls);
    assert_eq!(report_on(&scratch, &program).calls("work"), Some(calls));
    let growth = summed.total_seconds() / single.total_seconds() / f64::from(1 << 17);
    assert!((0.9..1.1).contains(&growth), "{growth}");
}

#[test]
fn the_sum_that_gprof_writes_is_read() {
    for link in [Link::Glibc, Link::Preloaded] {
        let scratch = Scratch::new();
        let program = scratch.build("names/twins.c").link(link).flags(["-O0"]).compile();
        program.command().run().assert_clean();
        let gprof = scratch.command("gprof").arg("-s").arg(&program.path);
        gprof.args(["gmon.out", "gmon.out"]).run().assert_clean();
        let report =
            Report::from(rgmon(&scratch, "report --json gmon.sum --exe").arg(&program.path));
        assert_eq!(report.calls("add"), Some(2));
        assert_eq!(report.edge("main", "checksum")["calls"], 20);
        assert_refused(rgmon(&scratch, "report gmon.sum --exe /bin/ls").run(), &["not written by"]);
    }
}

#[test]
fn a_bin_that_straddles_two_functions_goes_to_the_one_that_ran() {
    for shift in 0..4 {
        let scratch = Scratch::new();
        let program =
            run_on_glibc(&scratch, "names/straddle.c", &[&format!("-DSHIFT=\"{shift}\"")]);
        let report = report_on(&scratch, &program);
        assert!(report.self_seconds("busy") > 0.0);
        assert!(!report.names().iter().any(|name| name.starts_with("idle")), "{shift}");
    }
}

#[test]
#[ignore = "needs clang, lld"]
fn a_gmon_out_from_another_architecture_or_system_is_called_that() {
    let scratch = Scratch::new();
    let code = "void a(void) {} void b(void) {} void _start(void) { a(), b(); }";
    let clang = "clang --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -static -x c - -o arm";
    scratch.command("sh").arg("-c").arg(format!("echo '{code}' | {clang}")).run().assert_clean();
    let start = Elf::open(&scratch.path("arm")).unwrap().address_of("_start").unwrap();
    let arc = |callee: u64| {
        [&[1], &start.to_le_bytes()[..], &callee.to_le_bytes(), &[7, 0, 0, 0]].concat()
    };
    let header = [&b"gmon\x01"[..], &[0; 15]].concat();
    let records = [header, arc(start - 4), arc(start), arc(start + 4)];
    fs::write(scratch.path("gmon.out"), records.concat()).unwrap();
    fs::write(scratch.path("prog.exe"), [&b"MZ"[..], &[0; 200]].concat()).unwrap();

    let report = || rgmon(&scratch, "report gmon.out --exe");
    assert_mentions(&report().arg("arm").run().assert_success().stderr, &["is from aarch64"]);
    assert_refused(report().arg("/bin/true").run(), &["another architecture"]);
    assert_refused(report().arg("prog.exe").run(), &["Windows program"]);
}
