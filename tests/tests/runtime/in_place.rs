//! Under `RGMON_COUNT=functions`, functions count in their own code where they can, and their counts
//! are exact either way.

use rgmon_tests::{Link, Profile, Program, Run, Scratch};

use crate::support::*;

const UNMODIFIED: &str = "-fPIE -pie";
/// Its calls of the hook are too short for an increment.
const FIXED_ADDRESS: &str = "-fno-pie -no-pie";

fn by_function(program: &Program) -> Run {
    program.command().env("RGMON_COUNT", "functions")
}

fn calls_in_place(profile: &Profile, function: &str) -> u64 {
    profile.calls_from("[unknown caller]", function)
}

/// Checks every case on an unmodified build of `source`, and on one with room.
fn each_build<Case: std::fmt::Debug + Clone>(
    source: &str,
    cases: impl IntoIterator<Item = Case> + Clone,
    check: impl Fn(&Scratch, &Program, bool, Case),
) {
    let scratch = Scratch::new();
    each(&scratch, [UNMODIFIED, ROOM], |flags| {
        let program = scratch.build(source).flags(flags.split(' ')).compile();
        each(&scratch, cases.clone(), |case| check(&scratch, &program, flags == ROOM, case));
    });
}

#[test]
fn every_way_of_linking_counts_in_place() {
    let scratch = Scratch::new();
    each(&scratch, pairs(Link::ALL, ["-fPIE", ROOM]), |(link, flags)| {
        let program = scratch.build("steps.c").link(link).flags(flags.split(' ')).compile();
        by_function(&program).arg("work=5000").run().assert_clean();
        assert_calls(&scratch, &program, &[("work", 5000)]);
        assert!(calls_in_place(&scratch.profile("rgmon.pb"), "work") >= 4999);
    });
}

#[test]
fn the_hook_counts_where_nothing_else_can_or_may() {
    let scratch = Scratch::new();
    each(&scratch, [(FIXED_ADDRESS, "1"), (ROOM, "0")], |(flags, patch)| {
        let program = scratch.build("steps.c").flags(flags.split(' ')).compile();
        by_function(&program).env("RGMON_PATCH", patch).arg("work=50000").run().assert_clean();
        assert_calls(&scratch, &program, &[("work", 50_000)]);
        assert_eq!(calls_in_place(&scratch.profile("rgmon.pb"), "work"), 0);
    });
}

#[test]
fn counts_follow_pauses_resets_dumps_regions_forks_and_restarts() {
    let cases = [
        ("work=900 pause work=9000 resume work=90", "gmon.out", 990),
        ("work=900 pause work=9000", "gmon.out", 900),
        ("work=900 reset work=70", "gmon.out", 70),
        ("work=900 dump work=70 dump work=4", "gmon.out", 974),
        ("work=900 begin=a work=70 end=a work=900", "a.gmon.out", 70),
        ("work=900 fork work=70", "gmon.out.", 970),
        ("work=900 dump fork work=70", "gmon.out.", 970),
        ("work=900 pause work fork work=9000 resume work=70", "gmon.out.", 970),
        ("work=900 noise work=70 fork work=4", "gmon.out.", 974),
        ("work=900 cleanup work=900 monstartup work=70", "gmon.out", 70),
    ];
    each_build("steps.c", cases, |scratch, program, _, (steps, files, calls)| {
        // As `rgmon run` has it.
        by_function(program).env("RGMON_PATCH", "1").args(steps.split(' ')).run().assert_clean();
        assert_eq!(program.gprof(scratch.files_starting(files)).calls("work"), calls);
    });
}

#[test]
fn a_family_merges_its_counts() {
    each_build("steps.c", ["work=900 fork work=70 fork work=4"], |scratch, program, _, steps| {
        by_function(program).env("RGMON_MERGE", "1").args(steps.split(' ')).run().assert_clean();
        assert_calls(scratch, program, &[("work", 974)]);
        assert_eq!(scratch.profile("rgmon.pb").note::<u8>("functions_only"), 1);
    });
}

#[test]
fn threads_count_in_place_only_where_there_is_room() {
    let cases = [("four 4000000", 4_000_000), ("crowd 50", 50_000), ("churn 200", 1000)];
    each_build("threads.c", cases, |scratch, program, has_room, (arguments, calls)| {
        by_function(program).args(arguments.split(' ')).run().assert_clean();
        assert_calls(scratch, program, &[("leaf", calls)]);
        let in_place = calls_in_place(&scratch.profile("rgmon.pb"), "leaf");
        assert_eq!(in_place, if has_room { calls } else { 0 });
    });
}

#[test]
#[ignore = "needs clang"]
fn clangs_room_serves_any_thread() {
    let scratch = Scratch::new();
    each(&scratch, ["-mtune=generic", "-mtune=znver2", "-fcf-protection", "-no-pie"], |flag| {
        let build = scratch.build("threads.c").compiler("clang").flags(ROOM.split(' '));
        by_function(&build.flags([flag]).compile()).args(["four", "4000000"]).run().assert_clean();
        assert_eq!(calls_in_place(&scratch.profile("rgmon.pb"), "leaf"), 4_000_000);
    });
}

