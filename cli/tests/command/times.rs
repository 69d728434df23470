//! What the views say of time in the kernel, and of work that is in step with the tick.

use rgmon_common::sample::{Clock, Kernel};
use rgmon_tests::{Scratch, platform};
use serde_json::{Value, json};

use crate::support::*;
use crate::synthetic::{self, Synthetic};

fn with_faults() -> Synthetic {
    (Synthetic::new().sampled(Clock::Fine, None))
        .time("main:2 fill:5", 100)
        .time("main:3 sum:9", 295)
        .sampled(Clock::Fine, Some(Kernel::Fault))
        .time("main:2 fill:6", 400)
        .time("main:3 sum:9", 5)
        .sampled(Clock::Fine, Some(Kernel::Call))
        .time("main:4 libc!read", 200)
}

/// A loop whose samples all fell on `step`, beside a thread that is sampled fairly.
fn in_step(step: &str) -> Synthetic {
    (Synthetic::new().sampled(Clock::Tick, None))
        .time(&format!("main {step}"), 50)
        .sampled(Clock::InStep, None)
        .time(&format!("main {step}"), 550)
        .calls("main", "input", 200)
        .calls("main", "render", 200)
        .thread(8, "worker")
        .sampled(Clock::Tick, None)
        .time("compress", 400)
}

#[test]
fn kernel_time_is_shown_for_the_functions_and_lines_where_it_matters() {
    let scratch = with_faults().into_scratch();
    let text = output(&scratch, "report");
    let rows =
        ["50.0% 0.500 80% faults 50.0%", "30.0% 0.300 30.0%", "20.0% 0.200 100% system 20.0%"];
    assert_mentions(&text, &rows);
    assert_mentions(&text, &["80.0% of the time in `fill` is page faults"]);
    assert_mentions(&output(&scratch, "report --lines=fill"), &["40.0% 100% faults 40.0% 6"]);

    let report = Report::of(&scratch, "");
    let kernel = |name| {
        ["self_system_seconds", "self_fault_seconds"].map(|key| number(&report.function(name)[key]))
    };
    assert_eq!(
        [kernel("fill"), kernel("read"), kernel("main")],
        [[0.4, 0.4], [0.2, 0.0], [0.0, 0.0]]
    );
    assert_eq!(report.0["clock"], "fine");
    assert_eq!(Report::of(&scratch, "--my-code").function("main")["self_system_seconds"], 0.2);

    output(&scratch, "export --format pprof -o copy.pb");
    assert_eq!(Report::of(&scratch, "copy.pb").function("fill")["self_fault_seconds"], 0.4);
}

#[test]
fn a_profile_that_does_not_tell_kernel_time_apart_has_null_for_it() {
    let report = Report::of(&synthetic::compiler().into_scratch(), "");
    assert_eq!(
        [&report.0["clock"], &report.function("parse")["self_fault_seconds"]],
        [&Value::Null; 2]
    );
}

#[test]
fn a_sum_keeps_clocks_and_kernel_time_apart() {
    let scratch = Scratch::new();
    with_faults().process(10, "node", 1).write(&scratch, "first.pb");
    let second = Synthetic::new().process(11, "node", 1).sampled(Clock::Tick, None);
    second.time("main:2 fill:6", 1000).write(&scratch, "second.pb");
    let report = Report::of(&scratch, "first.pb second.pb");
    assert_eq!((&report.0["clock"], report.self_seconds("fill")), (&json!("mixed"), 1.5));
    assert_eq!(report.function("fill")["self_fault_seconds"], 0.4);
}

#[test]
fn every_view_marks_the_shares_of_a_thread_that_is_in_step_and_no_others() {
    let scratch = in_step("input").into_scratch();
    for view in
        ["", "--graph", "--callers input", "--callees main", "--threads", "--speedup input=2"]
    {
        let text = output(&scratch, &format!("report {view}"));
        assert_mentions(&text, &["~60.0%", "kernel.perf_event_paranoid=2"]);
        assert!(!text.contains("~40.0%"), "{text}");
    }
    assert_mentions(&output(&scratch, "report --modules"), &["~100.0%"]);
    assert!(!output(&scratch, "report --thread worker").contains('~'));

    let report = Report::of(&scratch, "");
    let marks =
        ["input", "render", "compress"].map(|name| report.function(name)["estimated"].clone());
    assert_eq!((marks, &report.0["clock"]), ([true, true, false].map(Value::from), &json!("tick")));
    for format in ["folded", "dot", "callgrind", "flamegraph"] {
        let outcome = rgmon(&scratch, "export --format").arg(format).run().assert_success();
        assert_mentions(&outcome.stderr, &["in step with the kernel's tick"]);
    }
}

#[test]
fn unsampled_time_is_shown_as_such_and_makes_its_thread_an_estimate() {
    let mut profile = Synthetic::new().sampled(Clock::Tick, None).time("main start", 100);
    profile = profile.time("[unsampled]", 900);
    let text = output(&profile.into_scratch(), "report --my-code");
    assert_mentions(&text, &["~10.0%", "[unsampled] is 900 ms of CPU time that no sample saw"]);
}

#[test]
fn beside_the_fine_clock_only_much_unsampled_time_makes_an_estimate() {
    for (unsampled, is_estimate) in [(200, false), (700, true)] {
        let profile =
            Synthetic::new().sampled(Clock::Fine, None).time("main step", 1000 - unsampled);
        let text = output(&profile.time("[unsampled]", unsampled).into_scratch(), "report");
        assert_eq!(text.contains("have no finer clock"), is_estimate, "{text}");
    }
}

#[test]
fn diff_does_not_judge_shares_that_are_in_step() {
    let scratch = Scratch::new();
    in_step("input").write(&scratch, "old.pb");
    in_step("render").time("compress", 400).write(&scratch, "new.pb");
    let diff = Report::from(rgmon(&scratch, "diff old.pb new.pb --json"));
    let verdicts =
        ["input", "render", "compress"].map(|name| diff.function(name)["verdict"].clone());
    assert_eq!(verdicts, ["not judged", "not judged", "slower"]);
    output(&scratch, "diff old.pb new.pb --focus render --fail-above 10");
    let failure = rgmon(&scratch, "diff old.pb new.pb --fail-above 10").run().stderr;
    assert!(failure.contains("compress") && !failure.contains("render"), "{failure}");
}

#[test]
#[ignore = "needs perf events"]
fn a_run_of_50_ms_gets_150_samples_unless_a_rate_is_given() {
    platform::need_fine_clock();
    let scratch = Scratch::new();
    let program = scratch.build("fine_clock.c").compile();
    let samples = |options: &str| {
        rgmon(&scratch, options).arg(&program.path).args(["work", "50"]).run().assert_clean();
        number(&Report::of(&scratch, "").0["samples"])
    };
    assert!((0..3).any(|_| samples("run -q") >= 150.0));
    assert!((0..3).any(|_| (40.0..70.0).contains(&samples("run -q --hz 1000"))));
}
