//! `rgmon run` as one of many ranks, and on families of processes.

use std::collections::BTreeSet;

use rgmon_tests::{Link, Program, Run, Scratch};

use crate::support::*;

fn lives(scratch: &Scratch) -> Program<'_> {
    scratch.build("command/lives.c").link(Link::Glibc).compile()
}

fn as_rank(scratch: &Scratch, rank: u32, options: &str, program: &Program) -> Run {
    rgmon(scratch, &format!("run {options}")).arg(&program.path).env("PMI_RANK", rank.to_string())
}

/// Runs them all at once, and returns what each printed on standard error.
fn together(commands: impl Iterator<Item = Run>) -> Vec<String> {
    let running: Vec<_> = commands.map(Run::spawn).collect();
    running.into_iter().map(|it| it.finish().assert_success().stderr).collect()
}

fn ranks_in(scratch: &Scratch, files: &[String]) -> Vec<u64> {
    let report = Report::of(scratch, &files.join(" "));
    report.list("process_list").iter().filter_map(|it| it["rank"].as_u64()).collect()
}

#[test]
fn every_rank_keeps_its_files_and_only_the_first_prints_a_summary() {
    let scratch = Scratch::new();
    let program = lives(&scratch);
    let printed = together((0..3).map(|rank| as_rank(&scratch, rank, "", &program)));
    assert_mentions(&printed[0], &["(rank 0, pid", "`rgmon report --processes rgmon.*.pb`"]);
    assert_eq!(printed[1..], ["", ""]);
    assert_eq!(scratch.files().len(), 8, "{:?}", scratch.files());
    assert_eq!(ranks_in(&scratch, &scratch.files_starting("rgmon.")), [0, 1, 2]);
    assert_eq!(program.gprof(scratch.files_starting("gmon.out.")).calls("work"), 3);
    let hint = rgmon(&scratch, "report").run().assert_success().stderr;
    assert_mentions(&hint, &["alone, and other ranks wrote here too", "--processes rgmon.*.pb"]);
}

#[test]
fn placeholders_name_the_file() {
    let scratch = Scratch::new();
    let program = lives(&scratch);
    let ranked = as_rank(&scratch, 5, "-q -o %h/%p/p.%r.%%r.%x.pb", &program).env("PMIX_RANK", "9");
    ranked.run().assert_clean();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let [pid] = &scratch.files_in(&host)[..] else { panic!("{:?}", scratch.files_in(&host)) };
    let report = Report::of(&scratch, &format!("{host}/{pid}/p.5.%r.%x.pb"));
    assert_eq!(report.0["pid"].to_string(), *pid);
    assert_eq!(report.list("process_list")[0]["host"], host);
    assert_eq!(scratch.files_starting("rgmon"), [""; 0]);

    let alone = rgmon(&scratch, "run -o p.%r.pb").arg(&program.path).run().assert_success();
    assert_mentions(&alone.stderr, &["%r stands for 0", "Wrote p.0.pb"]);
}

#[test]
fn ranks_that_are_given_one_name_do_not_replace_each_other() {
    let scratch = Scratch::new();
    let program = lives(&scratch);
    rgmon(&scratch, "run -q -o out.pb").arg(&program.path).run().assert_clean();
    // A second job replaces the first one's files, as a second run always has.
    for _ in 0..2 {
        let printed =
            together((0..4).map(|rank| as_rank(&scratch, rank, "-q -o out.pb", &program)));
        assert_eq!(printed.iter().filter(|it| it.contains("put %r in -o")).count(), 3);
        assert_eq!(ranks_in(&scratch, &scratch.files_starting("out.")), [0, 1, 2, 3]);
        assert_eq!(scratch.files_starting("out.").len(), 4);
    }
    // A script may have chosen a name for each rank by itself.
    for _ in 0..2 {
        as_rank(&scratch, 2, "-q -o own.pb", &program).run().assert_clean();
    }
    assert_eq!(scratch.files_starting("own"), ["own.pb"]);
}

