//! The views, on profiles with known figures.

use std::fs;

use rgmon_tests::Scratch;
use serde_json::json;

use crate::support::*;
use crate::synthetic::{Synthetic, compiler};

/// The rows of the first table, without its heading.
fn table(scratch: &Scratch, words: &str) -> Vec<String> {
    rows(&output(scratch, words)).into_iter().skip(4).take_while(|row| !row.is_empty()).collect()
}

#[test]
fn the_flat_profile_is_laid_out_in_columns() {
    let expected = "\
./prog input  (pid 7)
1.00 s wall, 1.00 s CPU (1.00 s user, 0 s system), 1,000 samples, 4,042 calls

 self  seconds  total  seconds  calls  self/call  total/call  function
40.0%    0.400  40.0%    0.400                                malloc  libc.so.6  for intern
35.0%    0.350  45.0%    0.450     35    10.0 ms      450 ms  walk
15.0%    0.150  45.0%    0.450      2    75.0 ms      225 ms  parse
10.0%    0.100  10.0%    0.100                                flush
 0.0%    0.000  40.0%    0.400  4,000                 100 µs  intern
 0.0%    0.000                      5                         quick
 0.0%    0.000  90.0%    0.900                                main
";
    assert_eq!(output(&compiler().into_scratch(), "report"), expected);
}

#[test]
fn shares_sum_to_a_hundred_even_when_rounded_or_cut() {
    let profile = (0..300).fold(Synthetic::new(), |profile, n| profile.time(&format!("f{n}"), 1));
    let scratch = profile.into_scratch();
    for (words, count) in [("report", 300), ("report --limit 7", 8)] {
        let rows = table(&scratch, words);
        let share = |row: &String| row.split('%').next().unwrap().parse::<f64>().unwrap();
        assert_eq!(rows.len(), count);
        assert!((rows.iter().map(share).sum::<f64>() - 100.0).abs() < 1e-6, "{rows:?}");
    }
}

#[test]
fn each_order_puts_its_leader_first() {
    let scratch = compiler().into_scratch();
    let leaders = [
        ("self", "malloc"),
        ("total", "main"),
        ("calls", "intern"),
        ("self-per-call", "parse"),
        ("total-per-call", "walk"),
        ("name", "flush"),
    ];
    for (order, leader) in leaders {
        assert_eq!(Report::of(&scratch, &format!("--sort {order} --limit 1")).names(), [leader]);
    }
}

#[test]
fn json_has_the_promised_fields() {
    let report = Report::of(&compiler().into_scratch(), "");
    assert_eq!(report.0["version"], 1);
    for key in ["wall_seconds", "cpu_seconds", "user_seconds", "sampled_seconds"] {
        assert_eq!(report.0[key], 1.0, "{key}");
    }
    assert_eq!(report.0["system_seconds"], 0.0);
    assert_eq!(report.function("malloc")["module"], "libc.so.6");
    assert_eq!(report.function("malloc")["calls"], json!(null));
    assert_eq!(report.function("walk")["recursive_calls"], 34);
    let edge = report.edge("parse", "intern");
    assert_eq!((&edge["calls"], &edge["seconds"]), (&json!(1000), &json!(0.3)));
    let thread = &report.list("threads")[1];
    assert_eq!([&thread["tid"], &thread["name"]], [&json!(8), &json!("writer")]);
    assert_eq!(thread["seconds"], 0.1);
}

#[test]
fn the_graph_has_measured_time_per_caller_and_counts_recursion_once() {
    let graph = output(&compiler().into_scratch(), "report --graph");
    let intern =
        "40.0% 0.400 0.000 4,000 intern\n30.0% 0.300 1,000 ← parse\n10.0% 0.100 3,000 ← walk";
    assert_mentions(&graph, &[intern, "45.0% 0.450 0.350 1+34 walk\n45.0% 0.450 1 ← main"]);
}

