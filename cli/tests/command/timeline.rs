//! When things happened: `--from`, `--to` and `report --timeline`.

use std::ops::Range;

use rgmon_cli::raw::{RawProfile, Span, Sum, Timeline, WaitKind};
use rgmon_tests::{Link, Program, Scratch, repository};
use serde_json::Value;

use crate::support::*;
use crate::synthetic::Synthetic;

const PHASE_SECONDS: f64 = 0.3;
const MS: u64 = 1_000_000;
/// 2001-09-09 01:46:40 UTC.
const ORIGIN: u64 = 1_000_000_000_000 * MS;

fn phases(scratch: &Scratch, link: Link) -> Program<'_> {
    scratch.build("command/phases.c").link(link).compile()
}

/// Runs `phases.c` under `rgmon run`, and returns the times of day that it printed.
fn run(scratch: &Scratch, options: &str, mode: &str) -> Vec<String> {
    let run = rgmon(scratch, &format!("run --quiet {options}"));
    let outcome = run.arg(&phases(scratch, Link::Glibc).path).arg(mode).run().assert_clean();
    outcome.stdout.lines().map(String::from).collect()
}

fn report(scratch: &Scratch, words: &str) -> Report {
    Report::from(rgmon(scratch, &format!("report --json {words}")).env("TZ", "UTC"))
}

/// The report on one phase, by its number.
fn phase(scratch: &Scratch, files: &str, marks: &[String], number: usize) -> Report {
    report(scratch, &format!("{files} --from {} --to {}", marks[number], marks[number + 1]))
}

fn figure(report: &Report, function: &str, key: &str) -> f64 {
    let found = report.list("functions").iter().find(|it| it["name"] == function);
    found.map_or(0.0, |it| number(&it[key]))
}

/// Asserts that the window has one phase of `function`, and hardly any other CPU time.
#[track_caller]
fn assert_is_phase_of(window: &Report, function: &str) {
    let (own, all) =
        (figure(window, function, "total_seconds"), number(&window.0["sampled_seconds"]));
    assert!((own / PHASE_SECONDS - 1.0).abs() < 0.1 && all - own < 0.03, "{own} s of {all} s");
}

/// Which of these functions lead slices, in the order of time.
fn leaders<'a>(timeline: &'a Report, among: &[&str]) -> Vec<&'a str> {
    let leaders = timeline.list("timeline").iter().map(|it| &it["top_functions"][0]["name"]);
    let mut leaders: Vec<_> = leaders.filter_map(Value::as_str).collect();
    leaders.retain(|name| among.contains(name));
    leaders.dedup();
    leaders
}

#[test]
fn each_phase_is_in_its_window_and_adjacent_windows_add_up() {
    let scratch = Scratch::new();
    let marks = run(&scratch, "--wall", "threads");
    assert_is_phase_of(&phase(&scratch, "", &marks, 0), "first");
    assert_is_phase_of(&phase(&scratch, "", &marks, 2), "second");
    let nap = phase(&scratch, "", &marks, 1);
    assert_about(figure(&nap, "nap", "total_wait_seconds"), PHASE_SECONDS);
    assert!(number(&nap.0["sampled_seconds"]) < 0.03);
    assert!(figure(&phase(&scratch, "", &marks, 0), "nap", "total_wait_seconds") < 0.03);

    let whole = report(&scratch, "");
    let windows =
        ["--to 0.1234", "--from 0.1234 --to -0.2", "--from -200ms"].map(|it| report(&scratch, it));
    for key in ["sampled_seconds", "cpu_seconds", "wait_seconds", "queued_seconds"] {
        let sum: f64 = windows.iter().map(|window| number(&window.0[key])).sum();
        assert!((sum - number(&whole.0[key])).abs() < 1e-6, "{key}: {sum}");
    }
    assert_eq!((whole.calls("burn"), windows[1].calls("burn")), (Some(2), None));
    assert_mentions(&windows[1].0["warnings"].to_string(), &["Calls have no times"]);

    let timeline = report(&scratch, "--timeline");
    assert_eq!(leaders(&timeline, &["first", "nap"]), ["first", "nap"]);
    for (key, of_whole) in [("cpu_seconds", "sampled_seconds"), ("wait_seconds", "wait_seconds")] {
        let sum: f64 = timeline.list("timeline").iter().map(|slice| number(&slice[key])).sum();
        assert!((sum - number(&whole.0[of_whole])).abs() < 1e-6, "{key}: {sum}");
    }
}

