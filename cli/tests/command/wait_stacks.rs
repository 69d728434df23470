//! Waiting stacks get through code that no module's file is mapped for.

use rgmon_tests::{Link, Scratch};

use crate::support::*;

#[test]
fn code_that_has_been_moved_to_other_pages_keeps_its_stacks() {
    let scratch = Scratch::new();
    let build = || scratch.build("command/huge_text.c");
    let library = build().flags(["-DLIBRARY"]).shared_library("libmoved.so");
    let program = build().link(Link::Glibc).flags([library]).compile();
    for case in [
        "program code anonymous",
        "program all file",
        "libmoved code file",
        "libc.so code anonymous",
    ] {
        let command = rgmon(&scratch, "run -q --wall").arg(&program.path).args(case.split(' '));
        command.run().assert_clean();
        let folded = output(&scratch, "export --wall --idle --format folded");
        let sleeps: Vec<_> = folded.lines().filter(|line| line.contains(";[sleep] ")).collect();
        let is_whole = |line: &&str| {
            line.starts_with("_start;") && line.contains(";main;in_program;in_library;usleep;")
        };
        assert!(!sleeps.is_empty() && sleeps.iter().all(is_whole), "{case}:\n{folded}");
    }
}

#[test]
fn generated_code_is_followed_to_its_caller() {
    let scratch = Scratch::new();
    let program = scratch.build("command/generated_wait.c").compile();
    rgmon(&scratch, "run -q --wall").arg(&program.path).run().assert_clean();
    let folded = output(&scratch, "export --wall --idle --format folded");
    let through = regex::Regex::new(r"(?m)^_start;.*;main;[^;]+;usleep;.*\[sleep\] ").unwrap();
    assert!(through.is_match(&folded) && !folded.contains("[truncated]"), "{folded}");
}
