//! `rgmon.pb` says what `docs/formats.md` promises, and Google's pprof reads it.

use std::time::{SystemTime, UNIX_EPOCH};

use rgmon_tests::{Link, Scratch, pprof};

use crate::support::*;

#[test]
#[ignore = "needs pprof"]
fn pprof_names_the_functions_and_shows_both_calls_and_cpu() {
    let scratch = Scratch::new();
    let flat = |option: &str, function: &str| -> f64 {
        let command = scratch.command(pprof()).args(["-top", "-nodefraction=0", option]);
        let table = command.arg("rgmon.pb").run().assert_success().stdout;
        let row = table.lines().find(|line| line.ends_with(&format!(" {function}")));
        let row = row.unwrap_or_else(|| panic!("no {function} in\n{table}"));
        row.split_whitespace().next().unwrap().trim_end_matches("ms").parse().unwrap()
    };
    each(&scratch, [Link::Preloaded, Link::Static, Link::StaticPie], |link| {
        // The pprof that comes with Go finds names in debug information only.
        let program = scratch.build("known_counts.c").link(link).flags(["-g"]).compile();
        run(&program, "300").assert_clean();
        assert_seconds(flat("-unit=ms", "busy") / 1000.0, 0.3);
        assert_eq!(flat("-sample_index=calls", "inner"), 10000.0);
    });
}

#[test]
fn the_file_describes_the_run() {
    each_link("steps.c", [Link::Preloaded], |scratch, program| {
        let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64;
        let started = now();
        let pid = run(program, "spin=200 sleep=100").assert_clean().pid;
        let ended = now();

        let profile = scratch.profile("rgmon.pb");
        let command = format!("{} spin=200 sleep=100", program.path.display());
        assert_eq!((profile.note("command"), profile.note("pid")), (command, pid));
        for (key, value) in
            [("rgmon_format", 1), ("instrumented", 1), ("counting", 1), ("paused", 0)]
        {
            assert_eq!(profile.note::<u8>(key), value, "{key}");
        }
        assert_seconds(profile.note::<f64>("user_ns") / 1e9, 0.2);
        assert_seconds(profile.note::<f64>("system_ns") / 1e9, 0.0);
        assert_timing!((5..=25).contains(&profile.note::<u32>("samples")), "{profile}");
        assert!(
            profile.stacks.iter().all(|stack| stack.tid == Some(pid) && stack.thread == "steps")
        );

        let raw = &profile.raw;
        assert!((started..ended).contains(&raw.time_nanos));
        assert!((290_000_000..ended - started).contains(&raw.duration_nanos));
        assert_eq!((raw.period, &*raw.text(raw.default_sample_type)), (10_000_000, "cpu"));
        assert_eq!(
            profile.module("libc.so.6").build_id,
            rgmon_tests::build_id(&profile.module("libc.so.6").path)
        );
    });
}
