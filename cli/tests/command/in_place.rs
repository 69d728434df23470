//! `--count functions`: each function's calls are exact, and those of each caller are unknown.

use rgmon_tests::{Link, Scratch};

use crate::support::*;

const FLAGS: &str = "-mfentry -fpatchable-function-entry=34";

#[test]
fn check_and_flags_say_what_a_build_needs() {
    let scratch = Scratch::new();
    assert_mentions(&output(&scratch, "flags --count functions --cflags"), &["-pg", FLAGS]);
    assert_eq!(output(&scratch, "flags --count callers"), output(&scratch, "flags"));
    let cases = [
        (Link::Glibc, "-fPIE -pie", "while it has one thread"),
        (Link::Static, "-fPIE", "while it has one thread"),
        (Link::Glibc, "-fno-pie -no-pie", "no\n"),
        (Link::Glibc, "-fno-pie -no-pie -fpatchable-function-entry=5", "no\n"),
        (Link::Glibc, FLAGS, "yes, on any thread"),
    ];
    for (link, flags, answer) in cases {
        let program = scratch.build("three_calls.c").link(link).flags(flags.split(' ')).compile();
        let said = rgmon(&scratch, "check").arg(&program.path).run().assert_clean().stdout;
        assert_mentions(&said, &[&format!("counts in place {answer}")]);
        assert_eq!(said.contains("-fpatchable-function-entry"), flags != FLAGS, "{said}");
    }
}

#[test]
#[ignore = "needs clang"]
fn check_knows_clangs_room() {
    let scratch = Scratch::new();
    for (flags, answer) in
        [(FLAGS, "yes"), ("-fpatchable-function-entry=20", "no\n"), ("-g", "no\n")]
    {
        let build = scratch.build("three_calls.c").compiler("clang").flags(flags.split(' '));
        let said = rgmon(&scratch, "check").arg(build.compile().path).run().assert_clean().stdout;
        assert_mentions(&said, &[&format!("counts in place {answer}")]);
    }
}
