//! The callgrind format, read by callgrind_annotate.

use std::fs;

use rgmon_tests::Scratch;

use crate::fixtures::{self, Fixture, PROGRAM};
use crate::{assert_has_line, export, read_with};

fn annotate(fixture: &Fixture, options: &[&str]) -> String {
    let scratch = fixture.saved();
    export(&scratch, "--format callgrind -o out");
    let always = ["--threshold=100", "--show-percs=no", "--auto=no", "out"];
    read_with(&scratch, "callgrind_annotate", &[options, &always].concat())
}

#[test]
#[ignore = "needs valgrind"]
fn own_time_is_kept() {
    let text = annotate(&fixtures::shop(), &[]);
    assert_has_line(&text, "1,000,000,000 PROGRAM TOTALS");
    assert_has_line(&text, "600,000,000 shop.c:hash [/nowhere/shop]");
    assert_has_line(&text, "130,000,000 ???:memcpy [/nowhere/libtext.so]");
    assert_has_line(&text, "50,000,000 shop.c:main [/nowhere/shop]");
}

#[test]
#[ignore = "needs valgrind"]
fn inclusive_time_counts_recursion_once() {
    let text = annotate(&fixtures::shop(), &["--inclusive=yes"]);
    assert_has_line(&text, "900,000,000 shop.c:main [/nowhere/shop]");
    assert_has_line(&text, "330,000,000 shop.c:render [/nowhere/shop]");
    assert_has_line(&text, "100,000,000 ???:walk [/nowhere/shop]");
}

#[test]
#[ignore = "needs valgrind"]
fn callers_have_counts_and_measured_time() {
    let text = annotate(&fixtures::shop(), &["--tree=caller"]);
    assert_has_line(&text, "400,000,000 < shop.c:parse (1,200,000x) [/nowhere/shop]");
    assert_has_line(&text, "200,000,000 < shop.c:render (34x) [/nowhere/shop]");
    assert_has_line(&text, "130,000,000 < shop.c:render (1x) [/nowhere/shop]");
}

#[test]
#[ignore = "needs valgrind"]
fn time_lands_on_source_lines() {
    let scratch = fixtures::shop().saved();
    export(&scratch, "-o callgrind.out.7");
    let text = read_with(&scratch, "callgrind_annotate", &["--show-percs=no", "callgrind.out.7"]);
    assert_has_line(&text, "120,000,000 next_word();");
    assert_has_line(&text, "520,000,000 => shop.c:parse (3x)");
}

#[test]
#[ignore = "needs valgrind"]
fn time_on_a_line_with_no_count_adds_no_call() {
    let mut fixture = Fixture::new("moved");
    let [counted, sampled] = [19, 20].map(|line| fixture.at(PROGRAM, "main", line));
    let work = fixture.at(PROGRAM, "work", 2);
    fixture.call(counted, work, 8);
    fixture.sample(7, &[sampled, work], 5);
    let text = annotate(&fixture, &["--tree=caller"]);
    assert_has_line(&text, "5,000,000 < shop.c:main (8x) [/nowhere/shop]");
}

#[test]
#[ignore = "needs valgrind"]
fn names_stay_text() {
    let text = annotate(&fixtures::awkward(), &[]);
    assert_has_line(&text, "1,400,000,000 PROGRAM TOTALS");
    for name in fixtures::awkward_names_as_shown() {
        let is_row = |line: &&str| line.contains(&format!(":{name} ["));
        let row = text.lines().find(is_row).unwrap_or_else(|| panic!("no {name} in {text}"));
        assert!(row.starts_with("100,000,000 "), "{row}");
    }
}

#[test]
#[ignore = "needs valgrind"]
fn a_function_is_listed_once_when_its_source_is_in_the_working_folder() {
    let scratch = Scratch::new();
    let mut fixture = Fixture::new("near");
    let places = [("main", "shop.c"), ("near", "shop.c"), ("far", "text.c")];
    let frames = places.map(|(name, file)| {
        let location = fixture.at(PROGRAM, name, 1);
        fs::write(scratch.path(file), format!("the source in {file}\n")).unwrap();
        fixture.raw.locations[location].frames[0].file =
            scratch.path(file).to_str().map(Into::into);
        location
    });
    fixture.sample(7, &frames, 5);
    fixture.raw.write(&scratch.path("rgmon.pb")).unwrap();
    export(&scratch, "--format callgrind -o out");
    let annotate = |options: &[&str]| read_with(&scratch, "callgrind_annotate", options);
    let text = annotate(&["--inclusive=yes", "--auto=no", "--threshold=100", "out"]);
    for (name, file) in places {
        assert_eq!(text.matches(&format!("{file}:{name}")).count(), 1, "{text}");
    }
    assert!(annotate(&["out"]).contains("the source in text.c"));
}
