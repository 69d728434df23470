//! The hook changes nothing that the function around it can see.

use rgmon_tests::{Link, Scratch};

use crate::support::*;

#[test]
fn every_register_and_errno_survive_misses_growth_hits_and_pauses() {
    let scratch = Scratch::new();
    let hooks = ["-DMCOUNT", "-DFENTRY"];
    each(&scratch, pairs(PRELOADED_AND_STATIC, hooks), |(link, hook)| {
        let program = scratch.build("registers.c").link(link).flags([hook]).compile();
        for patch in PATCHING {
            program.command().env("RGMON_PATCH", patch).run().assert_clean();
            let profile = scratch.profile("rgmon.pb");
            assert_eq!(profile.calls_where(|arc| arc.caller.function == "from_each_site"), 52000);
        }
    });
}

#[test]
fn registers_survive_the_call_that_starts_the_runtime() {
    let scratch = Scratch::new();
    each(&scratch, ["-DMCOUNT", "-DFENTRY"], |hook| {
        let program = scratch.build("registers.c").link(Link::Plain).flags([hook]).compile();
        program.command().preloaded().run().assert_clean();
        assert_eq!(scratch.profile("rgmon.pb").calls_where(|_| true), 52000);
    });
}

#[test]
fn unusual_calling_conventions_keep_their_arguments_and_their_callers() {
    let scratch = Scratch::new();
    let options = [&["-O0"][..], &["-O2"], &["-O0", "-mfentry"], &["-O2", "-mfentry"]];
    each(&scratch, pairs(PRELOADED_AND_STATIC, options), |(link, options)| {
        let program = scratch.build("conventions.c").link(link).flags(options).compile();
        for patch in PATCHING {
            program.command().env("RGMON_PATCH", patch).run().assert_clean();
            let profile = scratch.profile("rgmon.pb");
            for function in ["in_all_registers", "windows_style", "realigned", "enclosing"] {
                assert_eq!(profile.calls_from("main", function), 5000, "{function}");
            }
            assert_eq!(profile.calls_from("enclosing", "nested.0"), 5000);
        }
    });
}
