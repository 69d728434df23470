//! From a compiled program to each reader.

use rgmon_tests::{Link, Scratch};

use crate::{export, page, read_with};

#[test]
#[ignore = "needs valgrind"]
fn a_run_reaches_callgrind_annotate_with_its_source() {
    let scratch = Scratch::new();
    let program = scratch.build("three_calls.c").flags(["-g"]).compile();
    program.command().run().assert_clean();
    assert!(export(&scratch, "-f folded").contains(";main;work "));
    export(&scratch, "-o callgrind.out");
    let text = read_with(&scratch, "callgrind_annotate", &["callgrind.out"]);
    let call = text.lines().skip_while(|line| !line.contains("i < 3; i++) work(ms);")).nth(1);
    assert!(call.is_some_and(|line| line.ends_with("three_calls.c:work (3x)")), "{text}");
}

#[test]
#[ignore = "needs chromium, node"]
fn pages_of_both_files_show_the_calls() {
    let scratch = Scratch::new();
    let build = |link| scratch.build("three_calls.c").flags(["-g"]).link(link).compile();
    build(Link::Preloaded).command().run().assert_clean();
    export(&scratch, "-o sampled.html");
    let plain = build(Link::Glibc);
    plain.command().run().assert_clean();
    export(&scratch, &format!("-o estimated.html gmon.out --exe {}", plain.path.display()));
    page::browse(&scratch, "real.test.js");
}
