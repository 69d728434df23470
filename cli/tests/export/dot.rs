//! The call graph, laid out by Graphviz.

use serde_json::Value;

use crate::fixtures::{self, Fixture, PROGRAM};
use crate::{export, read_with, xml_texts};

/// What Graphviz draws. The lines of a label are joined by ` | `.
struct Drawing {
    title: String,
    nodes: Vec<String>,
    /// As `caller > callee: label`.
    edges: Vec<String>,
}

fn draw(fixture: &Fixture, options: &str) -> Drawing {
    let scratch = fixture.saved();
    export(&scratch, &format!("--format dot -o graph {options}"));
    let graph: Value =
        serde_json::from_str(&read_with(&scratch, "dot", &["-Tjson", "graph"])).unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let label = |object: &Value| {
        let steps = list(&object["_ldraw_"]);
        steps.iter().filter_map(|step| step["text"].as_str()).collect::<Vec<_>>().join(" | ")
    };
    let nodes: Vec<String> = list(&graph["objects"]).iter().map(label).collect();
    let name = |end: &Value| nodes[end.as_u64().unwrap() as usize].split(" | ").next().unwrap();
    let edge = |it: &Value| format!("{} > {}: {}", name(&it["tail"]), name(&it["head"]), label(it));
    let mut edges: Vec<String> = list(&graph["edges"]).iter().map(edge).collect();
    edges.sort();
    Drawing { title: label(&graph), nodes, edges }
}

#[test]
#[ignore = "needs graphviz"]
fn nodes_and_edges_show_time_and_calls() {
    let Drawing { nodes, edges, .. } = draw(&fixtures::shop(), "");
    assert_eq!(nodes.len(), 8);
    assert_eq!(nodes[1], "hash | self 600 ms (60.0%) | 1,200,034 calls");
    assert_eq!(nodes[2], "parse | self 120 ms (12.0%) | total 520 ms (52.0%) | 3 calls");
    let expected = [
        "main > parse: 520 ms | ×3",
        "main > render: 330 ms | ×5",
        "main > setup: ×7",
        "parse > hash: 400 ms | ×1,200,000",
        "render > hash: 200 ms | ×34",
        "render > memcpy: 130 ms",
        "walk > walk: 100 ms | ×99",
        "worker > walk: 100 ms | ×1",
    ];
    assert_eq!(edges, expected);
}

#[test]
#[ignore = "needs graphviz"]
fn a_large_graph_keeps_its_heaviest_part_and_says_so() {
    let Drawing { title, nodes, edges } = draw(&fixtures::wide(500), "--limit 3");
    assert!(title.ends_with("showing 3 of 501 functions and 2 of 500 edges"), "{title}");
    assert_eq!(nodes.len(), 3);
    assert_eq!(edges, ["main > f1: 2.00 ms | ×1", "main > f500: 1.00 ms | ×500"]);
}

#[test]
#[ignore = "needs graphviz"]
fn a_dense_graph_is_thinned_but_stays_connected() {
    let mut fixture = Fixture::new("dense");
    let functions: Vec<_> = (0..8).map(|id| fixture.at(PROGRAM, &format!("f{id}"), 0)).collect();
    for &caller in &functions {
        functions.iter().for_each(|&callee| fixture.call(caller, callee, 100));
    }
    let rare = fixture.at(PROGRAM, "rare", 0);
    fixture.call(functions[0], rare, 1);
    let edges = draw(&fixture, "").edges;
    assert_eq!(edges.len(), 27);
    assert!(edges.contains(&"f0 > rare: ×1".into()), "{edges:?}");
}

#[test]
#[ignore = "needs graphviz, xmllint"]
fn names_stay_text() {
    let mut fixture = fixtures::awkward();
    let long = fixture.at(PROGRAM, &"x".repeat(20_000), 0);
    fixture.sample(7, &[long], 1);
    let scratch = fixture.saved();
    export(&scratch, "-o graph.dot");
    read_with(&scratch, "dot", &["-Tsvg", "-ograph.svg", "graph.dot"]);
    let texts = xml_texts(&scratch, "graph.svg", "text");
    for name in fixtures::awkward_names_as_shown().into_iter().chain(["x".repeat(79) + "…"]) {
        assert!(texts.contains(&name), "no {name} in {texts:?}");
    }
}
