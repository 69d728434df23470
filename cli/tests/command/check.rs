//! `rgmon check` and `rgmon flags`.

use std::fs;
use std::path::Path;

use rgmon_tests::{Link, Program, Scratch, repository, runtime_library, target_folder};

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

/// Runs a shell command that builds something, with `rgmon` on its path and `$source` set.
fn build_with(scratch: &Scratch, command: &str) {
    let folder = Path::new(env!("CARGO_BIN_EXE_rgmon")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let shell = scratch.command("sh").args(["-ec", command]).env("PATH", path);
    let shell = shell.env("XDG_CACHE_HOME", scratch.tmp().join("cache"));
    shell.env("source", repository().join("c-tests/three_calls.c")).run().assert_success();
}

#[test]
#[ignore = "needs musl-gcc"]
fn musl_programs_are_built_checked_and_run() {
    // The last is how a compiler that is native to musl links: it asks for gcrt1.o.
    let native = "gcc -nostdinc -isystem /usr/include/x86_64-linux-musl -B/usr/lib/x86_64-linux-musl \
        -Wl,--dynamic-linker=/lib/ld-musl-x86_64.so.1 -static-libgcc";
    let builds = [
        ("musl-gcc", "", "runtime rgmon, from /"),
        ("musl-gcc", "--static", "runtime rgmon, linked in"),
        ("musl-gcc -static", "", "statically linked"),
        ("musl-gcc -static -s", "--static", "runtime rgmon, linked in"),
        (native, "", "runtime rgmon, from /"),
    ];
    for (compiler, option, fact) in builds {
        let scratch = Scratch::new();
        build_with(
            &scratch,
            &format!("{compiler} -pg $source $(rgmon flags --musl {option}) -o p"),
        );
        let program = scratch.path("p");
        assert_mentions(&checked(&scratch, &program), &["libc musl", fact, "Next: rgmon run /"]);
        if !compiler.ends_with("-s") {
            assert_eq!(profile(&scratch, &program, &[]).calls("work"), Some(3), "{compiler}");
        }
    }
}

#[test]
#[ignore = "needs musl-gcc"]
fn a_plain_musl_program_is_sampled_and_told_of_the_flags_for_musl() {
    let scratch = Scratch::new();
    build_with(&scratch, "musl-gcc $source -o dynamic; musl-gcc -static -s $source -o static");
    let dynamic = scratch.path("dynamic");
    assert_mentions(&checked(&scratch, &dynamic), &["preloaded yes", "flags --musl)"]);
    assert!(profile(&scratch, &dynamic, &[]).function("work")["self_seconds"].as_f64() > Some(0.0));
    let next = "Next: link it again with $(rgmon flags --musl --static)";
    assert_mentions(&checked(&scratch, &scratch.path("static")), &[next]);

    build_with(&scratch, "echo 'int x;' | musl-gcc -shared -x c - -o libgone.so");
    build_with(&scratch, "musl-gcc $source -Wl,--no-as-needed -L. -lgone -o needy; rm libgone.so");
    assert_mentions(&checked(&scratch, &scratch.path("needy")), &["cannot find libgone.so"]);
}

#[test]
#[ignore = "needs clang"]
fn the_large_code_model_is_recognised_in_every_link() {
    let scratch = Scratch::new();
    let fixed = ["-fno-pie", "-no-pie"];
    let links: [(Link, &[&str]); 5] = [
        (Link::Glibc, &[]),
        (Link::Archive, &[]),
        (Link::Archive, &fixed),
        (Link::Static, &[]),
        (Link::Static, &fixed[..1]),
    ];
    for (compiler, (link, flags)) in links.iter().flat_map(|it| [("gcc", *it), ("clang", *it)]) {
        let build = scratch.build("three_calls.c").compiler(compiler).link(link).flags(flags);
        let program = build.flags(["-mcmodel=large"]).compile();
        assert_mentions(&checked(&scratch, &program.path), &["-pg yes, with -mcmodel=large"]);
    }
}

#[test]
fn no_ops_in_place_of_the_hook_are_named_and_padding_is_not() {
    let scratch = Scratch::new();
    for flags in ["-O0", "-O2", "-O2 -mfentry -s", "-O2 -static", "-O2 -c"] {
        let compile = format!("gcc {flags} -fno-pie -no-pie $source");
        build_with(&scratch, &format!("{compile} -pg -mnop-mcount -o nops; {compile} -o plain"));
        assert_mentions(&checked(&scratch, &scratch.path("nops")), &["remove -mnop-mcount"]);
        assert!(!checked(&scratch, &scratch.path("plain")).contains("mnop"), "{flags}");
    }
}

#[test]
#[ignore = "needs clang, lld"]
fn a_program_for_another_processor_is_refused_with_a_way_out() {
    let scratch = Scratch::new();
    let targets = [
        ("aarch64", "built for aarch64"),
        ("powerpc64", "built for powerpc64"),
        ("arm", "built for arm"),
        ("i386", "without -m32"),
    ];
    for (target, words) in targets {
        let clang = format!("clang --target={target}-linux-gnu -fuse-ld=lld -nostdlib -x c - -o p");
        build_with(&scratch, &format!("echo 'void _start(void) {{}}' | {clang}"));
        assert_refused(rgmon(&scratch, "check p").run(), &[words, "gprof"]);
    }
}

#[test]
#[ignore = "needs go"]
fn the_advice_for_a_go_program_leads_to_its_profile() {
    let scratch = Scratch::new();
    let spin = "package main\n\nvar sink int\n\nfunc main() {\n\tfor sink < 200000000 {\n\t\tsink++\n\t}\n}\n";
    fs::write(scratch.path("spin.go"), spin).unwrap();
    let go = format!("export GOCACHE={}/go-cache", target_folder().display());
    build_with(&scratch, &format!("{go}; go build spin.go"));
    let (program, step) =
        (scratch.path("spin"), "CGO_ENABLED=1 go build -ldflags=-linkmode=external");
    assert_mentions(&checked(&scratch, &program), &["language Go", "no -pg", step]);

    build_with(&scratch, &format!("{go}; {step} spin.go"));
    assert_mentions(&checked(&scratch, &program), &["language Go", "Next: rgmon run /"]);
}
