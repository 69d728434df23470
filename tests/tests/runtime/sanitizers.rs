//! Sanitizers keep working, and so does the profile.

use rgmon_tests::{Link, Program, Run, Scratch};

use crate::support::*;

const SANITIZERS: [(&str, &str); 6] = [
    ("gcc", "address"),
    ("gcc", "thread"),
    ("gcc", "undefined"),
    ("clang", "address"),
    ("clang", "thread"),
    ("clang", "undefined"),
];

fn command(program: &Program) -> Run {
    use std::os::unix::process::CommandExt;

    // Older sanitizers fail on kernels that randomise many address bits.
    let fix_addresses = || {
        // SAFETY: personality has no memory effects.
        unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE as _) };
        Ok(())
    };
    // gcc's ASan otherwise refuses to start behind any preloaded library.
    let command = program.command().env("ASAN_OPTIONS", "verify_asan_link_order=0");
    command.configure(|command| {
        // SAFETY: the closure makes one system call.
        unsafe { command.pre_exec(fix_addresses) };
    })
}

fn each_sanitizer(source: &str, check: impl Fn(&Scratch, &Program)) {
    let scratch = Scratch::new();
    let links = [Link::Shared, Link::Preloaded, Link::Archive];
    each(&scratch, pairs(SANITIZERS, links), |((compiler, sanitizer), link)| {
        let build = scratch.build(source).compiler(compiler).link(link);
        check(&scratch, &build.flags([format!("-fsanitize={sanitizer}")]).compile());
    });
}

#[test]
#[ignore = "needs clang"]
fn threads_are_counted_and_sampled() {
    each_sanitizer("threads.c", |scratch, program| {
        command(program).args(["pair", "150"]).run().assert_clean();
        assert_calls(scratch, program, &[("left", 1), ("right", 1)]);
        assert_seconds(scratch.profile("rgmon.pb").self_seconds("left"), 0.15);
    });
}

#[test]
#[ignore = "needs clang"]
fn the_crash_report_still_appears() {
    let scratch = Scratch::new();
    let links = [Link::Shared, Link::Preloaded, Link::Archive];
    each(&scratch, pairs(["gcc", "clang"], links), |(compiler, link)| {
        let build = scratch.build("endings.c").compiler(compiler).link(link);
        let program = build.flags(["-fsanitize=address"]).compile();
        let outcome = command(&program).arg("crash").run();
        assert!(outcome.stderr.contains("ERROR: AddressSanitizer: SEGV"), "{outcome}");
        assert_eq!(outcome.status.code(), Some(1));
    });
}

#[test]
#[ignore = "needs valgrind"]
fn memcheck_finds_no_error_of_ours() {
    let scratch = Scratch::new();
    let program = scratch.build("memcheck.c").link(Link::Shared).flags(["-ldl"]).compile();
    let valgrind = scratch.command("valgrind").args(["-q", "--error-exitcode=9"]);
    let settings = [("RGMON_HZ", "1000"), ("RGMON_LIB_CALLS", "1")];
    let pid = valgrind.arg(&program.path).envs(settings).run().assert_clean().pid;
    let profile = scratch.profile(format!("rgmon.{pid}.pb"));
    assert_eq!(profile.calls("work"), 8);
    assert!(seconds_along(&profile, &["work"]) > 0.0);
}
