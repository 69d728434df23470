//! `rgmon check` and `rgmon flags`.

use std::fs;
use std::path::Path;

use rgmon_tests::{Link, Program, Scratch, runtime_library};

use crate::support::*;

fn checked(scratch: &Scratch, program: &Path) -> String {
    rgmon(scratch, "check").arg(program).run().assert_clean().stdout
}

#[test]
fn each_way_of_linking_is_recognised() {
    let cases = [
        (Link::Plain, ["compiled with -pg no", "runtime none", "compile and link with -pg"]),
        (Link::Glibc, ["compiled with -pg yes", "runtime glibc\n", "Next: rgmon run /"]),
        (Link::Shared, ["linked with -pg yes", "runtime rgmon, from /", "preloaded yes"]),
        (Link::Archive, ["compiled with -pg yes", "runtime rgmon, linked in", "preloaded yes"]),
        (Link::Static, ["compiled with -pg yes", "runtime rgmon, linked in", "Next: rgmon run"]),
        (Link::StaticPie, ["linked with -pg yes", "runtime rgmon, linked in", "statically linked"]),
    ];
    let scratch = Scratch::new();
    for (link, facts) in cases {
        let program = scratch.build("three_calls.c").link(link).compile();
        assert_mentions(&checked(&scratch, &program.path), &facts);
    }
    let program = scratch.build("three_calls.c").link(Link::Glibc).compile();
    let preloaded =
        rgmon(&scratch, "check").arg(&program.path).env("LD_PRELOAD", runtime_library());
    assert_mentions(&preloaded.run().stdout, &["runtime rgmon, from"]);
    let shadowed =
        scratch.build("three_calls.c").link(Link::Shared).flags(["-Wl,--no-as-needed", "-lc"]);
    assert_mentions(&checked(&scratch, &shadowed.compile().path), &["-lc comes before -lrgmon"]);
}

#[test]
fn the_missing_half_of_pg_is_named_and_the_rest_is_still_profiled() {
    let scratch = Scratch::new();
    let link = |compiled: Link, flags: &[&str]| {
        let object = scratch.build("three_calls.c").link(compiled).flags(["-c"]).compile().path;
        let program = object.with_extension("linked");
        scratch
            .command("gcc")
            .arg(&object)
            .args(flags)
            .arg("-o")
            .arg(&program)
            .run()
            .assert_clean();
        program
    };
    let not_linked = ["compiled with -pg yes", "linked with -pg no", "LDFLAGS"];
    let not_compiled = ["compiled with -pg no", "linked with -pg yes", "CFLAGS"];
    assert_mentions(&checked(&scratch, &link(Link::Glibc, &["-static"])), &not_linked);
    assert_mentions(&checked(&scratch, &link(Link::Plain, &["-static", "-pg"])), &not_compiled);

    let program = link(Link::Glibc, &[]);
    assert_mentions(&checked(&scratch, &program), &not_linked);
    assert_eq!(profile(&scratch, &program, &[]).calls("work"), Some(3));
    let program = link(Link::Plain, &["-pg"]);
    assert_mentions(&checked(&scratch, &program), &not_compiled);
    assert_eq!(profile(&scratch, &program, &[]).calls("work"), None);
    assert_mentions(
        &checked(&scratch, &link(Link::Glibc, &["-pg", "-s"])),
        &["it is stripped", "--exe"],
    );
}

#[test]
fn libraries_are_listed_when_counted_or_missing() {
    let scratch = Scratch::new();
    let library =
        scratch.build("command/namesake.c").flags(["-DSECOND"]).shared_library("libsecond.so");
    let flags = ["-L.", "-lsecond", "-Wl,-rpath,$ORIGIN"];
    let host = scratch.build("command/namesake.c").link(Link::Plain).flags(flags).compile();
    assert_mentions(&checked(&scratch, &host.path), &["libraries with -pg libsecond.so"]);
    assert_mentions(
        &checked(&scratch, &library),
        &["compiled with -pg yes", "a program that uses it"],
    );
    assert_eq!(profile(&scratch, &host.path, &[]).function("second")["module"], "libsecond.so");
    fs::remove_file(library).unwrap();
    assert_mentions(&checked(&scratch, &host.path), &["cannot find libsecond.so"]);

    fs::write(scratch.path("script"), "#!/bin/sh\n").unwrap();
    assert_refused(rgmon(&scratch, "check script").run(), &["it is a script"]);
}

#[test]
fn the_flags_build_a_program_that_profiles_itself() {
    for (words, extra) in
        [("flags", "-O1"), ("flags --static", "-O1"), ("flags --static", "-static")]
    {
        let scratch = Scratch::new();
        let flags = output(&scratch, words);
        let build = scratch.build("three_calls.c").link(Link::Plain).flags([extra]);
        let program: Program = build.flags(flags.split_whitespace()).compile();
        program.command().run().assert_clean();
        assert_eq!(Report::of(&scratch, "").calls("work"), Some(3), "{flags}");
        let include = flags.split_whitespace().find_map(|flag| flag.strip_prefix("-I")).unwrap();
        assert!(fs::read_to_string(format!("{include}/rgmon.h")).unwrap().contains("rgmon_dump"));
    }
}
