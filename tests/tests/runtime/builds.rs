//! Every way to compile and link gives the same exact counts.

use rgmon_tests::{Link, Program, Scratch, runtime_archive};

use crate::support::*;

const KNOWN: [(&str, u64); 5] =
    [("outer", 5000), ("inner", 10000), ("by_pointer", 7), ("variadic", 1), ("busy", 1)];

fn assert_known_counts(scratch: &Scratch, program: &Program) {
    each(scratch, PATCHING, |patch| {
        program.command().env("RGMON_PATCH", patch).run().assert_clean();
        assert_eq!(scratch.files(), BOTH_FILES);
        let mut expected = std::collections::BTreeMap::from(KNOWN);
        expected.insert("descend", 1);
        if program.link.is_static() {
            expected.insert("main", 1);
        }
        assert_eq!(program.gprof(["gmon.out"]).counts(), expected);
        expected.extend([("main", 1), ("descend", 11)]);
        let profile = scratch.profile("rgmon.pb");
        assert_eq!(profile.counts(), expected);
        assert_eq!(profile.calls_from("outer", "inner"), 10000);
    });
}

/// Each link, and those with a choice once more as fixed-address code.
fn links() -> Vec<(Link, &'static [&'static str])> {
    let fixed: &[&str] = &["-fno-pie", "-no-pie"];
    let mut links = pairs(Link::ALL, [&[][..]]);
    links.extend(pairs([Link::Preloaded, Link::Shared, Link::Archive], [fixed]));
    links
}

fn c_matrix(compiler: &str) {
    let scratch = Scratch::new();
    let options = [&["-O0"][..], &["-O2"], &["-O0", "-mfentry"], &["-O2", "-mfentry"]];
    each(&scratch, pairs(links(), options), |((link, placement), options)| {
        let build = scratch.build("known_counts.c").compiler(compiler).link(link);
        assert_known_counts(&scratch, &build.flags(placement).flags(options).compile());
    });
}

#[test]
fn c_with_gcc() {
    c_matrix("gcc");
}

#[test]
#[ignore = "needs clang"]
fn c_with_clang() {
    c_matrix("clang");
}

fn cpp_matrix(compiler: &str) {
    let scratch = Scratch::new();
    let options = [&["-O0"][..], &["-O2", "-mfentry"]];
    each(&scratch, pairs(links(), options), |((link, placement), options)| {
        let build = scratch.build("known_counts.cpp").compiler(compiler).link(link);
        let program = build.flags(placement).flags(options).compile();
        for patch in PATCHING {
            program.command().env("RGMON_PATCH", patch).run().assert_clean();
            let around_main = [("on_unwind", 5), ("before_main", 1), ("after_main", 1)];
            assert_calls(&scratch, &program, &around_main);
            let flat = program.gprof(["gmon.out"]);
            let names = ["Square::area() const", "int twice<int>(int)", "fail(int)"];
            assert_eq!(names.map(|name| flat.calls(name)), [30, 20, 5]);
        }
    });
}

#[test]
fn cpp_with_gcc() {
    cpp_matrix("g++");
}

#[test]
#[ignore = "needs clang"]
fn cpp_with_clang() {
    cpp_matrix("clang++");
}

#[test]
#[ignore = "needs gfortran"]
fn fortran() {
    let scratch = Scratch::new();
    each(&scratch, Link::ALL, |link| {
        let program = scratch.build("known_counts.f90").link(link).flags(["-O0"]).compile();
        assert_eq!(program.command().run().assert_clean().number::<u32>("total"), 1400);
        assert_calls(&scratch, &program, &[("step_", 100), ("square_", 300)]);
    });
}

#[test]
#[ignore = "needs lld, mold"]
fn all_four_linkers() {
    let scratch = Scratch::new();
    let mut cases = pairs(["bfd", "gold", "lld", "mold"], Link::ALL);
    // gold cannot make a static position-independent executable.
    cases.retain(|&case| case != ("gold", Link::StaticPie));
    each(&scratch, cases, |(linker, link)| {
        let flags = [&format!("-fuse-ld={linker}"), "-Wl,--as-needed", "-Wl,--gc-sections"];
        let build = |source| scratch.build(source).link(link).flags(flags).compile();
        assert_known_counts(&scratch, &build("known_counts.c"));

        // These reach libc through the wrappers, which each linker resolves in its own way.
        run(&build("threads.c"), "four 4000").assert_clean();
        assert_eq!(scratch.profile("rgmon.pb").calls("leaf"), 4000);
        assert_eq!(run(&build("endings.c"), "_exit").status.code(), Some(7));
        assert_eq!(scratch.profile("rgmon.pb").calls("work"), 3);
        assert_eq!(run(&build("execs.c"), "execvp true").assert_clean().stdout, "");
    });
}