#[test]
fn trees_follow_whole_paths_to_the_depth_asked() {
    let scratch = compiler().into_scratch();
    let callers = [
        "40.0% 0.400 malloc libc.so.6",
        "40.0% 0.400 └─ intern",
        "30.0% 0.300 1,000 ├─ parse",
        "30.0% 0.300 2 │ └─ main",
        "10.0% 0.100 3,000 └─ walk",
        "10.0% 0.100 1 └─ main",
    ];
    assert_eq!(table(&scratch, "report --callers mall.c"), callers);
    assert_eq!(table(&scratch, "report --callers malloc --depth 1"), callers[..2]);
    let callees = [
        "45.0% 0.450 2 parse",
        "30.0% 0.300 1,000 ├─ intern",
        "30.0% 0.300 │ └─ malloc libc.so.6",
        "5 └─ quick",
    ];
    assert_eq!(table(&scratch, "report --callees parse"), callees);
    // Too quick to be sampled, so its callers come from the counts.
    assert_eq!(table(&scratch, "report --callers quick"), ["5 quick", "5 └─ parse", "2 └─ main"]);
}

/// Nearly all calls of `malloc` come by way of a function that was never sampled.
fn allocator() -> Synthetic {
    Synthetic::new()
        .time("main few_big get libc!malloc libc!_int_malloc", 500)
        .time("main xmalloc", 100)
        .calls("get", "libc!malloc", 2020)
        .calls("libc!strdup", "libc!malloc", 7)
        .calls("many_small", "get", 2000)
        .calls("few_big", "get", 20)
        .calls("main", "many_small", 1)
}

#[test]
fn callers_without_a_sample_are_shown_at_every_level_and_in_my_code() {
    let scratch = allocator().into_scratch();
    let mut expected = [
        "83.3% 0.500 2,027 malloc libc.so.6",
        "83.3% 0.500 2,020 ├─ get",
        "83.3% 0.500 20 │ ├─ few_big",
        "83.3% 0.500 │ │ └─ main",
        "2,000 │ └─ many_small",
        "1 │ └─ main",
        "7 └─ strdup libc.so.6",
    ];
    assert_eq!(table(&scratch, "report --callers malloc"), expected);
    expected[6] = "7 └─ … filtered out";
    for words in ["malloc --my-code", "malloc --hide-module libc", "^mall --my-code"] {
        assert_eq!(table(&scratch, &format!("report --callers {words}")), expected, "{words}");
    }
}

#[test]
fn a_filter_never_makes_a_name_mean_another_function() {
    let scratch = allocator().into_scratch();
    let faster = Report::of(&scratch, "--my-code --speedup malloc=inf");
    assert!((number(&faster.0["speedup"]["seconds"]) - 0.1).abs() < 1e-9);
    let outcome = rgmon(&scratch, "report --callers malloc --focus xmalloc").run();
    assert_refused(outcome, &["`malloc`", "a filter"]);
    let roots = |words: &str| -> Vec<_> {
        let report = Report::of(&scratch, &format!("--my-code --callers {words}"));
        report.list("callers").iter().map(|root| root["name"].clone()).collect()
    };
    assert_eq!(roots("alloc"), ["xmalloc"]);
    assert_eq!(roots("malloc|calloc"), ["malloc", "xmalloc"]);
}

#[test]
fn source_is_annotated_wherever_it_has_moved() {
    let scratch = compiler().into_scratch();
    assert_mentions(&output(&scratch, "report --lines"), &["prog.c (not found", "15.0% 15.0% 5\n"]);
    fs::create_dir(scratch.path("src")).unwrap();
    fs::write(scratch.path("src/prog.c"), "\u{feff}1\r\n2\r\n3\r\n4\r\n\tscan();\r\nintern();\r\n")
        .unwrap();
    let listing = output(&scratch, "report --lines=parse --source-dir .");
    assert_mentions(&listing, &["4 4\n15.0% 15.0% 5 scan();\n30.0% 1,000 6 intern();"]);
    assert!(!listing.contains("main"), "{listing}");
    let refusal = rgmon(&scratch, "report --lines=flush").run();
    assert_refused(refusal, &["build with -g"]);
}

