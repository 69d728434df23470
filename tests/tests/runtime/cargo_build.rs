//! The libraries that a plain `cargo build --release` leaves work, as the installed ones do.

use std::time::Duration;

use rgmon_tests::{Link, Program, Run, Scratch, repository, target_folder};

use crate::support::*;

#[test]
fn cargos_own_libraries_give_exact_counts_and_both_files() {
    // A folder of its own, as the cargo that runs this test may hold the lock on the usual one.
    let target = target_folder().join("plain-cargo");
    Run::new(env!("CARGO"))
        .args(["build", "--release", "--locked", "--package", "rgmon-runtime", "--target-dir"])
        .arg(&target)
        .current_dir(repository())
        .timeout(Duration::from_secs(900))
        .run()
        .assert_success();
    let [library, archive] = ["so", "a"].map(|it| target.join(format!("release/librgmon.{it}")));

    let scratch = Scratch::new();
    each(&scratch, pairs(["preloaded", "-pie", "-static"], PATCHING), |(way, patch)| {
        let run = |source: &str, arguments: &[&str]| {
            let mut build = scratch.build(source).link(Link::Glibc);
            if way != "preloaded" {
                build = build.flags([archive.as_os_str(), way.as_ref()]);
            }
            let program: Program = build.compile();
            let mut command = program.command().args(arguments).env("RGMON_PATCH", patch);
            if way == "preloaded" {
                command = command.env("LD_PRELOAD", &library);
            }
            command.run().assert_clean();
            assert_eq!(scratch.files(), BOTH_FILES);
            program
        };
        let threads = run("threads.c", &["four", "4000000"]);
        assert_calls(&scratch, &threads, &[("leaf", 4_000_000)]);
        let cancelling = run("past_wrappers.c", &["cancel_sigwait"]);
        assert_calls(&scratch, &cancelling, &[("work", 1)]);
        assert_seconds(cancelling.gprof(["gmon.out"]).seconds("work"), 0.15);
    });
}
