//! What a new user sees first: the answer, few notes, and advice that works.

use rgmon_cli::raw::{RawProfile, WaitKind};
use rgmon_tests::{Link, Scratch};

use crate::support::*;
use crate::synthetic::{Synthetic, compiler};

const C_START: &str = "_start libc!__libc_start_main libc!libc.so.6+0x271d0";
const RUST_START: &str = "main std::rt::lang_start_internal std::panicking::try std::call_once";

/// The rows of the first table, without its heading.
fn table(scratch: &Scratch, words: &str) -> Vec<String> {
    rows(&output(scratch, words)).into_iter().skip(4).take_while(|row| !row.is_empty()).collect()
}

/// The lines after the last table.
fn notes(text: &str) -> Vec<&str> {
    text.rsplit("\n\n").next().unwrap().lines().collect()
}

#[test]
fn frames_that_only_start_the_program_are_in_json_alone() {
    let scratch = Synthetic::new()
        .time(&format!("{C_START} main work"), 300)
        .time("libc!clone3 libc!start_thread worker work", 100)
        .calls("libc!libc.so.6+0x271d0", "main", 1)
        .into_scratch();
    for view in ["", "--sort total", "--graph", "--callers work --depth 9", "--callers main"] {
        let text = output(&scratch, &format!("report {view}"));
        for starter in ["_start", "start_thread", "clone3", "libc.so.6", "filtered out"] {
            assert!(!text.contains(starter), "{view}: {text}");
        }
        assert_mentions(&text, &["main"]);
    }
    let report = Report::of(&scratch, "--callers main");
    assert_eq!(report.total_seconds("_start"), 0.3);
    assert_eq!(report.0["callers"][0]["children"][0]["name"], "libc.so.6+0x271d0");
    assert_eq!(table(&scratch, "report --callees start_thread")[1], "25.0% 0.100 └─ worker");
}

#[test]
fn rusts_main_is_the_one_that_the_user_wrote() {
    let scratch = Synthetic::new()
        .time(&format!("{C_START} {RUST_START} app::main app::parse"), 300)
        .time(&format!("{C_START} {RUST_START} app::main std::call_once app::emit"), 100)
        .into_scratch();
    let callees = table(&scratch, "report --callees main");
    assert_eq!(callees[..2], ["100.0% 0.400 app::main", "75.0% 0.300 ├─ app::parse"]);
    // A function of the runtime stays where the program calls it.
    let callers =
        ["25.0% 0.100 app::emit", "25.0% 0.100 └─ std::call_once", "25.0% 0.100 └─ app::main"];
    assert_eq!(table(&scratch, "report --callers app::emit"), callers);
    assert!(!output(&scratch, "report").contains("lang_start"));
}

#[test]
fn two_notes_are_shown_and_the_worst_is_first() {
    let mut profile = Synthetic::new().time("main", 20);
    let info = &mut profile.raw.info;
    (info.wall_nanos, info.paused, info.lost_calls) = (2_000_000_000, true, 5);
    let scratch = profile.into_scratch();
    let text = output(&scratch, "report");
    let [first, second] = notes(&text)[..] else { panic!("{text}") };
    assert!(first.starts_with("5 calls could not be counted"), "{text}");
    assert_mentions(second, &["mostly waited", "(2 more notes: `--limit 0`)"]);
    assert_eq!(notes(&output(&scratch, "report --limit 0")).len(), 4);
    assert_eq!(Report::of(&scratch, "").list("warnings").len(), 4);
}

#[test]
fn the_legend_has_only_what_is_shown() {
    let scratch = compiler().into_scratch();
    assert_mentions(&output(&scratch, "report --graph"), &["outside+recursive"]);
    assert!(!output(&scratch, "report --graph --limit 1").contains("outside+recursive"));
    let alone = Synthetic::new().wait("main", WaitKind::Sleep, "", 400).into_scratch();
    assert!(!output(&alone, "report --wall").contains('←'));
}

/// `load` and `query` spend their time in one function of the standard library.
fn containers(query: u64) -> Synthetic {
    Synthetic::new()
        .time("main load std::insert std::compare", 300)
        .time("main query std::find std::compare", query)
        .time("main report", 100)
        .calls("load", "std::insert", 10)
        .calls("std::insert", "std::compare", 3000)
        .calls("query", "std::find", 10)
        .calls("std::find", "std::compare", 10 * query)
}

#[test]
fn library_rows_and_failed_gates_name_the_users_functions() {
    let scratch = containers(100).into_scratch();
    let expected = [
        "std::compare for load 75%, query 25%",
        "Libraries have 80.0% of the time, most of all for load (60.0%) and query (20.0%).",
    ];
    assert_mentions(&output(&scratch, "report"), &expected);
    // `load` still has most of it, but has not grown.
    containers(250).write(&scratch, "new.pb");
    for (metric, culprit) in [("cpu", "(+150 ms, for query)"), ("calls", "(+1,500, for query)")] {
        let words = format!("diff rgmon.pb new.pb --fail-above 10 --metric {metric}");
        assert_refused(rgmon(&scratch, &words).run(), &[&format!("std::compare {culprit}")]);
    }
}

/// Runs each `rgmon` command that the summary suggests, through a shell, and returns the summary.
fn follow_advice(scratch: &Scratch, options: &[&str], command: &[&str]) -> String {
    let summary = rgmon(scratch, "run").args(options).args(command).run().assert_success().stderr;
    let commands = summary.split('`').skip(1).step_by(2);
    let is_reader = |it: &&str| it.starts_with("rgmon report") || it.starts_with("rgmon export");
    for advice in commands.filter(is_reader) {
        let line = advice.replacen("rgmon", RGMON, 1).replace("COPY", "unstripped");
        let outcome = scratch.command("/bin/sh").args(["-c", &line]).run().assert_success();
        assert!(!outcome.stdout.contains("<html"), "{advice} floods a pipe");
    }
    assert!(!summary.contains("`--"), "an option without its command:\n{summary}");
    summary
}

