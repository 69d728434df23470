//! Regions, and `rgmon.h` with and without the library.

use rgmon_tests::{Link, Scratch};

use crate::support::*;

#[test]
fn overlapping_regions_over_two_threads_are_exact() {
    each_link("regions.cpp", Link::ALL, |scratch, program| {
        each(scratch, PATCHING, |patch| {
            program.command().env("RGMON_PATCH", patch).run().assert_clean();
            for (region, calls) in [("first.", 110), ("second.", 1100), ("", 11111)] {
                let expected = [("on_main", calls), ("on_worker", 2 * calls)];
                assert_calls_under(region, scratch, program, &expected);
            }
            for (region, calls) in [("guarded.", 3), ("called.", 2), ("", 7)] {
                assert_calls_under(region, scratch, program, &[("scoped", calls)]);
            }
            assert_eq!(scratch.files().len(), 10);
        });
    });
}

#[test]
fn regions_nest_accumulate_and_close_at_exit() {
    let cases = [
        ("work begin=a work=10 begin=b work=100 end=b end=a work=1000", 110),
        ("begin=a work end=a work=10 begin=a work=100 end=a", 101),
        ("begin=a work begin=a work=10 end=a work=100 end=a work=1000", 111),
        ("work begin=a work=10", 10),
        ("begin=a work pause work=10 resume work=100 end=a", 101),
        ("begin=a work end=a begin=a work=10 reset work=100 end=a work=1000", 100),
        ("begin=a end=a work", 0),
    ];
    each_case("steps.c", cases, |scratch, program, (steps, calls)| {
        assert_eq!(run(program, steps).assert_clean().stdout, "");
        assert_calls_under("a.", scratch, program, &[("work", calls)]);
    });
}

#[test]
fn a_region_holds_its_own_time_only() {
    each_link("steps.c", [Link::Preloaded], |scratch, program| {
        run(program, "spin_other=100 begin=a spin=200 end=a spin_other=100").assert_clean();
        let (flat, profile) = (program.gprof(["a.gmon.out"]), scratch.profile("a.rgmon.pb"));
        assert_eq!([flat.seconds("spin_other"), profile.seconds_under("spin_other")], [0.0; 2]);
        for seconds in [flat.seconds("spin"), profile.self_seconds("spin"), profile.cpu_seconds()] {
            assert_seconds(seconds, 0.2);
        }
        assert_eq!(profile.note::<String>("region"), "a");
    });
}

#[test]
fn a_regions_files_are_written_and_named_like_the_main_ones() {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    let command = program.command().envs([("GMON_OUT_PREFIX", "p"), ("RGMON_DIR", "out")]);
    let pid = command.args(["begin=a", "work=2", "raise=10", "work", "raise=9"]).run().pid;
    let names = ["a.p.#", "a.rgmon.#.pb", "p.#", "rgmon.#.pb"];
    assert_eq!(scratch.files_in("out"), names.map(|name| name.replace('#', &pid.to_string())));
    assert_eq!(program.gprof([format!("out/a.p.{pid}")]).calls("work"), 2);
}

#[test]
fn an_open_region_goes_on_in_a_child_from_zero() {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    let outcome = run(&program, "work begin=a work=10 fork work=100 end=a work=1000");
    assert_eq!(outcome.assert_clean().stdout, "");
    assert_eq!(program.gprof(scratch.files_starting("a.gmon.out.")).calls("work"), 110);
}

#[test]
fn a_bad_name_or_an_end_with_no_begin_is_invalid() {
    let long = format!("begin={}", "x".repeat(300));
    let steps =
        ["begin=", "begin=a/b", "begin=../up", "begin=..", "begin=a\nb", "begin_null", &long];
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    each(&scratch, steps, |step| {
        assert_eq!(program.run(["work", step]).assert_clean().stdout, "begin -1 EINVAL\n");
        assert_eq!(scratch.files(), BOTH_FILES);
    });
    each(&scratch, ["work end=a", "work begin=a end=a end=a", "work begin=a end=b"], |steps| {
        assert_eq!(run(&program, steps).assert_clean().stdout, "end -1 EINVAL\n");
    });
}

#[test]
#[ignore = "needs clang"]
fn a_program_with_the_header_runs_without_the_library_and_works_once_it_is_preloaded() {
    let scratch = Scratch::new();
    let placements = ["-pie", "-fno-pie -no-pie"];
    each(&scratch, pairs(["g++", "clang++"], placements), |(compiler, placement)| {
        let build = scratch.build("regions.cpp").compiler(compiler).link(Link::Glibc);
        let program = build.flags(placement.split(' ')).compile();
        program.command().run().assert_clean();
        assert_eq!(scratch.files(), ["gmon.out"]);
        program.command().preloaded().run().assert_clean();
        assert_calls_under("first.", &scratch, &program, &[("on_main", 110)]);
    });
    each(&scratch, ["-pie", "-no-pie", "-static"], |placement| {
        let program = scratch.build("steps.c").link(Link::Plain).flags([placement]).compile();
        assert_eq!(run(&program, "begin=a end=a dump reset").assert_clean().stdout, "");
        assert_eq!(scratch.files(), [""; 0]);
    });
}

#[test]
#[ignore = "needs clang"]
fn the_header_suits_old_and_strict_dialects() {
    let scratch = Scratch::new();
    let header = rgmon_tests::repository().join("include/rgmon.h");
    let dialects = [("c", "c89"), ("c", "c17"), ("c++", "c++11"), ("c++", "c++20")];
    each(&scratch, pairs(["gcc", "clang"], dialects), |(compiler, (language, dialect))| {
        let warnings = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"];
        let command = scratch.command(compiler).args(warnings).arg(format!("-std={dialect}"));
        let command = command.args(["-fsyntax-only", "-x", language, "/dev/null", "-include"]);
        command.arg(&header).run().assert_clean();
    });
}