#[test]
fn processes_share_one_timeline_however_they_are_summed() {
    let scratch = Scratch::new();
    let assert_phases = |files: &str, marks: &[String]| {
        assert_is_phase_of(&phase(&scratch, files, marks, 0), "first");
        assert_is_phase_of(&phase(&scratch, files, marks, 1), "second");
    };
    assert_phases("", &run(&scratch, "", "fork"));
    assert_eq!(leaders(&report(&scratch, "--timeline"), &["first", "second"]), ["first", "second"]);
    let program = phases(&scratch, Link::Preloaded);
    for merge in ["0", "1"] {
        scratch.clear();
        let command = program.command().arg("fork").env("RGMON_MERGE", merge);
        let outcome = command.env("RGMON_INTERVAL", "0.1").run().assert_clean();
        let marks: Vec<_> = outcome.stdout.lines().map(String::from).collect();
        assert_phases(&scratch.files_starting("rgmon").join(" "), &marks);
    }
}

#[test]
fn a_reset_a_pause_and_a_region_keep_only_their_own_times() {
    let scratch = Scratch::new();
    let marks = run(&scratch, "", "controls");
    assert_is_phase_of(&phase(&scratch, "", &marks, 1), "first");
    assert_is_phase_of(&phase(&scratch, "", &marks, 3), "first");
    assert!(number(&phase(&scratch, "", &marks, 2).0["sampled_seconds"]) < 0.03);
    let region = scratch.files_starting("last.").into_iter().find(|name| name.ends_with(".pb"));
    assert_is_phase_of(&phase(&scratch, &region.unwrap(), &marks, 3), "first");
}

/// A profile whose times are given in milliseconds after [`ORIGIN`].
struct Timed(Synthetic);

impl Timed {
    fn new(length: u64) -> Self {
        let mut profile = Synthetic::new();
        profile.raw.info.period_nanos = 10 * MS;
        profile.raw.info.timeline = Some(Timeline::over(ORIGIN..ORIGIN + length * MS));
        Self(profile)
    }

    /// A sample of 10 ms at each of these starts.
    fn samples(self, frames: &str, starts: impl Iterator<Item = u64> + Clone) -> Self {
        let profile = self.0.time(frames, 10 * starts.clone().count() as u64);
        Self(profile).last_during(starts.map(|start| start..start + 10))
    }

    fn wait(self, frames: &str, kind: WaitKind, range: Range<u64>) -> Self {
        Self(self.0.wait(frames, kind, "", range.end - range.start))
            .last_during([range].into_iter())
    }

    fn thread(self, tid: u64, name: &str) -> Self {
        Self(self.0.thread(tid, name))
    }

    fn last_during(mut self, ranges: impl Iterator<Item = Range<u64>>) -> Self {
        let span = |it: Range<u64>| {
            Span::new(ORIGIN + it.start * MS..ORIGIN + it.end * MS, (it.end - it.start) * MS)
        };
        self.0.raw.stacks.last_mut().unwrap().times = ranges.map(span).collect();
        self
    }
}

/// Ten minutes of quick commands in three kinds, with nothing of them in `gap`.
fn server(gap: Range<u64>) -> Timed {
    let mut random = fastrand::Rng::with_seed(5);
    let starts = (0..600_000).step_by(10).filter(|start| !gap.contains(start));
    let samples: Vec<(u64, u8)> = starts.map(|start| (start, random.u8(0..10))).collect();
    let kinds = [("main serve get", 0..6), ("main serve set", 6..9), ("main poll", 9..10)];
    kinds.into_iter().fold(Timed::new(600_000), |profile, (frames, kinds)| {
        profile.samples(frames, samples.iter().filter(|it| kinds.contains(&it.1)).map(|it| it.0))
    })
}

fn text(scratch: &Scratch, words: &str) -> String {
    rgmon(scratch, words).env("TZ", "UTC").run().assert_clean().stdout
}