#[test]
fn advice_can_be_run_as_it_is_written() {
    let scratch = Scratch::new();
    let program = scratch.build("command/waits.c").link(Link::Plain).flags(["-ldl"]).compile();
    std::fs::copy(&program.path, scratch.path("unstripped")).unwrap();
    let pool = ["./unstripped", "pool", "5", "20", "10000"];
    let summary = follow_advice(&scratch, &["--wall", "-o", "it's here.pb"], &pool);
    assert_mentions(&summary, &["report --idle --wall 'it"]);
    assert!(scratch.path("profile.html").exists());

    scratch.command("strip").args(["unstripped", "-o", "bare"]).run().assert_success();
    let summary = follow_advice(&scratch, &[], &["./bare", "spin", "200"]);
    assert!(!summary.contains("--my-code") && !summary.contains("-pg"), "{summary}");
    assert_mentions(&output(&scratch, "report --limit 0"), &["without symbols in bare", "--exe"]);
}

#[test]
fn a_rust_program_is_not_told_to_use_pg() {
    let scratch = Scratch::new();
    assert!(!follow_advice(&scratch, &[], &[RGMON, "man"]).contains("-pg"));
    let advice = rgmon(&scratch, "check").arg(RGMON).run().assert_success().stdout;
    assert!(
        advice.contains("-Zinstrument-mcount") && !advice.contains("link with -pg"),
        "{advice}"
    );
}

#[test]
fn samples_are_those_of_cpu_time_and_without_any_there_are_no_shares() {
    let profile = Synthetic::new().time("main", 30).wait("main nap", WaitKind::Sleep, "", 900);
    let scratch = profile.into_scratch();
    for words in ["report", "report --wall", "report --waits"] {
        assert_mentions(&output(&scratch, words), &[", 30 samples"]);
    }
    let mut profile = Synthetic::new().time("[unsampled]", 2).time("[rgmon]", 1).calls("a", "b", 7);
    profile.raw.info.samples = 0;
    let scratch = profile.into_scratch();
    for view in ["", "--graph", "--threads", "--processes", "--modules", "--callers b"] {
        let text = output(&scratch, &format!("report {view}"));
        assert!(!text.contains('%') && text.contains("none was taken"), "{view}: {text}");
    }
}

fn family(commands: &[(&str, u64)]) -> Scratch {
    let processes = commands.iter().zip(10..).map(|(&(command, time), pid)| {
        let mut process = Synthetic::new().process(pid, "n", 1).time("main work", time);
        process.raw.info.command = command.into();
        process.raw
    });
    let scratch = Scratch::new();
    RawProfile::sum(processes).write(&scratch.path("rgmon.pb")).unwrap();
    scratch
}

#[test]
fn a_build_lists_its_processes_by_time_and_by_what_tells_them_apart() {
    let compile = |file: &str, extra: &str, temporary: &str| {
        format!("/usr/lib/gcc/12/cc1 -quiet -I include {extra} {file} -O2 -o /tmp/cc{temporary}.s")
    };
    let scratch = family(&[
        (&compile("f1.c", "", "aaaaaa"), 100),
        (&compile("f2.c", "", "bbbbbb"), 400),
        (&compile("f2.c", "-fPIC", "cccccc"), 300),
        ("as --64 -I include -I more /tmp/ccaaaaaa.s -o f1.o", 150),
        ("as --64 -I include -I more /tmp/ccbbbbbb.s -o f2.o", 30),
        ("make -j2", 20),
    ]);
    let expected = [
        "40.0% 0.400 11 cc1 … f2.c work 100.0%",
        "30.0% 0.300 12 cc1 … f2.c -fPIC work 100.0%",
        "15.0% 0.150 13 as … f1.o work 100.0%",
        "10.0% 0.100 10 cc1 … f1.c work 100.0%",
        "3.0% 0.030 14 as … f2.o work 100.0%",
        "2.0% 0.020 15 make -j2 work 100.0%",
    ];
    assert_eq!(table(&scratch, "report --processes"), expected);
    assert!(!output(&scratch, "report --processes").contains("slowest"));
    assert_mentions(&output(&scratch, "report"), &["sum of 6 processes. `--processes`"]);

    let workers = family(&[("./work --id=1", 100), ("./work --id=2", 400), ("./work --id=3", 100)]);
    assert_mentions(&rows(&output(&workers, "report --processes"))[3], &["pid 11 is the slowest"]);
}

#[test]
fn a_wait_with_many_targets_is_one_entry() {
    let mut profile = Synthetic::new().time("main", 150).wait("main nap", WaitKind::Sleep, "", 100);
    for number in 0..75 {
        let frames = format!("main {} fetch libc!read", if number < 50 { "get" } else { "put" });
        profile = profile.wait(&frames, WaitKind::Read, &format!("pipe:[{number:02}]"), 10);
    }
    let expected = [
        "75.0% 0.750 read in fetch",
        "1.0% 0.010 pipe:[00]",
        "1.0% 0.010 pipe:[01]",
        "1.0% 0.010 pipe:[02]",
        "72.0% 0.720 … 72 more targets",
        "50.0% 0.500 ← get ← main",
        "25.0% 0.250 ← put ← main",
        "",
        "10.0% 0.100 sleep in nap ← main",
    ];
    let scratch = profile.into_scratch();
    assert_eq!(rows(&output(&scratch, "report --waits"))[4..13], expected);
    assert_mentions(&output(&scratch, "report --waits --limit 0"), &["pipe:[74]"]);
}
