//! Short-lived workers get their true share of the time, and each rank keeps its files.

use rgmon_tests::{Profile, Scratch};

use crate::support::*;

fn own_profiles(scratch: &Scratch) -> Vec<Profile> {
    let files = scratch.files_starting("rgmon.").into_iter().filter(|name| name != "rgmon.pb");
    files.map(|name| scratch.profile(name)).collect()
}

#[track_caller]
fn assert_within(share: f64, sampled: f64, truth: f64, what: &str) {
    assert_timing!(
        (sampled / truth - 1.0).abs() <= share,
        "{what}: {sampled:.3} s of {truth:.3} s"
    );
}

#[test]
fn children_of_1_3_and_30_ms_each_get_their_time_within_a_tenth() {
    each_link("workers.c", [rgmon_tests::Link::Preloaded], |scratch, program| {
        let outcome = run(program, "timed 500 1 3 30").assert_clean();
        let profiles = own_profiles(scratch);
        let flat = program.gprof(scratch.files_starting("gmon.out."));
        for function in ["for_1_ms", "for_3_ms", "for_30_ms"] {
            assert_eq!(profiles.iter().map(|profile| profile.calls(function)).sum::<u64>(), 500);
            // The true time includes that of the hook, which has a new arc to add in each child.
            let sampled = profiles.iter().map(|profile| profile.seconds_under(function)).sum();
            assert_within(0.1, sampled, outcome.number(function), function);
            // Each `gmon.out` holds whole ticks of 10 ms, which adds a chance error of its own.
            assert_within(0.5, flat.seconds(function), outcome.number(function), "gprof");
        }
    });
}

#[test]
fn merged_children_get_their_time_in_both_files() {
    each_link("workers.c", PRELOADED_AND_STATIC, |scratch, program| {
        let command = program.command().args(["timed", "500", "1", "3"]).env("RGMON_MERGE", "1");
        let outcome = command.run().assert_clean();
        let (profile, flat) = (scratch.profile("rgmon.pb"), program.gprof(["gmon.out"]));
        for function in ["for_1_ms", "for_3_ms"] {
            assert_within(0.1, profile.seconds_under(function), outcome.number(function), function);
            assert!((flat.seconds(function) - profile.self_seconds(function)).abs() < 0.011);
        }
    });
}

#[test]
fn workers_that_are_new_programs_get_their_time_too() {
    each_link("workers.c", [rgmon_tests::Link::Preloaded], |scratch, program| {
        let outcome = program
            .command()
            .args(["spawned", "300"])
            .env("GMON_OUT_PREFIX", "p")
            .run()
            .assert_clean();
        let truth = outcome.stdout.lines().map(|line| line.parse::<f64>().unwrap()).sum();
        let sampled = own_profiles(scratch).iter().map(|it| it.seconds_under("for_3_ms")).sum();
        // They share no balance, and beside another test they tend to start in step with the tick.
        assert_within(0.5, sampled, truth, "for_3_ms");
    });
}

#[test]
fn a_process_with_a_rank_also_writes_the_pid_names_and_says_who_it_is() {
    let variables = ["PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    each_case("steps.c", variables, |scratch, program, variable| {
        for rank in 0..2 {
            let command = program.command().args(["other", "reset", "work=3"]);
            let command = command.env("SLURM_STEP_ID", "0");
            let pid = command.env(variable, rank.to_string()).run().assert_clean().pid;
            let own = scratch.profile(format!("rgmon.{pid}.pb"));
            assert_eq!([own.note::<u32>("rank"), own.note("parent")], [rank, std::process::id()]);
            assert_eq!(own.note::<String>("host"), host.trim());
            assert!((1..own.raw.time_nanos).contains(&own.note("started_ns")));
        }
        assert_eq!(scratch.files().len(), 6);
        assert_eq!(program.gprof(scratch.files_starting("gmon.out.")).calls("work"), 6);
    });
}

#[test]
#[ignore = "needs root"]
fn ranks_with_equal_pids_on_several_hosts_share_a_folder() {
    const JOB: &str = r#"for rank in $(seq 0 23); do
        unshare --pid --uts --fork sh -c "echo n$rank >/proc/sys/kernel/hostname
            PMI_RANK=$rank $0 sleep=100 work=5; true" &
    done; wait"#;
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").link(rgmon_tests::Link::Static).compile();
    each(&scratch, ["0", "1"], |merge| {
        let job = scratch.command("sh").args(["-c", JOB]).arg(&program.path);
        job.env("RGMON_MERGE", merge).run().assert_clean();
        if merge == "1" {
            assert_eq!(scratch.files(), BOTH_FILES);
            return assert_calls(&scratch, &program, &[("work", 120)]);
        }
        assert_eq!(program.gprof(scratch.files_starting("gmon.out.")).calls("work"), 120);
        let profiles = own_profiles(&scratch);
        let mut hosts: Vec<(u32, String)> =
            profiles.iter().map(|profile| (profile.note("rank"), profile.note("host"))).collect();
        hosts.sort();
        assert_eq!(hosts, (0..24).map(|rank| (rank, format!("n{rank}"))).collect::<Vec<_>>());
        assert!(profiles.iter().all(|it| it.note::<u32>("pid") == profiles[0].note::<u32>("pid")));
    });
}
