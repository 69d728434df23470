//! Whatever the names and stacks, every format is well formed and loses no time.

use std::fs;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use crate::fixtures::Fixture;
use crate::{export, read_with, xml_texts};

const FUNCTIONS: usize = 6;

/// Functions as module, name and line; stacks with their milliseconds; and arcs.
type Parts = (Vec<(usize, String, u32)>, Vec<(Vec<usize>, u64)>, Vec<(usize, usize, u64)>);

fn parts() -> impl Strategy<Value = Parts> {
    let name = r#"[ ;#.1a()<>&"\\\n\x00\u{a0}\u{2028}\u{ffff}]{0,5}"#;
    let line = prop_oneof![0..30u32, Just(u32::MAX)];
    (
        vec((0..2usize, name, line), FUNCTIONS),
        vec((vec(0..FUNCTIONS, 1..5), 1..100u64), 1..6),
        vec((0..FUNCTIONS, 0..FUNCTIONS, 1..1000u64), 0..6),
    )
}

fn assemble((functions, stacks, arcs): &Parts) -> Fixture {
    let mut fixture = Fixture::new(&functions[0].1);
    functions.iter().for_each(|(module, name, line)| _ = fixture.at(*module, name, *line));
    stacks.iter().for_each(|(frames, milliseconds)| fixture.sample(7, frames, *milliseconds));
    arcs.iter().for_each(|&(caller, callee, calls)| fixture.call(caller, callee, calls));
    fixture
}

fn number(text: &str) -> u64 {
    text.replace(',', "").parse().unwrap_or_else(|_| panic!("{text:?} is no number"))
}

/// The sum of the numbers in one of the page's strings of digits.
fn sum_of_digits(text: &str) -> u64 {
    let numbers = text.as_bytes().split_inclusive(|&character| character >= b']');
    let value = |character: &u8| u64::from((character - b'=') % 32);
    numbers.map(|digits| digits.iter().rev().fold(0, |sum, digit| sum * 31 + value(digit))).sum()
}

proptest! {
    #![proptest_config(Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    })]

    #[test]
    #[ignore = "needs xmllint"]
    fn the_flame_graph_keeps_all_time_and_depth(parts in parts()) {
        let scratch = assemble(&parts).saved();
        export(&scratch, "-o flame.svg");
        let frames = xml_texts(&scratch, "flame.svg", "title");
        let micros = |frame: &String| number(frame.rsplit(" (").next().unwrap().split(' ').next().unwrap());
        // The frame `all` is one more row.
        let area: u64 = parts.1.iter().map(|(frames, ms)| (frames.len() as u64 + 1) * ms).sum();
        prop_assert_eq!(frames.iter().map(micros).sum::<u64>(), area * 1000);
    }

    #[test]
    #[ignore = "needs valgrind"]
    fn callgrind_keeps_all_time(parts in parts()) {
        let fixture = assemble(&parts);
        let scratch = fixture.saved();
        export(&scratch, "-o callgrind.out");
        let options = ["--threshold=100", "--show-percs=no", "--auto=no", "callgrind.out"];
        let text = read_with(&scratch, "callgrind_annotate", &options);
        let rows = text.lines().filter(|line| line.contains("[/nowhere/"));
        let costs = rows.filter_map(|row| row.split_whitespace().next()).filter(|it| *it != ".");
        prop_assert_eq!(costs.map(number).sum::<u64>(), fixture.raw.info.user_nanos);
    }

    #[test]
    #[ignore = "needs graphviz, xmllint"]
    fn graphviz_makes_well_formed_svg(parts in parts()) {
        let scratch = assemble(&parts).saved();
        export(&scratch, "-o graph.dot");
        read_with(&scratch, "dot", &["-Tsvg", "-ograph.svg", "graph.dot"]);
        prop_assert_eq!(read_with(&scratch, "xmllint", &["--nonet", "--noout", "graph.svg"]), "");
    }

    #[test]
    fn the_page_keeps_all_time_and_lists_lines_in_order(parts in parts()) {
        let fixture = assemble(&parts);
        let scratch = fixture.saved();
        export(&scratch, "-o page.html");
        let page = fs::read_to_string(scratch.path("page.html")).unwrap();
        let json = page.split_once("application/json\">").unwrap().1.split('<').next().unwrap();
        let data: Value = serde_json::from_str(json).unwrap();
        let rows = |table: &str| data[table].as_array().unwrap().iter();
        let time: u64 = sum_of_digits(data["samples"]["time"].as_str().unwrap());
        prop_assert_eq!(time, fixture.raw.info.user_nanos);
        let lines: Vec<_> = rows("lines").map(|line| (line[0].as_u64(), line[2].as_u64())).collect();
        prop_assert!(lines.is_sorted_by(|first, second| first.0 != second.0 || first.1 < second.1));
    }
}