#[test]
fn less_usual_flags() {
    let scratch = Scratch::new();
    let flags = [
        "-Os",
        "-O3 -flto",
        "-fno-plt -fno-pie -no-pie",
        "-mcmodel=large",
        "-mcmodel=large -fno-pie -no-pie",
        "-fcf-protection -Wl,-z,ibtplt",
        "-fcf-protection -mfentry -fno-pie -no-pie",
        "-O2 -D_FORTIFY_SOURCE=2 -fstack-protector-all -fstack-clash-protection -Wl,-z,now",
        "-fno-asynchronous-unwind-tables",
        "-Wl,--build-id=none,-z,noseparate-code",
        "-Wl,-z,max-page-size=0x200000",
    ];
    each(&scratch, pairs(flags, [Link::Preloaded, Link::Archive]), |(flags, link)| {
        let program = scratch.build("known_counts.c").link(link).flags(flags.split(' ')).compile();
        assert_known_counts(&scratch, &program);
    });
}

#[test]
fn time_goes_to_the_right_function_in_every_link() {
    each_link("three_calls.c", Link::ALL, |scratch, program| {
        program.command().run().assert_clean();
        let (flat, profile) = (program.gprof(["gmon.out"]), scratch.profile("rgmon.pb"));
        assert_seconds(flat.seconds("work"), 0.3);
        assert_seconds(flat.seconds("main"), 0.1);
        assert_seconds(profile.self_seconds("work"), 0.3);
        assert_stacks_are_whole(&profile);
        assert_seconds(profile.seconds_under("main"), 0.4);
    });
}

#[test]
fn hooks_may_fire_before_the_runtime_can_start() {
    each_link("early_calls.c", Link::ALL, |scratch, program| {
        for patch in PATCHING {
            program.command().env("RGMON_PATCH", patch).run().assert_clean();
            assert_calls(scratch, program, &[("chosen", 5), ("in_constructor", 1)]);
        }
    });
}

#[test]
fn a_program_that_was_only_compiled_with_pg_is_profiled() {
    let scratch = Scratch::new();
    let object = scratch.build("known_counts.c").flags(["-c"]).name("only.o").compile().path;
    let link = |flags: &[&std::ffi::OsStr]| scratch.build(&object).link(Link::Plain).flags(flags);
    let archive = runtime_archive();
    let programs = [
        (link(&[]).compile(), Link::Preloaded),
        (link(&[archive.as_ref()]).compile(), Link::Archive),
        (link(&[archive.as_ref(), "-static".as_ref()]).compile(), Link::Static),
    ];
    each(&scratch, programs.map(|(program, link)| (program.path, link)), |(path, link)| {
        let program = Program::new(&scratch, path, link);
        run(&program, "200").assert_clean();
        assert_calls(&scratch, &program, &KNOWN);
        assert_seconds(program.gprof(["gmon.out"]).seconds("busy"), 0.2);
    });
}

#[test]
fn a_program_that_was_only_linked_with_pg_gets_time_and_a_file_that_gprof_accepts() {
    let scratch = Scratch::new();
    let object = scratch.build("known_counts.c").link(Link::Plain).flags(["-c"]).compile().path;
    let program = scratch.build(object).compile();
    each(&scratch, PATCHING, |patch| {
        program.command().env("RGMON_PATCH", patch).arg("200").run().assert_clean();
        assert_seconds(program.gprof(["gmon.out"]).seconds("busy"), 0.2);
        scratch.command("gprof").arg(&program.path).run().assert_clean();
    });
}

#[test]
fn only_one_runtime_runs_when_it_is_both_linked_and_preloaded() {
    each_link("known_counts.c", [Link::Shared, Link::Archive], |scratch, program| {
        let outcome = program.command().preloaded().env("GMON_OUT_PREFIX", "p").arg("200").run();
        let pid = outcome.assert_clean().pid;
        assert_eq!(scratch.files(), [format!("p.{pid}"), format!("rgmon.{pid}.pb")]);
        let flat = program.gprof([format!("p.{pid}")]);
        assert_eq!(flat.calls("inner"), 10000);
        assert_seconds(flat.seconds("busy"), 0.2);
    });
}