#[test]
fn threads_and_modules_have_their_share() {
    let scratch = compiler().into_scratch();
    let threads =
        ["90.0% 0.900 7 prog\n40.0% 0.400 malloc", "10.0% 0.100 8 writer\n10.0% 0.100 flush"];
    assert_mentions(&output(&scratch, "report --threads"), &threads);
    let modules = [
        "60.0% 0.600 100.0% 1.000 4,042 prog /work/prog",
        "40.0% 0.400 40.0% 0.400 libc.so.6 /usr/lib/libc.so.6",
    ];
    assert_eq!(table(&scratch, "report --modules"), modules);
}

#[test]
fn hidden_time_goes_to_the_nearest_caller_left() {
    let scratch = compiler().into_scratch();
    for words in ["--my-code", "--hide-module libc", "--hide ^malloc$"] {
        assert_eq!(Report::of(&scratch, words).self_seconds("intern"), 0.4, "{words}");
    }
    let report = Report::of(&scratch, "--hide malloc|intern --hide flush");
    assert_eq!([report.self_seconds("parse"), report.self_seconds("[hidden]")], [0.45, 0.1]);
    assert_eq!(report.0["sampled_seconds"], 1.0);
    assert!(!report.names().contains(&"intern"));
}

#[test]
fn focus_and_thread_keep_only_their_time_and_say_so() {
    let scratch = compiler().into_scratch();
    let focused = Report::of(&scratch, "--focus parse");
    assert_eq!(focused.names(), ["malloc", "parse", "intern", "quick", "main"]);
    assert_eq!(focused.0["sampled_seconds"], 0.45);
    for thread in ["8", "writer"] {
        assert_eq!(Report::of(&scratch, &format!("--thread {thread}")).names(), ["flush"]);
    }
    let text = output(&scratch, "report --focus parse");
    assert_mentions(&text, &["kept 450 ms of 1.00 s (45.0%)"]);
    assert!(!text.contains("/call"), "{text}");
}

#[test]
fn a_name_that_matches_nothing_is_an_error() {
    let scratch = compiler().into_scratch();
    for option in ["--focus x9", "--thread x9", "--callers x9", "--callees x9", "--speedup x9=2"] {
        assert_refused(rgmon(&scratch, &format!("report {option}")).run(), &["`x9`"]);
    }
}

#[test]
fn speedup_follows_amdahls_law() {
    let scratch = compiler().into_scratch();
    assert_mentions(&output(&scratch, "report --speedup parse=15"), &["1.72 times", "1.82 times"]);
    // Time in `intern` below `parse` is sped up once: 450/15 + 100/2 + 450 remain.
    let both = Report::of(&scratch, "--speedup parse=15x --speedup intern=2");
    assert!((number(&both.0["speedup"]["seconds"]) - 0.53).abs() < 1e-9);
}

#[test]
fn a_thin_idle_or_slowed_profile_says_so() {
    let mut profile = Synthetic::new().time("main", 20);
    profile.raw.info.wall_nanos = 2_000_000_000;
    let text = output(&profile.into_scratch(), "report");
    assert_mentions(&text, &["Too few samples (20)", "mostly waited", "1.0% of the time"]);
    let costly = compiler().time("main [rgmon]", 200).into_scratch();
    assert_mentions(&output(&costly, "report"), &["cost of counting", "--no-counts"]);
    assert_eq!(Report::of(&compiler().into_scratch(), "").0["warnings"], json!([]));
}

