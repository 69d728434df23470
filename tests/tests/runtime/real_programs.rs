//! Lua and SQLite, built with `-O2 -pg` from Debian's sources.

use std::time::Duration;

use rgmon_tests::{Link, Program, Run, Scratch, repository};

use crate::support::*;

fn build(name: &str) -> String {
    let cache = std::env::var_os("RGMON_CACHE").map(|folder| ("RGMON_CACHE", folder));
    let script = Run::new(repository().join("scripts/build-program.sh")).envs(cache);
    let outcome = script.args([name, "-O2", "-pg"]).timeout(Duration::from_secs(1200)).run();
    outcome.assert_success().stdout.trim().into()
}

/// Runs the workload on glibc and on rgmon, and compares what they print and count.
fn compare_with_glibc(scratch: &Scratch, program: &Program, workload: impl Fn(Run) -> Run) {
    let measure = |command: Run| {
        let printed = workload(command).run().assert_clean().stdout;
        (printed, program.gprof(["gmon.out"]))
    };
    let (expected, reference) = measure(program.command());
    let reference = reference.counts();
    assert!(reference.len() > 200);

    each(scratch, PATCHING, |patch| {
        let command = program.command().preloaded().env("RGMON_HZ", "1000");
        let (printed, flat) = measure(command.env("RGMON_PATCH", patch));
        assert_eq!(printed, expected);
        let counts = flat.counts();
        let differs = |name: &&&str| reference.get(*name) != counts.get(*name);
        let differing: Vec<_> = reference.keys().chain(counts.keys()).filter(differs).collect();
        assert!(differing.is_empty(), "{differing:?}");

        let profile = scratch.profile("rgmon.pb");
        assert_accounts_for(&profile, profile.cpu_seconds());
        // By the number of stacks, so that no stall of the machine can tip it.
        let reach_main = profile.stacks.iter().filter(|stack| stack.contains("main")).count();
        let whole = reach_main as f64 / profile.stacks.len() as f64;
        println!("{} equal counts; {whole:.4} of stacks reach main", reference.len());
        // One sample may fall before `main`, and one after it.
        assert!(
            whole >= 0.99 || reach_main + 2 >= profile.stacks.len(),
            "{whole:.3} of stacks reach main\n{profile}"
        );
    });

    let by_callers = scratch.profile("rgmon.pb");
    let (printed, _) = measure(program.command().preloaded().env("RGMON_COUNT", "functions"));
    assert_eq!(printed, expected);
    let in_place = scratch.profile("rgmon.pb");
    assert_eq!(in_place.counts(), by_callers.counts());
    let unknown = in_place.calls_where(|arc| arc.caller.function == "[unknown caller]");
    assert!(unknown > in_place.calls_where(|_| true) / 10 * 9);
}

#[test]
#[ignore = "needs Debian's sources"]
fn lua_has_glibcs_counts_and_whole_stacks() {
    let script = repository().join("bench/workloads/work.lua");
    let scratch = Scratch::new();
    let flags = [&(build("lua") + ".a"), "-lm", "-no-pie", "-Wl,--wrap=luaS_hash,--wrap=luaS_new"];
    let lua = scratch.build("fixed_lua_seeds.c").link(Link::Glibc).flags(flags).compile();
    compare_with_glibc(&scratch, &lua, |lua| lua.arg(&script));
}

#[test]
#[ignore = "needs Debian's sources"]
fn sqlite_has_glibcs_counts_and_whole_stacks() {
    let script = repository().join("bench/workloads/work.sql");
    let scratch = Scratch::new();
    let sqlite = Program::new(&scratch, build("sqlite"), Link::Glibc);
    compare_with_glibc(&scratch, &sqlite, |sqlite| {
        sqlite.args(["-cmd", ".parameter set @divisor 4", ":memory:"]).stdin_file(&script)
    });
}
