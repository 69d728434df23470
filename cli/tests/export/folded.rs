//! Folded stacks and the SVG flame graph.

use crate::fixtures::{self, Fixture, LIBRARY, PROGRAM};
use crate::{export, rgmon_export, xml_texts};

#[test]
fn each_stack_is_a_line_of_microseconds() {
    let expected = "\
main 50000
main;parse 120000
main;parse;hash 400000
main;render;hash 200000
main;render;memcpy 130000
worker;walk;walk;walk 100000
";
    assert_eq!(export(&fixtures::shop().saved(), "--format folded"), expected);
}

#[test]
fn filters_apply_and_equal_stacks_merge() {
    let folded = export(&fixtures::shop().saved(), "-f folded --hide parse|render --focus hash");
    assert_eq!(folded, "main;hash 600000\n");
}

#[test]
fn one_name_in_two_modules_stays_two_functions() {
    let mut fixture = Fixture::new("twins");
    let frames = [PROGRAM, LIBRARY].map(|module| fixture.at(module, "init", 0));
    fixture.sample(7, &frames, 1);
    assert_eq!(export(&fixture.saved(), "-f folded"), "init [shop];init [libtext.so] 1000\n");
}

#[test]
#[ignore = "needs xmllint"]
fn the_flame_graph_has_a_frame_for_each_path() {
    let scratch = fixtures::shop().saved();
    export(&scratch, "--format flamegraph -o flame");
    let mut frames = xml_texts(&scratch, "flame", "title");
    frames.sort();
    let walk = "walk (100,000 µs, 10.00%)";
    let expected = [
        "all (1,000,000 µs, 100%)",
        "hash (200,000 µs, 20.00%)",
        "hash (400,000 µs, 40.00%)",
        "main (900,000 µs, 90.00%)",
        "memcpy (130,000 µs, 13.00%)",
        "parse (520,000 µs, 52.00%)",
        "render (330,000 µs, 33.00%)",
        walk,
        walk,
        walk,
        "worker (100,000 µs, 10.00%)",
    ];
    assert_eq!(frames, expected);
}

#[test]
#[ignore = "needs xmllint"]
fn names_stay_text_in_the_flame_graph() {
    let scratch = fixtures::awkward().saved();
    export(&scratch, "-o flame.svg");
    let frames = xml_texts(&scratch, "flame.svg", "title");
    let names = fixtures::awkward_names_as_shown();
    assert_eq!(frames.len(), names.len() + 1, "{frames:?}");
    for name in names {
        let name = name.replace(';', ":").replace("with 12", "with_12").replace("# no", "_# no");
        let frame = format!("{name} (100,000 µs, 7.14%)");
        assert!(frames.contains(&frame), "no {frame} in {frames:?}");
    }
    assert!(xml_texts(&scratch, "flame.svg", "script").iter().all(|code| !code.contains("'ran'")));
}

#[test]
fn a_flame_graph_of_no_samples_is_refused() {
    let scratch = fixtures::unsampled().saved();
    let outcome = rgmon_export(&scratch, "-o flame.svg").run();
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    assert!(outcome.stderr.contains("no samples"), "{outcome}");
    assert_eq!(scratch.files(), ["rgmon.pb", "shop.c"]);
}
