//! `rgmon diff`, on profiles with known figures.

use rgmon_cli::raw::WaitKind;
use rgmon_tests::Scratch;
use serde_json::Value;

use crate::support::*;
use crate::synthetic::Synthetic;

/// One run for each of `hash_times`, beside 600 ms that never change.
fn runs(hash_times: &[u64], calls: u64) -> Synthetic {
    let mut profile = Synthetic::new();
    for (index, &milliseconds) in hash_times.iter().enumerate() {
        profile = if index > 0 { profile.next_run() } else { profile };
        profile = profile.time("main steady", 600).time("main hash", milliseconds);
        profile = profile.calls("main", "hash", calls);
    }
    profile
}

fn pair(old: Synthetic, new: Synthetic) -> Scratch {
    let scratch = Scratch::new();
    old.write(&scratch, "old.pb");
    new.write(&scratch, "new.pb");
    scratch
}

fn compared(scratch: &Scratch, words: &str) -> Report {
    Report::from(rgmon(scratch, &format!("diff --json {words}")))
}

const USUAL: [u64; 5] = [400, 410, 390, 405, 395];
const SLOW: [u64; 5] = [700, 710, 690, 705, 695];

#[test]
fn a_slowdown_with_the_same_calls_fails_and_names_the_function() {
    let scratch = pair(runs(&USUAL, 1000), runs(&SLOW, 1000));
    let outcome = rgmon(&scratch, "diff old.pb new.pb --fail-above 10").run();
    assert_mentions(
        &outcome.stdout,
        &["CPU time 1.00 s 1.30 s +30.0%", "0.400 0.700 +0.300 slower"],
    );
    assert_refused(outcome, &["grew by 30.0%", "hash (+300 ms)"]);
    output(&scratch, "diff old.pb new.pb");
    output(&scratch, "diff old.pb new.pb --fail-above 35%");
    output(&scratch, "diff old.pb new.pb --fail-above 0 --metric calls");
    output(&scratch, "diff old.pb new.pb --fail-above 10 --focus steady");
}

#[test]
fn seconds_are_compared_and_not_shares() {
    let scratch = pair(runs(&SLOW, 1000), runs(&USUAL, 1000));
    let comparison = compared(&scratch, "old.pb new.pb --fail-above 0");
    assert_eq!(comparison.0["verdict"], "faster");
    assert_eq!(comparison.function("hash")["verdict"], "faster");
    assert_eq!(comparison.function("steady")["verdict"], "within noise");
}

#[test]
fn scattered_runs_are_noise_and_the_gate_says_that_it_could_miss() {
    let scratch = pair(runs(&[100, 700, 400, 150, 650], 1), runs(&[250, 850, 550, 300, 800], 1));
    let text = output(&scratch, "diff old.pb new.pb --fail-above 10");
    assert_mentions(&text, &["+15.0%", "within noise", "could be missed"]);
}

#[test]
fn figures_are_per_run_however_many_there_were() {
    let scratch = pair(runs(&USUAL, 1000), runs(&[400], 1000));
    let comparison = compared(&scratch, "old.pb new.pb");
    assert_eq!(comparison.0["verdict"], "within noise");
    assert_eq!(comparison.0["calls"]["change_percent"], 0.0);
    assert_mentions(&output(&scratch, "diff old.pb new.pb"), &["--repeat 5"]);
}

#[test]
fn the_gate_on_calls_is_exact() {
    let scratch = pair(runs(&[400], 1000), runs(&[400], 1002));
    let outcome =
        rgmon(&scratch, "diff old.pb new.pb --metric calls --fail-above 0.1 --json").run();
    assert_eq!(serde_json::from_str::<Value>(&outcome.stdout).unwrap()["failed"], true);
    assert_refused(outcome, &["calls grew by 0.20%", "hash (+2)"]);
    output(&scratch, "diff old.pb new.pb --metric calls --fail-above 0.3");

    Synthetic::new().time("main", 100).write(&scratch, "plain.pb");
    let outcome = rgmon(&scratch, "diff old.pb plain.pb --metric calls --fail-above 5").run();
    assert_refused(outcome, &["plain.pb", "no call counts"]);
}

#[test]
fn functions_match_across_renamed_binaries_clones_and_new_parameters() {
    let old = Synthetic::new().time("hash", 500).time("_Z4findi", 300).time("gone", 200);
    let mut new =
        Synthetic::new().time("hash.isra.0", 500).time("_Z4findil", 300).time("fresh", 200);
    new.raw.mappings[0].path = "/other/prog-2".into();
    let scratch = pair(old, new);
    let comparison = compared(&scratch, "old.pb new.pb");
    assert_eq!(comparison.names().len(), 4);
    for name in ["hash", "find"] {
        assert_eq!(comparison.function(name)["self_seconds"]["change_percent"], 0.0, "{name}");
    }
    let text = output(&scratch, "diff old.pb new.pb");
    assert_mentions(&text, &["gone not seen in new", "fresh not seen in old"]);
}

