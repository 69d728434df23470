//! No call is lost or doubled, however many there are and wherever they come from.

use rgmon_tests::{Link, Scratch};

use crate::support::*;

#[test]
fn four_threads_make_exactly_twenty_million_calls() {
    each_case("threads.c", PATCHING, |scratch, program, patch| {
        program.command().args(["four", "20000000"]).env("RGMON_PATCH", patch).run().assert_clean();
        assert_calls(scratch, program, &[("leaf", 20_000_000)]);
    });
}

#[test]
fn five_hundred_threads_at_once() {
    each_case("threads.c", PATCHING, |scratch, program, patch| {
        program.command().args(["crowd", "500"]).env("RGMON_PATCH", patch).run().assert_clean();
        assert_calls(scratch, program, &[("leaf", 500_000)]);
    });
}

#[test]
fn short_threads_and_their_destructors() {
    each_case("threads.c", PATCHING, |scratch, program, patch| {
        program.command().args(["churn", "2000"]).env("RGMON_PATCH", patch).run().assert_clean();
        // One call in the thread, and one in each of glibc's four rounds of destructors.
        assert_calls(scratch, program, &[("leaf", 10_000)]);
    });
}

#[test]
fn a_signal_handler_may_interrupt_a_hit_an_insert_or_a_growth() {
    each_case("large_counts.c", PATCHING, |scratch, program, patch| {
        let outcome = program.command().arg("interrupted").env("RGMON_PATCH", patch).run();
        let (outcome, profile) = (outcome.assert_clean(), scratch.profile("rgmon.pb"));
        let counted = profile.calls_where(|arc| arc.callee.function.starts_with("target_"));
        assert_eq!(counted, outcome.number::<u64>("calls"));
        assert_eq!(profile.calls("on_alarm"), outcome.number::<u64>("interruptions"));
    });
}

#[test]
fn a_handler_may_act_after_any_instruction_that_adds_an_arc() {
    let scratch = Scratch::new();
    let program = scratch.build("stepped_hook.c").compile();
    each(&scratch, [("same", 2..=2), ("grow", 2..=2), ("fork", 1..=2)], |(mode, calls)| {
        let outcome = program.command().arg(mode).env("RGMON_MERGE", "0").run();
        let children: usize = outcome.assert_clean().number("children");
        let flat = program.gprof(scratch.files_starting("gmon.out."));
        for child in 0..children {
            let counted = flat.calls(&format!("target_{child}"));
            assert!(calls.contains(&counted), "{counted} calls in child {child}");
        }
        let files = scratch.files_starting("rgmon.");
        let most = files.iter().flat_map(|file| scratch.profile(file).arcs).map(|arc| arc.calls);
        assert!(most.max() < Some(10), "an arc was read while half written");
    });
}

fn keeps_arcs(mode: &str, thousands: u64, patch: &str) {
    let scratch = Scratch::new();
    let program = scratch.build("large_counts.c").compile();
    let command = program.command().args([mode, &thousands.to_string()]);
    command.env("RGMON_PATCH", patch).run().assert_clean();

    let flat = program.gprof(["gmon.out"]);
    assert!((0..thousands).all(|target| flat.calls(&format!("target_{target}")) == 2000));
    let profile = scratch.profile("rgmon.pb");
    let taken_twice = profile.arcs.iter().filter(|arc| arc.calls == 2).count();
    assert_eq!(taken_twice as u64, thousands * 1000);
    assert_eq!(profile.calls_where(|_| true), thousands * 2000 + 1);
}

#[test]
fn a_million_distinct_arcs_are_all_kept() {
    keeps_arcs("arcs", 1000, "0");
}

#[test]
fn patched_sites_keep_many_callers_apart() {
    keeps_arcs("arcs", 100, "1");
}

#[test]
fn a_large_profile_is_written_with_no_memory_left() {
    keeps_arcs("starved", 400, "0");
}

fn counts_past_32_bits(patch: &str) {
    let calls = (1 << 32) + 12345;
    let scratch = Scratch::new();
    let program = scratch.build("large_counts.c").link(Link::Archive).flags(["-O2"]).compile();
    let command = program.command().args(["calls", &u64::to_string(&calls)]);
    command.env("RGMON_PATCH", patch).run().assert_clean();
    assert_calls(&scratch, &program, &[("leaf", calls)]);
}

#[test]
fn a_count_may_outgrow_32_bits() {
    counts_past_32_bits("0");
}

#[test]
fn a_patched_count_may_outgrow_32_bits() {
    counts_past_32_bits("1");
}

#[test]
fn a_histogram_bin_may_outgrow_16_bits() {
    let scratch = Scratch::new();
    let program = scratch.build("large_counts.c").compile();
    // At this rate a bin is full after 6.55 s.
    let outcome = program.command().args(["one_bin", "7000"]).env("RGMON_HZ", "10000").run();
    let used = outcome.assert_clean().number("cpu");
    assert_seconds(program.gprof(["gmon.out"]).seconds("stuck"), used);
}
