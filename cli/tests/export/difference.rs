//! The flame graph of `rgmon diff -o`.

use rgmon_tests::{Outcome, Scratch};

use crate::fixtures::{self, Fixture, PROGRAM};
use crate::{read_with, xml_texts};

/// Stacks under `main`, with their milliseconds.
fn profile(stacks: &[(&str, u64)]) -> Fixture {
    let mut fixture = Fixture::new("shop");
    for (stack, milliseconds) in stacks {
        let names = ["main"].into_iter().chain(stack.split(' '));
        let frames: Vec<_> = names.map(|name| fixture.at(PROGRAM, name, 0)).collect();
        fixture.sample(7, &frames, *milliseconds);
    }
    fixture
}

fn both(old: &Fixture, new: &Fixture) -> Scratch {
    let scratch = new.saved();
    old.raw.write(&scratch.path("rgmon.pb.old")).unwrap();
    scratch
}

fn diff(scratch: &Scratch, arguments: &str) -> Outcome {
    scratch.command(env!("CARGO_BIN_EXE_rgmon")).arg("diff").args(arguments.split(' ')).run()
}

/// The colour of the frame whose title starts so.
fn colour(scratch: &Scratch, title: &str) -> &'static str {
    let frame = format!("//*[*[local-name()='title' and starts-with(., '{title}')]]");
    let query = format!("string({frame}/*[local-name()='rect']/@fill)");
    let fill = read_with(scratch, "xmllint", &["--nonet", "--xpath", &query, "diff.svg"]);
    match fill.trim() {
        "rgb(250,250,250)" => "white",
        fill if fill.starts_with("rgb(255,") => "red",
        fill if fill.ends_with(",255)") => "blue",
        fill => panic!("{title} has the colour `{fill}`"),
    }
}

#[test]
#[ignore = "needs xmllint"]
fn what_grew_is_red_and_what_shrank_or_went_is_blue() {
    let old = [("grew", 100), ("shrank", 400), ("gone", 200), ("same", 300), ("a moved", 250)];
    let new = [("grew", 500), ("shrank", 100), ("added", 150), ("same", 310), ("b moved", 260)];
    let scratch = both(&profile(&old), &profile(&new));
    diff(&scratch, "-o diff.svg").assert_clean();
    for (title, expected) in [
        ("grew (500,000 µs", "red"),
        ("added (150,000 µs", "red"),
        ("shrank (400,000 µs", "blue"),
        ("gone (200,000 µs", "blue"),
        ("same (310,000 µs", "white"),
        ("moved (250,000 µs", "blue"),
        ("moved (260,000 µs", "red"),
        ("main (2,070,000 µs", "white"),
    ] {
        assert_eq!(colour(&scratch, title), expected, "{title}");
    }
}

#[test]
#[ignore = "needs xmllint"]
fn names_stay_text() {
    let scratch = both(&fixtures::awkward(), &fixtures::shop());
    diff(&scratch, "-o diff.svg").assert_clean();
    let frames = xml_texts(&scratch, "diff.svg", "title");
    for name in fixtures::awkward_names_as_shown() {
        let name = name.replace(';', ":").replace("with 12", "with_12").replace("# no", "_# no");
        let start = format!("{name} (100,000 µs");
        assert!(frames.iter().any(|it| it.starts_with(&start)), "no {start} in {frames:?}");
    }
}

#[test]
fn a_failed_gate_still_leaves_its_picture_and_table() {
    let scratch = both(&profile(&[("work", 100)]), &profile(&[("work", 500)]));
    let outcome = diff(&scratch, "-o diff.svg --fail-above 10");
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    assert!(outcome.stdout.contains("slower"), "{outcome}");
    assert!(scratch.files().contains(&"diff.svg".into()));
}

#[test]
fn only_a_picture_of_time_is_written() {
    let scratch = both(&fixtures::shop(), &fixtures::shop());
    let before = scratch.files();
    for (arguments, cause) in
        [("-o rgmon.pb", ".svg"), ("-o diff.svg --metric calls", "calls have no stacks")]
    {
        let outcome = diff(&scratch, arguments);
        assert!(!outcome.status.success() && outcome.stderr.contains(cause), "{outcome}");
    }
    assert_eq!(scratch.files(), before);
}