#[test]
fn one_slow_call_in_ten_minutes_comes_first_with_the_command_that_shows_it() {
    let scratch = Scratch::new();
    let profile = server(123_400..123_960)
        .samples("main serve keys match", (123_400..123_960).step_by(20))
        .samples("main serve keys next", (123_410..123_960).step_by(20));
    profile.0.write(&scratch, "it's.pb");
    let shown = text(&scratch, "report it's.pb --timeline --from 10");
    let found = "123.400 0.560 01:48:43.400 prog stayed in keys ← serve\n\
        rgmon report 'it'\\''s.pb' --from 123.400 --to 123.960\n\n";
    assert_mentions(&shown, &[found]);
    assert!(shown.lines().count() <= 30, "{shown}");
    let window = report(&scratch, "it's.pb --from 123.400 --to 1:48:43.96");
    assert_eq!((window.total_seconds("keys"), window.total_seconds("main")), (0.56, 0.56));
    assert_eq!(window.0["wall_seconds"], 0.56);
}

#[test]
fn steady_work_has_nothing_unusual_but_a_silence_or_a_surge_is() {
    let scratch = Scratch::new();
    let unusual = |profile: Timed| {
        profile.0.write(&scratch, "rgmon.pb");
        let report = report(&scratch, "--timeline");
        let row = |it: &Value| {
            format!("{} {} {} {}", it["kind"], it["function"], it["start_seconds"], it["seconds"])
        };
        report.list("unusual").iter().map(row).collect::<Vec<_>>()
    };
    assert_eq!(unusual(server(0..0)), [""; 0]);
    assert_eq!(unusual(server(5000..5500)), [r#""off_cpu" null 5.0 0.5"#]);
    let surge =
        server(0..0).thread(8, "helper").samples("start evict", (200_000..300_000).step_by(500));
    assert_eq!(unusual(surge), [r#""surge" "evict" 200.0 100.0"#]);
}

#[test]
fn neither_main_nor_many_short_calls_are_one_long_stay() {
    let scratch = Scratch::new();
    let kinds = |profile: Timed| {
        profile.0.write(&scratch, "rgmon.pb");
        let report = report(&scratch, "--timeline");
        let row = |it: &Value| format!("{} {}", it["kind"], it["function"]);
        report.list("unusual").iter().map(row).collect::<Vec<_>>()
    };
    let short_calls = server(0..0).thread(8, "helper");
    let short_calls = short_calls.samples("start tick", (200_000..260_000).step_by(50));
    assert_eq!(kinds(short_calls), [r#""surge" "tick""#]);
    let second_program = (Timed::new(6000).samples("main a", (0..1500).step_by(10)))
        .samples("main b", (1500..3000).step_by(10));
    assert!(!kinds(second_program).contains(&r#""call" "main""#.into()));
}

#[test]
fn diff_refuses_one_window_of_several_runs() {
    let scratch = Scratch::new();
    run(&scratch, "--repeat 2", "fork");
    let outcome = rgmon(&scratch, "diff rgmon.pb rgmon.pb --from 0.1").run();
    assert_refused(outcome, &["2 runs", "--from"]);
}

#[test]
fn a_thread_that_is_stuck_for_a_whole_window_is_not_idle_there() {
    let scratch = Scratch::new();
    let profile = server(0..0)
        .thread(8, "worker")
        .samples("start job", (0..300_000).step_by(10))
        .wait("start job take_lock", WaitKind::Condition, 300_000..302_000)
        .thread(9, "spare")
        .wait("start rest", WaitKind::Condition, 0..600_000);
    profile.0.write(&scratch, "rgmon.pb");
    let hint = "rgmon report --wall --from 300.000 --to 302.000 --thread 8";
    assert_mentions(
        &text(&scratch, "report --timeline"),
        &["worker 8 waited in take_lock ← job", hint],
    );
    let window = text(&scratch, "report --wall --from 300 --to 302");
    assert_mentions(
        &window,
        &["2.000 condition take_lock", "1 idle thread only waited, for 2.00 s"],
    );
}

#[test]
fn exports_and_diffs_take_a_window_and_a_pprof_export_keeps_its_times() {
    let scratch = Scratch::new();
    let profile = Timed::new(2000).samples("main a", (0..1000).step_by(10));
    let profile = profile.samples("main b", (1000..2000).step_by(10));
    profile.0.calls("main", "a", 5).write(&scratch, "rgmon.pb");
    let folded = text(&scratch, "export --format folded --from 0.75");
    assert_eq!(rows(&folded), ["main;a 250000", "main;b 1000000"]);
    text(&scratch, "export -o cut.pb --from 0.5 --to 1.5");
    let again = report(&scratch, "cut.pb --to 0.6");
    assert_eq!([again.total_seconds("a"), again.total_seconds("b")], [0.5, 0.1]);
    assert_eq!(again.calls("a"), None);
    let diff = text(&scratch, "diff --json rgmon.pb cut.pb --to 0.5");
    assert!(diff.contains("\"a\"") && !diff.contains("\"b\""), "{diff}");
}

/// The dump at `end` of a process that has run `a` and then `b`, and has times from `start`.
fn dump_of_long_run(start: u64, end: u64) -> RawProfile {
    let profile = Timed::new(end).samples("main a", (0..end.min(3000)).step_by(10));
    let mut raw = profile.samples("main b", (3000..end).step_by(10)).0.raw;
    raw.stacks.retain(|stack| stack.nanos > 0);
    let timeline = raw.info.timeline.as_mut().unwrap();
    timeline.start += start * MS;
    raw.stacks.iter_mut().for_each(|stack| stack.times = stack.times.cut(&timeline.range()));
    raw
}

#[test]
fn overwritten_times_stay_in_the_totals_and_earlier_dumps_bring_them_back() {
    let scratch = Scratch::new();
    dump_of_long_run(3500, 6000).write(&scratch.path("rgmon.pb")).unwrap();
    assert_eq!(report(&scratch, "").total_seconds("main"), 6.0);
    assert_eq!(report(&scratch, "--from 0").total_seconds("main"), 2.5);
    assert_mentions(&text(&scratch, "report"), &["The timeline starts at 3.500 s (01:46:43.500)"]);
    assert_refused(rgmon(&scratch, "report --to 3").run(), &["no time", "from 3.500 s"]);

    // Nothing has the times from 4 s to 4.5 s.
    let dumps = [(0, 2000), (1000, 4000), (4500, 6000)].map(|it| dump_of_long_run(it.0, it.1));
    let whole = dumps.into_iter().reduce(|earlier, mut later| {
        later.recover_times(&earlier);
        later
    });
    whole.unwrap().write(&scratch.path("rgmon.pb")).unwrap();
    let window = report(&scratch, "--from 0.5 --to 4.25");
    assert_eq!([window.total_seconds("a"), window.total_seconds("b")], [2.5, 1.25]);
    assert!(!text(&scratch, "report").contains("timeline starts"));
}

#[test]
fn times_survive_a_file_and_a_large_sum_makes_them_coarser() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut raw = server(0..0).0.raw;
    for stack in &mut raw.stacks {
        let span = |_| {
            let start = ORIGIN + random.u64(0..500_000) * MS;
            Span::new(start..start + random.u64(1..5000) * MS, 1 << random.u8(0..40))
        };
        stack.times = (0..1000).map(span).collect();
        stack.nanos = stack.times.nanos();
    }
    assert!(RawProfile::decode(&raw.encode()).unwrap().stacks == raw.stacks);

    let (mut sum, part) = (Sum::default(), server(0..0).0.raw);
    (0..18).for_each(|_| sum.add(part.clone()));
    let stacks = sum.finish().stacks;
    assert!(stacks.iter().map(|stack| stack.times.spans().len()).sum::<usize>() <= 1 << 20);
    let first_half: u64 =
        stacks.iter().map(|it| it.times.within(&(0..ORIGIN + 300_000 * MS))).sum();
    assert!(first_half.abs_diff(18 * 300_000 * MS) < 1000 * MS);
}

#[test]
fn options_that_cannot_be_met_say_why() {
    let scratch = Scratch::new();
    Timed::new(2000).samples("main a", (0..2000).step_by(10)).0.write(&scratch, "new.pb");
    std::fs::copy(repository().join("tests/compat/v1/named.pb"), scratch.path("old.pb")).unwrap();
    for (words, cause) in [
        ("report old.pb --timeline", "has no times"),
        ("report old.pb new.pb --from 1", "has no times"),
        ("export old.pb --format folded --to 1", "has no times"),
        ("diff new.pb old.pb --to 1", "old.pb: the profile has no times"),
        ("report new.pb --from 3", "times are from 0.000 s"),
        ("report new.pb --from 1.5 --to -1", "--from must be before --to"),
    ] {
        assert_refused(rgmon(&scratch, words).run(), &[cause]);
    }
    for moment in ["soon", "nan", "--1", "1e99", "25:00"] {
        let outcome = rgmon(&scratch, "report new.pb --from").arg(moment).run();
        assert!(outcome.status.code() == Some(2) && outcome.stderr.contains("expected seconds"));
    }
}
