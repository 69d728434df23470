//! Libraries and plug-ins have their own calls, time, paths and build ids.

use std::path::PathBuf;

use rgmon_tests::{Link, Profile, Scratch, build_id};

use crate::support::*;

/// Builds `libNAME.so`, whose work is done in `NAME_work`.
fn plugin(scratch: &Scratch, name: &str) -> PathBuf {
    let flags = [&format!("-DWORK={name}_work"), "-fexceptions", "-Wl,-rpath,$ORIGIN"];
    scratch.build("plugin.c").flags(flags).shared_library(&format!("lib{name}.so"))
}

fn assert_plugin(profile: &Profile, name: &str, calls: u64, seconds: f64) {
    let (work, library) = (format!("{name}_work"), format!("lib{name}.so"));
    assert_eq!(profile.calls_from("entry", &work), calls, "{:?}", profile.counts());
    let entries =
        |arc: &rgmon_tests::Arc| arc.callee.function == "entry" && arc.callee.module == library;
    assert_eq!(profile.calls_where(entries), calls);
    assert_eq!(profile.calls_from(&work, "plugin_leaf"), calls * 5000);
    let whole_stack = ["main", "drive", "entry", &work];
    assert_seconds(seconds_along(profile, &whole_stack), seconds);
    let module = profile.module(&library);
    assert!(module.path.is_absolute(), "{module:?}");
    assert_eq!(module.build_id, build_id(&module.path));
}

#[test]
fn a_linked_or_loaded_library_has_calls_time_and_callbacks() {
    let scratch = Scratch::new();
    let library = plugin(&scratch, "one");
    let links = [Link::Preloaded, Link::Shared, Link::Archive];
    each(&scratch, pairs(links, ["--no-as-needed", "--as-needed"]), |(link, linked)| {
        let build = scratch.build("plugin_loader.c").link(link).flags([format!("-Wl,{linked}")]);
        let program = build.flags([&library]).compile();
        program.command().arg("40").arg(&library).run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        assert_plugin(&profile, "one", 5, 0.2);
        assert_eq!(profile.calls_from("one_work", "callback"), 25_000);
        assert_eq!(profile.modules[0].path, program.path);
        assert_eq!(profile.modules[0].build_id, build_id(&program.path));
        assert_eq!(program.gprof(["gmon.out"]).counts(), [("drive", 1)].into());
    });
}

#[test]
fn plug_ins_that_reuse_an_address_stay_apart() {
    let scratch = Scratch::new();
    let [one, two] = ["one", "two"].map(|name| plugin(&scratch, name));
    let program = scratch.build("plugin_loader.c").compile();
    each(&scratch, PATCHING, |patch| {
        let mut command = program.command().env("RGMON_PATCH", patch).arg("30");
        for library in [&one, &two, &one, &two, &one] {
            command = command.arg(library).arg("close");
        }
        let outcome = command.run().assert_clean();
        let addresses: Vec<&str> = outcome.stdout.lines().collect();
        assert!(addresses.windows(2).any(|pair| pair[0] == pair[1]), "no reuse: {addresses:?}");
        let profile = scratch.profile("rgmon.pb");
        assert_plugin(&profile, "one", 15, 0.45);
        assert_plugin(&profile, "two", 10, 0.3);
        assert_eq!(profile.calls_from("two_work", "callback"), 50_000);
        assert_eq!(profile.calls("on_unload"), 5);
    });
}

#[test]
fn a_relative_path_survives_chdir_and_a_library_finds_its_neighbour() {
    let scratch = Scratch::new();
    let _libraries = ["one", "two"].map(|name| plugin(&scratch, name));
    let program = scratch.build("plugin_loader.c").compile();
    run(&program, "20 ../bin/libone.so neighbour=libtwo.so chdir").assert_success();
    let profile = scratch.profile("rgmon.pb");
    assert_plugin(&profile, "one", 5, 0.1);
    assert_plugin(&profile, "two", 5, 0.1);
}