#[test]
fn no_call_is_lost_however_the_second_thread_starts() {
    let modes = ["thread", "timer", "late_timer", "sandbox"];
    each_build("in_place.c", modes, |scratch, program, _, mode| {
        by_function(program).arg(mode).run().assert_clean();
        assert_calls(scratch, program, &[("leaf", 9_000_000)]);
        assert!(calls_in_place(&scratch.profile("rgmon.pb"), "leaf") >= 3_000_000);
    });
}

#[test]
fn cloned_threads_and_migrating_coroutines_count_exactly() {
    let cases = [("clone_thread", 2), ("clone_memory", 2), ("migrate", 15)];
    each_build("unharmed/neighbours.c", cases, |scratch, program, _, (mode, runs)| {
        by_function(program).env("GMON_OUT_PREFIX", "p").arg(mode).run().assert_clean();
        assert_eq!(program.gprof(scratch.files_starting("p.")).calls("leaf"), runs * 2_000_000);
    });
}

#[test]
fn a_count_may_outgrow_its_32_bits() {
    let scratch = Scratch::new();
    let program = scratch.build("in_place.c").flags(UNMODIFIED.split(' ')).compile();
    by_function(&program).arg("wrap").run().assert_clean();
    assert_calls(&scratch, &program, &[("leaf", 5 * (1 << 30) + 5)]);
}

#[test]
fn libraries_and_plug_ins_count_in_place_and_stay_apart() {
    let scratch = Scratch::new();
    each(&scratch, ["-fPIC", ROOM], |flags| {
        let [one, two] = ["one", "two"].map(|name| {
            let build = scratch.build("plugin.c").flags([format!("-DWORK={name}_work")]);
            build.flags(flags.split(' ')).shared_library(&format!("lib{name}.so"))
        });
        each(&scratch, [Link::Preloaded, Link::Archive], |link| {
            let program = scratch.build("plugin_loader.c").link(link).compile();
            let mut command = by_function(&program).arg("1");
            for library in [&one, &two, &one] {
                command = command.arg(library).arg("close");
            }
            command.run().assert_clean();
            let profile = scratch.profile("rgmon.pb");
            let calls = ["one_work", "two_work", "plugin_leaf"].map(|it| profile.calls(it));
            assert_eq!(calls, [10, 5, 75_000]);
            assert_eq!(calls_in_place(&profile, "plugin_leaf"), 75_000);
        });
    });
}

#[test]
fn a_plug_in_that_is_reloaded_anywhere_takes_no_more_memory() {
    let scratch = Scratch::new();
    let program = scratch.build("reloads.c").compile();
    each(&scratch, pairs(["-fPIC", ROOM], ["stays", "moves"]), |(flags, place)| {
        let library = scratch.build("plugin.c").flags(flags.split(' ')).shared_library("libp.so");
        let outcome = by_function(&program).arg(library).args(["200", place]).run().assert_clean();
        assert!(outcome.number::<i64>("grown_kib") < 300, "{outcome}");
        assert_eq!(calls_in_place(&scratch.profile("rgmon.pb"), "plugin_leaf"), 1_000_000);
    });
}

#[test]
fn unusual_calling_conventions_keep_their_registers() {
    each_build("conventions.c", [()], |scratch, program, _, ()| {
        by_function(program).run().assert_clean();
        let profile = scratch.profile("rgmon.pb");
        for function in ["in_all_registers", "windows_style", "realigned", "nested.0"] {
            assert_eq!(profile.calls(function), 5000, "{function}");
        }
    });
}

#[test]
fn a_program_may_patch_protect_or_move_its_own_code() {
    let ways = ["mprotect early", "syscall late", "memory late", "memory paused"];
    each_build("own_patches.c", ways, |scratch, program, _, way| {
        by_function(program).args(way.split(' ')).run().assert_clean();
        assert_calls(scratch, program, &[("real", 200_000), ("mock", 100_000)]);
    });
    let ways = ["pkey", "raw", "mremap", "memfd", "private"];
    each_build("changed_text.c", ways, |scratch, program, _, way| {
        by_function(program).args([way, "hot"]).run().assert_clean();
        assert_calls(scratch, program, &[("hot", 200_000)]);
    });
}

#[test]
#[ignore = "needs gdb"]
fn a_breakpoint_is_hit_every_time_whenever_it_is_set() {
    let scratch = Scratch::new();
    each(&scratch, ["-fPIE", "-mfentry", ROOM], |flags| {
        let build = scratch.build("steps.c").link(Link::Shared).flags(["-g"]);
        let program = build.flags(flags.split(' ')).compile();
        let moments =
            [&["break work", "run"][..], &["tbreak main", "run", "break work", "continue"]];
        each(&scratch, moments, |start| {
            let script = start.iter().chain(&["ignore $bpnum 100", "continue", "info breakpoints"]);
            let gdb = scratch.command("gdb").env("RGMON_COUNT", "functions");
            // gdb passes libc's own signals on by itself only if it has that libc's libthread_db.
            let gdb = gdb.args(["-nx", "-batch", "-ex", "handle SIG32 SIG33 nostop noprint"]);
            let gdb = gdb.args(script.flat_map(|it| ["-ex", it]));
            let steps = ["work=10", "noise", "work=10"];
            let outcome = gdb.arg("--args").arg(&program.path).args(steps).run();
            let expected = ["already hit 20 times", "exited normally"];
            assert!(expected.iter().all(|words| outcome.stdout.contains(words)), "{outcome}");
            assert_calls(&scratch, &program, &[("work", 20)]);
        });
    });
}
