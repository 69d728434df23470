//! No wrapper takes the loader's lock, which a forked child may never get.

use rgmon_tests::{Link, Run, Scratch, runtime_library};

use crate::support::*;

#[test]
fn every_export_returns_in_a_child_that_was_forked_while_a_thread_was_in_the_loader() {
    let listing = Run::new("nm").args(["-D", "--defined-only", "--just-symbols"]);
    let exports = listing.arg(runtime_library()).run().assert_success().stdout;
    assert!(exports.lines().any(|name| name == "posix_spawn"));

    let scratch = Scratch::new();
    let program = scratch.build("wrapped_calls.c").flags(["-ldl"]).compile();
    // With no start files, a plug-in is not noticed until the next `dlsym`.
    let plugin = scratch.build("loading_threads.c").link(Link::Plain);
    let plugin = plugin.flags(["-DPLUG_IN", "-nostartfiles"]).shared_library("libquiet.so");
    let cases = [("plain", "0"), ("plain", "1"), ("handler", "1"), ("vfork", "1"), ("early", "0")];
    each(&scratch, cases, |(place, library_calls)| {
        let command = program.command().env("RGMON_LIB_CALLS", library_calls).arg(place);
        let outcome = command.arg(&plugin).args(exports.lines()).run().assert_success();
        assert_eq!(outcome.stdout, "", "{}", outcome.stderr);
    });
}
