//! No file is overwritten by surprise, and all of one program's files add up.

use std::fs;
use std::os::unix::fs::symlink;

use rgmon_tests::{Link, Scratch};

use crate::losses::{run, tree};
use crate::support::*;

#[test]
fn the_profile_before_is_kept_for_diff() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    assert_refused(rgmon(&scratch, "diff").run(), &["there is no rgmon.pb.old here"]);
    for steps in ["work=1", "work=2", "work=3"] {
        run(&scratch, &program, steps).run().assert_clean();
    }
    for _ in 0..2 {
        rgmon(&scratch, "run -q -o named.pb true").run().assert_clean();
    }
    assert_eq!(scratch.files(), ["gmon.out", "named.pb", "rgmon.pb", "rgmon.pb.old"]);
    let comparison = Report::from(rgmon(&scratch, "diff --json"));
    let calls = &comparison.function("work")["calls"];
    assert_eq!([number(&calls["old"]), number(&calls["new"])], [2.0, 3.0]);
}

#[test]
fn runs_that_overlap_keep_both_profiles() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    let mut slow = run(&scratch, &program, "work=1 wait").spawn();
    slow.read_line();
    run(&scratch, &program, "work=2").run().assert_clean();
    let kept = format!("rgmon.{}.pb", Report::of(&scratch, "").0["pid"]);
    slow.send_line("");
    assert_mentions(&slow.finish().assert_success().stderr, &[&format!("that file is now {kept}")]);
    assert_eq!(
        ["", &kept].map(|file| Report::of(&scratch, file).calls("work")),
        [Some(1), Some(2)]
    );
    assert_eq!(program.gprof(scratch.files_starting("gmon.out")).calls("work"), 3);

    scratch.clear();
    let mut all: Vec<_> = (0..4).map(|_| run(&scratch, &program, "work=5 wait").spawn()).collect();
    all.iter_mut().for_each(|running| drop(running.read_line()));
    all.iter_mut().for_each(|running| running.send_line(""));
    all.into_iter().for_each(|running| drop(running.finish().assert_success()));
    assert_eq!(
        Report::of(&scratch, &scratch.files_starting("rgmon.").join(" ")).calls("work"),
        Some(20)
    );
}

#[test]
fn a_link_to_a_descriptor_is_written_through_at_its_position() {
    let scratch = Scratch::new();
    rgmon(&scratch, "run -q true").run().assert_clean();
    symlink("/dev/stderr", scratch.path("errors")).unwrap();
    let script = "{ echo before >&2; $0 export --format dot -o errors; echo after >&2; } 2>log";
    scratch.command("sh").args(["-c", script, RGMON]).run().assert_clean();
    let log = fs::read_to_string(scratch.path("log")).unwrap();
    assert!(log.starts_with("before\ndigraph") && log.ends_with("after\n"), "{log}");
    assert!(scratch.path("errors").is_symlink());
}

#[test]
fn gprof_sums_the_files_of_a_run_a_merge_and_a_lone_process_at_any_rates() {
    let scratch = Scratch::new();
    let program = scratch.build("command/tree.c").link(Link::Archive).compile();
    run(&scratch, &program, "work=1 spin=100").run().assert_clean();
    for (folder, merge, hz) in [("merged", "1", "500"), ("alone", "0", "100")] {
        let variables = [("RGMON_DIR", folder), ("RGMON_MERGE", merge), ("RGMON_HZ", hz)];
        program.command().args(["work=1", "spin=100"]).envs(variables).run().assert_clean();
    }
    let files = ["gmon.out", "merged/gmon.out", "alone/gmon.out"];
    let apart: f64 = files.iter().map(|file| program.gprof([file]).total_seconds()).sum();
    let sum = program.gprof(files);
    assert_eq!(sum.calls("work"), 3);
    assert!(apart > 0.1 && (sum.total_seconds() - apart).abs() < 0.02);
}

#[test]
fn a_forking_server_leaves_few_files_and_each_counts_once() {
    let scratch = Scratch::new();
    let program = scratch.build("command/tree.c").link(Link::Archive).compile();
    for runs in 1..=2 {
        program.run(["serve=300"]).assert_clean();
        assert_eq!(scratch.files().len(), 2 + runs * 2 * 102);
    }
    let mut files = scratch.files_starting("rgmon.");
    files.retain(|name| name != "rgmon.pb");
    let report = Report::of(&scratch, &files.join(" "));
    assert_eq!((report.calls("work"), report.0["processes"].as_u64()), (Some(600), Some(602)));
    assert_eq!(program.gprof(scratch.files_starting("gmon.out.")).calls("work"), 600);
    output(&scratch, "export -o both.pb rgmon.rest.pb rgmon.rest.1.pb");
    assert_eq!(Report::of(&scratch, "rgmon.rest.1.pb both.pb").calls("work"), Some(400));
}

#[test]
fn dumps_long_lives_and_a_choice_of_the_users_keep_their_own_files() {
    let scratch = Scratch::new();
    let program = scratch.build("command/tree.c").link(Link::Archive).compile();
    let steps = "serve=110 fork=2 work=1000 dump fork=2 work=20000 sleep=1100";
    program.run(steps.split(' ')).assert_clean();
    assert_eq!(Report::of(&scratch, "rgmon.rest.pb").calls("work"), Some(10));
    assert_eq!(program.gprof(scratch.files_starting("gmon.out.")).calls("work"), 21_110);
    for (name, value) in [("RGMON_MERGE", "0"), ("GMON_OUT_PREFIX", "gmon.out")] {
        scratch.clear();
        program.command().arg("serve=110").env(name, value).run().assert_clean();
        assert_eq!(scratch.files_starting("gmon.out.").len(), 111);
    }
}

#[test]
fn a_merged_process_stays_one_across_an_exec_and_merging_can_be_off_above_a_job() {
    let scratch = Scratch::new();
    let program = scratch.build("command/tree.c").link(Link::Archive).compile();
    let steps = "spin=30 exec spin=30 dump failed_exec exec work=1".split(' ');
    program.command().args(steps).env("RGMON_MERGE", "1").run().assert_clean();
    let report = Report::of(&scratch, "");
    let [process] = report.list("process_list") else { panic!("{:#}", report.0["process_list"]) };
    assert_eq!(
        (&process["cpu_seconds"], process["pid"].is_u64()),
        (&report.0["cpu_seconds"], true)
    );

    scratch.clear();
    let script = "RGMON_MERGE=1 $0 work=1; sleep 0.05; RGMON_MERGE=1 $0 work=2; :";
    let jobs = scratch.command("sh").args(["-c", script]).arg(&program.path);
    jobs.env("RGMON_MERGE", "0").run().assert_success();
    assert_eq!(Report::of(&scratch, "").calls("work"), Some(2));
}
