//! The pprof export, read by Google's pprof.

use rgmon_cli::raw::SourceFrame;
use rgmon_tests::pprof;

use crate::fixtures::{self, Fixture, PROGRAM};
use crate::{assert_has_line, export};

fn ask_pprof(fixture: &Fixture, export_options: &str, question: &str) -> String {
    let scratch = fixture.saved();
    export(&scratch, &format!("--format pprof -o out {export_options}"));
    let command = scratch.command(pprof()).args(question.split(' ')).arg("-nodefraction=0");
    command.arg("out").run().assert_clean().stdout
}

#[test]
#[ignore = "needs pprof"]
fn time_is_the_default() {
    let text = ask_pprof(&fixtures::shop(), "", "-top");
    assert_has_line(&text, "600ms 60.00% 60.00% 600ms 60.00% hash");
    assert_has_line(&text, "50ms 5.00% 100% 900ms 90.00% main");
}

#[test]
#[ignore = "needs pprof"]
fn calls_are_exact() {
    let text = ask_pprof(&fixtures::shop(), "", "-top -sample_index=calls");
    assert_has_line(&text, "1200034 100% 100% 1200034 100% hash");
}

#[test]
#[ignore = "needs pprof"]
fn lines_and_threads_are_kept() {
    let text = ask_pprof(&fixtures::shop(), "", "-top -lines -tagfocus=thread=t7");
    assert_has_line(&text, "120ms 12.00% 85.00% 120ms 12.00% parse shop.c:9");
    assert!(!text.contains("walk"), "{text}");
}

#[test]
#[ignore = "needs pprof"]
fn a_hidden_function_gives_its_time_away_and_its_callees_keep_their_calls() {
    let text = ask_pprof(&fixtures::shop(), "--hide parse", "-top");
    assert_has_line(&text, "170ms 17.00% 77.00% 900ms 90.00% main");
    let text = ask_pprof(&fixtures::shop(), "--hide parse", "-top -sample_index=calls");
    assert_has_line(&text, "1200034 100% 100% 1200034 100% hash");
}

#[test]
#[ignore = "needs pprof"]
fn overloads_stay_apart_and_inlined_frames_are_marked() {
    let mut fixture = Fixture::new("c++");
    let [of_int, of_char] = ["_ZN1a1fEi", "_ZN1a1fEc"].map(|name| fixture.at(PROGRAM, name, 0));
    fixture.raw.locations[of_char].frames.insert(0, SourceFrame::without_source("tiny"));
    fixture.sample(7, &[of_int], 300);
    fixture.sample(7, &[of_char], 100);
    let text = ask_pprof(&fixture, "", "-top");
    assert_has_line(&text, "300ms 75.00% 75.00% 300ms 75.00% a::f(int)");
    assert_has_line(&text, "100ms 25.00% 100% 100ms 25.00% tiny (inline)");
    assert_has_line(&text, "0 0% 100% 100ms 25.00% a::f(char)");
}

#[test]
fn rgmon_reads_the_export_too() {
    let scratch = fixtures::shop().saved();
    export(&scratch, "-o copy.pb");
    for format in ["folded", "callgrind"] {
        let of = |file| export(&scratch, &format!("-f {format} {file}"));
        assert_eq!(of("copy.pb"), of("rgmon.pb"));
    }
}