/// A run of this many milliseconds that ends in an exit status, a signal, or neither.
fn ending(milliseconds: u64, how: &str) -> Synthetic {
    let mut profile = Synthetic::new().time("main", milliseconds);
    profile.raw.info.exit_status = how.parse().ok();
    profile.raw.info.signal = how.starts_with("SIG").then(|| how.into());
    profile
}

#[test]
fn a_run_that_ended_worse_fails_the_gate_and_is_never_faster() {
    for (old, new, reason) in [
        ("0", "SIGSEGV", Some("was ended by SIGSEGV, and the old one exited with status 0")),
        ("0", "SIGTERM", Some("was ended by SIGTERM")),
        ("0", "3", Some("exited with status 3")),
        ("1", "SIGABRT", Some("was ended by SIGABRT")),
        ("SIGTERM", "1", Some("exited with status 1")),
        ("unknown", "SIGKILL", Some("was ended by SIGKILL")),
        ("1", "1", None),
        ("SIGINT", "SIGTERM", None),
        ("SIGSEGV", "0", None),
        ("unknown", "1", None),
        ("0", "unknown", None),
    ] {
        let scratch = pair(ending(1000, old), ending(100, new));
        let gate = rgmon(&scratch, "diff old.pb new.pb --fail-above 10").run();
        let verdict = &compared(&scratch, "old.pb new.pb").0["verdict"];
        let Some(reason) = reason else {
            assert!(gate.status.success() && verdict == "faster", "{old}, {new}: {gate}");
            continue;
        };
        assert!(!gate.stdout.contains("faster") && verdict == "ended worse", "{gate}");
        assert_mentions(&output(&scratch, "diff old.pb new.pb"), &[reason]);
        assert_refused(gate, &[reason]);
    }

    let mut lost_a_worker = ending(100, "0");
    lost_a_worker.raw.info.cut_short = vec![9];
    let scratch = pair(ending(1000, "0"), lost_a_worker);
    assert_refused(rgmon(&scratch, "diff old.pb new.pb --fail-above 10").run(), &["process 9"]);
}

#[test]
fn a_real_failure_fails_the_gate() {
    let scratch = Scratch::new();
    for script in ["exit 0", "kill -SEGV $$"] {
        rgmon(&scratch, "run -q sh -c").arg(script).run();
    }
    assert_refused(rgmon(&scratch, "diff --fail-above 1000").run(), &["SIGSEGV"]);
}

/// Each of the threads sleeps in `work` for the whole run.
fn pool(threads: u64, milliseconds: u64) -> Synthetic {
    let add = |profile: Synthetic, tid| {
        profile.thread(tid, "pool").wait("work libc!usleep", WaitKind::Sleep, "", milliseconds)
    };
    let mut profile = (7..7 + threads).fold(Synthetic::new(), add);
    profile.raw.info.wall_nanos = milliseconds * 1_000_000;
    profile
}

#[test]
fn the_wall_gate_judges_elapsed_time_however_many_threads_there_are() {
    let scratch = pair(pool(1, 1600), pool(8, 400));
    let gate = "--metric wall --fail-above 10";
    let text = output(&scratch, &format!("diff old.pb new.pb {gate}"));
    assert_mentions(&text, &["elapsed time 1.60 s 400 ms -75.0% ±5.0% faster"]);
    let comparison = compared(&scratch, "old.pb new.pb --metric wall");
    assert_eq!(comparison.0["verdict"], "faster");
    assert_eq!(comparison.0["elapsed_seconds"]["new"], 0.4);
    let slower = rgmon(&scratch, &format!("diff new.pb old.pb {gate}")).run();
    assert_refused(slower, &["elapsed time grew by 300.0%"]);

    output(&scratch, &format!("diff old.pb new.pb {gate} --focus work"));
    let slower = rgmon(&scratch, &format!("diff new.pb old.pb {gate} --focus work")).run();
    assert_refused(slower, &["longest thread grew by 300.0%"]);
}

#[test]
fn elapsed_time_is_that_of_a_typical_run() {
    let scratch = Scratch::new();
    // Only the first of the five runs is slow.
    let script = "test -e warm || { : >warm; exec sleep 2; }";
    rgmon(&scratch, "run -q --repeat 5 sh -c").arg(script).run().assert_success();
    let comparison = compared(&scratch, "rgmon.pb rgmon.pb");
    let typical = number(&comparison.0["elapsed_seconds"]["new"]);
    let mean = number(&Report::of(&scratch, "").0["wall_seconds"]) / 5.0;
    assert!(typical < mean / 2.0, "{typical} s, and a mean of {mean} s");
}
