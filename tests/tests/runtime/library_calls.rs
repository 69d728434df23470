//! `RGMON_LIB_CALLS` counts each call through an import table once, and harms nothing.

use std::collections::BTreeMap;

use rgmon_tests::{Link, Profile, Program, Run, Scratch};

use crate::support::*;

/// Builds `importer.c` and its library with the same flags.
fn build<'a>(scratch: &'a Scratch, link: Link, library_link: Link, flags: &str) -> Program<'a> {
    // An old glibc's `strcmp` is a macro that calls `strlen`.
    let flags = || flags.split(' ').chain(["-fno-builtin", "-D__NO_STRING_INLINES", "-ldl"]);
    let library = scratch.build("imported.c").link(library_link);
    let library =
        library.flags(flags().filter(|it| !it.contains("pie"))).shared_library("libimported.so");
    scratch.build("importer.c").link(link).flags([library]).flags(flags()).compile()
}

fn counting(program: &Program, list: &str) -> Run {
    let command = program.command().env("RGMON_LIB_CALLS", list);
    if program.link == Link::Plain { command.preloaded() } else { command }
}

fn calls_from_module(profile: &Profile, module: &str, function: &str) -> u64 {
    profile
        .calls_where(|arc| arc.caller.module.starts_with(module) && arc.callee.function == function)
}

#[track_caller]
fn assert_known_calls(scratch: &Scratch, program: &Program, patch: &str) {
    counting(program, "1").env("RGMON_PATCH", patch).arg("calls").run().assert_clean();
    let profile = scratch.profile("rgmon.pb");
    let from_program = ["strlen", "imported_work", "snprintf", "getuid", "pthread_join"];
    let found = from_program.map(|name| calls_from_module(&profile, "importer", name));
    assert_eq!(found, [100_000, 7, 5, 2, 4]);
    let from_library = ["getppid", "getuid"];
    assert_eq!(from_library.map(|name| calls_from_module(&profile, "libimported", name)), [7, 1]);
    assert_eq!(profile.calls("getauxval") + profile.calls("mcount"), 0);
    assert_eq!(profile.note::<u64>("lost_calls"), 0);
}

#[test]
#[ignore = "needs lld, mold"]
fn every_way_of_binding_and_each_linker_gives_the_same_counts() {
    let scratch = Scratch::new();
    let bindings = ["-Wl,-z,lazy", "-fno-plt -Wl,-z,now,-z,relro", "-fno-pie -no-pie -Wl,-z,lazy"];
    let mut cases: Vec<_> = pairs(["bfd", "gold", "lld", "mold"], bindings)
        .into_iter()
        .map(|(linker, binding)| format!("-fuse-ld={linker} {binding}"))
        .collect();
    cases.extend(
        ["-s -Wl,-z,now", "-fno-plt -fno-pie -no-pie", "-O2 -D_FORTIFY_SOURCE=2"].map(String::from),
    );
    each(&scratch, cases, |flags| {
        assert_known_calls(&scratch, &build(&scratch, Link::Plain, Link::Plain, &flags), "0");
    });
}

#[test]
fn a_callee_with_a_hook_of_its_own_is_counted_once_and_gmon_out_does_not_change() {
    let scratch = Scratch::new();
    each(&scratch, [Link::Preloaded, Link::Shared, Link::Archive], |link| {
        let program = build(&scratch, link, Link::Preloaded, "-Wl,-z,lazy");
        for patch in PATCHING {
            assert_known_calls(&scratch, &program, patch);
            assert_eq!(scratch.profile("rgmon.pb").calls_from("measure", "strlen"), 100_000);
        }
        let with_library_calls = program.gprof(["gmon.out"]);
        run(&program, "calls").assert_clean();
        assert_eq!(program.gprof(["gmon.out"]).counts(), with_library_calls.counts());
        assert_eq!(scratch.profile("rgmon.pb").calls("strlen"), 0);
    });
}

#[test]
fn counts_follow_pauses_resets_regions_and_forks() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Preloaded, Link::Plain, "-O1");
    each(&scratch, PATCHING, |patch| {
        let command = counting(&program, "strlen").env("RGMON_PATCH", patch);
        let pid = command.arg("control").run().assert_clean().pid;
        let calls = |file: &String| scratch.profile(file).calls("strlen");
        assert_eq!(
            [format!("rgmon.{pid}.pb"), format!("part.rgmon.{pid}.pb")].each_ref().map(calls),
            [10, 5]
        );
        let family = scratch.files_starting("rgmon.").into_iter().filter(|it| it != "rgmon.pb");
        assert_eq!(family.map(|file| calls(&file)).sum::<u64>(), 13);
    });
}