#[test]
fn a_family_is_hinted_at_and_summed_without_its_copy() {
    let scratch = compiler().into_scratch();
    compiler().write(&scratch, "rgmon.7.pb");
    let mut child = compiler();
    child.raw.info.pid = Some(9);
    child.write(&scratch, "rgmon.9.pb");
    assert_mentions(&rgmon(&scratch, "report").run().stderr, &["1 other process", "rgmon.*.pb"]);
    let sum = Report::of(&scratch, "rgmon.7.pb rgmon.9.pb rgmon.pb");
    assert_eq!((sum.calls("intern"), sum.self_seconds("malloc")), (Some(8000), 0.8));
}

#[test]
fn names_cannot_steer_the_terminal() {
    let mut profile = Synthetic::new().thread(1, "\x1b[2J").time("\x1b]0;title\x07 a\nb", 200);
    profile.raw.info.command = "\x1b[31m".into();
    let scratch = profile.into_scratch();
    for words in ["report", "report --graph --threads --callers b", "diff rgmon.pb rgmon.pb"] {
        let text = output(&scratch, words);
        assert!(!text.contains(['\x1b', '\x07']) && !text.contains("a\nb"), "{text:?}");
        assert!(text.contains(r"\u{1b}"), "{text}");
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let scratch = compiler().into_scratch();
    for words in ["report", "report --json", "diff rgmon.pb rgmon.pb", "man", "completions bash"] {
        let (_, closed) = std::io::pipe().map(|(reader, writer)| (drop(reader), writer)).unwrap();
        rgmon(&scratch, words).configure(|command| _ = command.stdout(closed)).run().assert_clean();
    }
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let outcome = rgmon(&scratch, "report").configure(|command| _ = command.stdout(full)).run();
    assert_refused(outcome, &["No space left"]);
}

#[test]
fn help_has_examples_and_wrong_usage_has_status_2() {
    let scratch = Scratch::new();
    for command in ["", "run", "report", "diff", "check", "flags"] {
        assert_mentions(&output(&scratch, &format!("{command} --help")), &["Examples:"]);
    }
    let wrong =
        ["", "run", "run --hz 0 true", "report --focus (", "report --speedup f=0", "diff a"];
    for words in wrong {
        assert_eq!(rgmon(&scratch, words).run().status.code(), Some(2), "{words}");
    }
}

#[test]
fn the_profiler_is_in_the_heading_and_in_json_but_has_no_row() {
    let scratch = compiler().time("main:3 walk [rgmon]", 250).into_scratch();
    for view in ["", "--graph", "--callees main", "--threads"] {
        let text = output(&scratch, &format!("report {view}"));
        assert_mentions(&text, &["20.0% of CPU in the profiler"]);
        assert!(!text.contains("[rgmon]"), "{text}");
    }
    assert_mentions(&output(&scratch, "report"), &["35.0% 0.350 45.0% 0.450"]);
    assert_eq!(Report::of(&scratch, "").self_seconds("[rgmon]"), 0.25);
    assert_mentions(&output(&scratch, "export --format folded"), &["walk;[rgmon] 250000"]);
}

#[test]
fn callers_are_followed_through_inlined_functions() {
    let scratch = Scratch::new();
    let program = scratch.build("command/inlined_callers.c").flags(["-g"]).compile();
    profile(&scratch, &program.path, &[]);
    let tree = output(&scratch, "report --callers job");
    assert_mentions(&tree, &["501 └─ wrapper", "500 ├─ often", "1 └─ … 1 more"]);
    assert_mentions(&output(&scratch, "report --callers wrapper"), &["often", "rarely"]);
    let report = Report::of(&scratch, "--hide wrapper");
    assert_eq!(["often", "rarely"].map(|it| report.edge(it, "job")["calls"].clone()), [500, 1]);
}

#[test]
fn time_with_no_caller_has_a_line_among_the_callers() {
    let profile = crate::synthetic::Synthetic::new().time("main job", 600);
    let scratch = profile.thread(8, "worker").time("job", 400).into_scratch();
    let tree = output(&scratch, "report --callers job");
    assert_mentions(&tree, &["60.0% 0.600 ├─ main", "40.0% 0.400 └─ … as the outermost function"]);
}