#[test]
#[ignore = "needs root"]
fn ranks_on_several_hosts_with_equal_pids_share_a_folder() {
    let scratch = Scratch::new();
    let program = lives(&scratch);
    let on_host = |rank: u32| {
        let script = format!("hostname n{rank} && exec \"$0\" run -q \"$1\"");
        (scratch.command("unshare").args(["--uts", "--pid", "--fork", "--mount-proc", "sh", "-c"]))
            .args([script.as_ref(), RGMON.as_ref(), program.path.as_os_str()])
            .env("XDG_CACHE_HOME", scratch.tmp().join("cache"))
            .env("SLURM_PROCID", rank.to_string())
            .env("SLURM_STEP_ID", "0")
    };
    assert_eq!(together((0..8).map(on_host)), [""; 8]);
    let files = scratch.files_starting("rgmon.");
    let report = Report::of(&scratch, &files.join(" "));
    let values = |key| report.list("process_list").iter().map(|it| it[key].to_string()).collect();
    let [pids, hosts]: [BTreeSet<String>; 2] = ["pid", "host"].map(values);
    assert!(pids.len() < 8, "the PIDs were meant to repeat");
    assert_eq!((hosts.len(), files.len(), report.calls("work")), (8, 9, Some(8)));
    assert_eq!(program.gprof(scratch.files_starting("gmon.out.")).calls("work"), 8);
    assert_eq!(scratch.files().len(), 18);
}

#[test]
fn each_worker_has_its_own_calls_and_waits() {
    let scratch = Scratch::new();
    let program = lives(&scratch);
    let outcome = rgmon(&scratch, "run -q --wall").arg(&program.path).arg("workers").run();
    let outcome = outcome.assert_clean();
    assert_eq!(Report::of(&scratch, "").0["processes"], 4);
    for (worker, napped) in [(1, 0.05..0.3), (2, 0.4..0.9), (3, 0.05..0.3)] {
        let pid: u32 = outcome.number(&format!("worker{worker}"));
        let report = Report::of(&scratch, &format!("--process {pid}"));
        assert_eq!(report.calls("work"), Some(worker));
        let waited = number(&report.function("nap")["total_wait_seconds"]);
        assert!(napped.contains(&waited), "worker {worker} waited for {waited} s");
    }
}

#[test]
fn a_run_under_rgmon_merge_has_all_calls_regions_and_its_gmon_out() {
    let scratch = Scratch::new();
    let (family, other) = (lives(&scratch), scratch.build("command/guest.c").compile());
    // The shell and the lighter program end first, so the busiest has a name of its own.
    let script = "sh -c :; \"$0\" region; \"$1\" workers; \"$1\" workers; \"$1\" workers";
    let command = rgmon(&scratch, "run -q --repeat 2 sh -c").arg(script).arg(&other.path);
    command.arg(&family.path).env("RGMON_MERGE", "1").run().assert_clean();
    assert_eq!(scratch.files(), ["gmon.out", "late.gmon.out", "late.rgmon.pb", "rgmon.pb"]);
    let rows = rows(&output(&scratch, "report"));
    assert!(
        rows.iter().any(|row| row.ends_with(" nap")),
        "`lives` is not the executable: {rows:#?}"
    );
    assert_eq!(Report::of(&scratch, "--hide-module guest").calls("work"), Some(42));
    assert_eq!(Report::of(&scratch, "--hide-module lives").calls("work"), Some(6));
    assert_eq!(Report::of(&scratch, "").calls("nap"), Some(18));
    assert_eq!(Report::of(&scratch, "late.rgmon.pb").calls("work"), Some(4));
    assert_eq!(family.gprof(["gmon.out"]).calls("work"), 42);
    assert_eq!(other.gprof(["late.gmon.out"]).calls("work"), 4);
}