#[test]
fn a_pg_library_in_a_plain_program_is_profiled() {
    let scratch = Scratch::new();
    let library = plugin(&scratch, "one");
    let loader = scratch.build("plugin_loader.c").link(Link::Plain).compile();
    each(&scratch, pairs(PATCHING, [None, Some("close")]), |(patch, ending)| {
        let command = loader.command().preloaded().env("RGMON_PATCH", patch);
        command.arg("40").arg(&library).args(ending).run().assert_clean();
        assert_plugin(&scratch.profile("rgmon.pb"), "one", 5, 0.2);
    });
}

#[test]
fn a_plug_in_that_brings_the_runtime_with_it_can_be_unloaded() {
    let scratch = Scratch::new();
    let library = scratch.build("plugin.c").link(Link::Shared).shared_library("libone.so");
    let other = plugin(&scratch, "two");
    let loader = scratch.build("plugin_loader.c").link(Link::Plain).compile();
    loader.command().arg("20").arg(library).arg("close").arg(other).run().assert_clean();
}

#[test]
fn an_unloaded_plain_library_keeps_its_time() {
    let scratch = Scratch::new();
    let library = scratch.build("plugin.c").link(Link::Plain).shared_library("libplain.so");
    let program = scratch.build("plugin_loader.c").compile();
    each(&scratch, PATCHING, |patch| {
        program
            .command()
            .env("RGMON_PATCH", patch)
            .arg("40")
            .arg(&library)
            .arg("close")
            .run()
            .assert_clean();
        let profile = scratch.profile("rgmon.pb");
        assert_seconds(profile.self_seconds("plugin_work"), 0.2);
        assert_eq!(
            [profile.calls("entry"), profile.calls_from("plugin_work", "callback")],
            [0, 25_000]
        );
    });
}

fn churn(rounds: u64, patch: &str) {
    let scratch = Scratch::new();
    let libraries = ["one", "two"].map(|name| plugin(&scratch, name));
    let program = scratch.build("plugin_churn.cpp").compile();
    let command = program.command().envs([("RGMON_HZ", "1000"), ("RGMON_PATCH", patch)]);
    command.arg(rounds.to_string()).args(libraries).run().assert_clean();
    let profile = scratch.profile("rgmon.pb");
    for work in ["one_work", "two_work"] {
        assert_eq!(profile.calls_from("entry", work), rounds / 2);
        assert_eq!(profile.calls_from(work, "thrower"), rounds / 2);
    }
    assert_eq!(profile.calls("on_unload"), rounds);
}

#[test]
fn twenty_thousand_rounds_of_dlopen_malloc_throw_and_dlclose_lose_no_count() {
    churn(20_000, "0");
}

#[test]
fn patched_plug_ins_come_and_go() {
    churn(2000, "1");
}

#[test]
fn a_plug_in_that_is_reloaded_is_one_module_and_takes_no_more_memory() {
    const LOADS: u64 = 400;
    let scratch = Scratch::new();
    let library = scratch.build("plugin.c").shared_library("libplugin.so");
    let program = scratch.build("reloads.c").compile();
    let settings = [("RGMON_PATCH", "0"), ("RGMON_PATCH", "1"), ("RGMON_LIB_CALLS", "1")];
    each(&scratch, pairs(settings, ["stays", "moves"]), |(setting, place)| {
        let command = program.command().envs([setting]).arg(&library);
        let outcome = command.args([&LOADS.to_string(), place]).run().assert_clean();
        let has_moved = outcome.number::<u64>("addresses") > LOADS / 2;
        assert_eq!(has_moved, place == "moves", "{outcome}");
        assert!(outcome.number::<i64>("grown_kib") < 300, "{outcome}");

        let profile = scratch.profile("rgmon.pb");
        assert_eq!(profile.modules.iter().filter(|it| it.name() == "libplugin.so").count(), 1);
        let leaf_arcs = profile.arcs.iter().filter(|arc| arc.callee.function == "plugin_leaf");
        assert_eq!(leaf_arcs.map(|arc| arc.calls).collect::<Vec<_>>(), [LOADS * 5000]);
        assert_eq!(profile.calls_from("plugin_work", "callback"), LOADS * 5000);
        assert_eq!(profile.calls("on_unload"), LOADS);
        assert!(seconds_along(&profile, &["main", "entry", "plugin_work"]) > 0.0, "{profile}");
    });
}