#[test]
fn jumps_vfork_cancellation_and_unwinding_work_through_counted_calls() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Plain, Link::Plain, "-O1");
    counting(&program, "1").env("RGMON_HZ", "1000").arg("jumps").run().assert_clean();
    let profile = scratch.profile("rgmon.pb");
    assert_eq!(["vfork", "pthread_cancel"].map(|name| profile.calls_from("jumps", name)), [1, 1]);
    seconds_along(&profile, &["main", "measure"]);
    assert!(profile.stacks.iter().all(|it| it.leaf().function != "[rgmon]" || it.frames.len() > 1));

    let throwing = scratch.build("throws.cpp").link(Link::Plain).compile();
    let rounds = counting(&throwing, "__cxa_throw").run().assert_clean().number("rounds");
    assert_eq!(scratch.profile("rgmon.pb").calls("__cxa_throw"), rounds);
}

#[test]
fn plug_ins_are_counted_from_their_constructors_on() {
    let scratch = Scratch::new();
    let plugin = scratch.build("imported.c").link(Link::Plain).shared_library("libplugin.so");
    std::fs::copy(&plugin, scratch.bin().join("libneighbour.so")).unwrap();
    each(&scratch, [Link::Plain, Link::Preloaded, Link::Shared], |link| {
        let program = build(&scratch, link, Link::Plain, "-O1");
        counting(&program, "getp*id").arg("plug_ins").arg(&plugin).run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        assert_eq!(calls_from_module(&profile, "libplugin", "getppid"), 50);
        // musl gives no chance to act between a library's relocation and its constructors.
        if profile.modules.iter().any(|module| module.name() == "libc.so.6") {
            let modules = ["libimported", "libplugin", "libneighbour"];
            assert_eq!(
                modules.map(|name| calls_from_module(&profile, name, "getpid")),
                [3, 150, 3]
            );
        }
        assert_eq!(profile.calls("dlsym"), 0);
    });
}

#[test]
fn threads_that_load_plug_ins_at_once_get_exact_counts_and_no_message() {
    let scratch = Scratch::new();
    let source = || scratch.build("loading_threads.c").link(Link::Plain);
    let kinds = ["-fplt", "-fno-plt -DTAKES_ADDRESS", "-fno-plt -Wl,-z,norelro", "-nostartfiles"];
    let plugins = kinds.iter().enumerate().map(|(index, flags)| {
        let build = source().flags(["-DPLUG_IN"]).flags(flags.split(' '));
        build.shared_library(&format!("libplugin{index}.so"))
    });
    counting(&source().flags(["-ldl"]).compile(), "getppid").args(plugins).run().assert_clean();
    assert_eq!(scratch.profile("rgmon.pb").calls("getppid"), 4 * 300);
}

#[test]
fn a_name_that_matches_nothing_and_a_static_program_get_a_message() {
    let scratch = Scratch::new();
    let program = build(&scratch, Link::Plain, Link::Plain, "-O1");
    let outcome = counting(&program, " strlen, no_such* \r").arg("calls").run();
    assert_one_message(&outcome, &["RGMON_LIB_CALLS", "no_such*"]);
    assert_eq!(scratch.profile("rgmon.pb").calls("strlen"), 100_000);
    let program = scratch.build("three_calls.c").link(Link::Static).compile();
    assert_one_message(&counting(&program, "strlen").run(), &["RGMON_LIB_CALLS", "static"]);
}

/// `ltrace -c` prints a row of percent, seconds, microseconds, calls and name for each function.
#[test]
#[ignore = "needs ltrace, python3"]
fn unmodified_programs_get_the_counts_that_ltrace_gives() {
    let scratch = Scratch::new();
    let query =
        "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 50) SELECT i, hex(i) FROM n";
    let commands: [&[&str]; 2] = [
        &["/usr/bin/sqlite3", "-init", "/dev/null", ":memory:", query],
        &["/usr/bin/python3", "-S", "-c", "print(sorted(str(i) for i in range(200)))"],
    ];
    each(&scratch, commands, |words| {
        let listed =
            "sqlite3_step,sqlite3_column_text,fputs,write,strtol,strcpy,strrchr,fstat64,getenv";
        let settings = [("PYTHONHASHSEED", "1"), ("RGMON_LIB_CALLS", "1")];
        let tracer = scratch.command("ltrace").args(["-c", "-o", "trace", "-e"]);
        let filter =
            listed.split(',').map(|name| format!("{name}@MAIN")).collect::<Vec<_>>().join("+");
        tracer.arg(filter).args(words).envs(settings).run().assert_success();
        let trace = std::fs::read_to_string(scratch.path("trace")).unwrap();
        let row = |line| match Vec::from_iter(str::split_whitespace(line))[..] {
            [_, _, _, calls, name] => Some((name, calls.parse::<u64>().ok()?)),
            _ => None,
        };
        let expected: BTreeMap<_, _> = trace.lines().filter_map(row).collect();
        assert!(expected.len() >= 3 && expected.values().sum::<u64>() > 200, "{trace}");

        scratch.command(words[0]).args(&words[1..]).envs(settings).preloaded().run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        let executable = profile.modules[0].name();
        let found =
            expected.keys().map(|name| (*name, calls_from_module(&profile, &executable, name)));
        assert_eq!(BTreeMap::from_iter(found), expected);
    });
}
