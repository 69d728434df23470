//! Where the files go, and what happens when they cannot go there.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use rgmon_tests::{Program, Scratch};

use crate::support::*;

fn steps(scratch: &Scratch) -> Program<'_> {
    scratch.build("steps.c").compile()
}

#[test]
fn a_prefix_names_both_files_after_the_process() {
    let scratch = Scratch::new();
    let program = steps(&scratch);
    each(
        &scratch,
        [("p", "", "p"), ("sub/p", "sub", "p"), ("", "", "")],
        |(prefix, folder, stem)| {
            fs::create_dir_all(scratch.path(folder)).unwrap();
            let command = program.command().env("GMON_OUT_PREFIX", prefix);
            let pid = command.args(["work", "dump", "work"]).run().assert_clean().pid;
            assert_eq!(
                scratch.files_in(folder),
                [format!("{stem}.{pid}"), format!("rgmon.{pid}.pb")]
            );
            assert_eq!(program.gprof([format!("{prefix}.{pid}")]).calls("work"), 2);
        },
    );
}

#[test]
fn a_prefix_in_a_missing_folder_is_reported_and_the_profile_is_kept() {
    let scratch = Scratch::new();
    let program = steps(&scratch);
    let outcome = program.command().env("GMON_OUT_PREFIX", "absent/p").arg("work").run();
    assert_one_message(&outcome, &["absent", "No such file"]);
    assert_eq!(program.gprof(["gmon.out"]).calls("work"), 1);
}

#[test]
fn the_output_folder_is_created_and_fixed_at_start_up() {
    let scratch = Scratch::new();
    let program = steps(&scratch);
    let absolute = scratch.path("absolute").display().to_string();
    each(&scratch, ["out", "a/b/c/", "./with space/ü", &absolute], |folder| {
        let command = program.command().env("RGMON_DIR", folder);
        command.args(["clearenv", "chdir=..", "work"]).run().assert_clean();
        assert_eq!(scratch.files_in(folder), BOTH_FILES);
        assert_calls_under(&format!("{folder}/"), &scratch, &program, &[("work", 1)]);
    });
}

#[test]
fn a_relative_prefix_is_inside_the_output_folder() {
    let scratch = Scratch::new();
    let command = steps(&scratch).command().envs([("RGMON_DIR", "out"), ("GMON_OUT_PREFIX", "p")]);
    let pid = command.arg("work").run().assert_clean().pid;
    assert_eq!(scratch.files_in("out"), [format!("p.{pid}"), format!("rgmon.{pid}.pb")]);
}

#[test]
fn files_follow_the_current_directory() {
    let scratch = Scratch::new();
    let program = steps(&scratch);
    fs::create_dir(scratch.path("sub")).unwrap();
    run(&program, "chdir=sub work").assert_clean();
    assert_eq!(scratch.files(), ["sub"]);
    assert_calls_under("sub/", &scratch, &program, &[("work", 1)]);
}

#[test]
fn an_unwritable_directory_falls_back_to_the_starting_one() {
    let scratch = Scratch::new();
    let program = steps(&scratch);
    let start = scratch.dir().display().to_string();
    each(&scratch, ["chdir=/proc work", "chdir=gone rmdir=../gone work"], |steps| {
        fs::create_dir(scratch.path("gone")).unwrap();
        assert_one_message(&run(&program, steps), &[&start]);
        assert_calls(&scratch, &program, &[("work", 1)]);
    });
}

#[test]
fn the_last_resort_is_a_private_temporary_folder() {
    let scratch = Scratch::new();
    let program = steps(&scratch);
    let outcome = program.command().current_dir("/proc").args(["work", "dump", "work"]).run();
    let folder = fallback_folder(&scratch, current_user());
    assert_one_message(&outcome, &[folder.trim_end_matches('/')]);
    assert_eq!(fs::metadata(&folder).unwrap().mode() & 0o777, 0o700);
    assert_calls_under(&folder, &scratch, &program, &[("work", 2)]);
}

#[test]
fn a_symlink_in_place_of_the_private_folder_is_not_followed() {
    let scratch = Scratch::new();
    let folder = fallback_folder(&scratch, current_user());
    symlink(scratch.dir(), folder.trim_end_matches('/')).unwrap();
    // The file goes to the system's own temporary folder, so it needs a name that no other has.
    let variables = [("GMON_OUT_PREFIX", "symlink-test"), ("RGMON_FORMATS", "gmon")];
    let outcome = steps(&scratch).command().envs(variables).current_dir("/proc").arg("work").run();
    let elsewhere = format!("/tmp/rgmon-{}", current_user());
    assert_one_message(&outcome, &[&elsewhere]);
    fs::remove_file(format!("{elsewhere}/symlink-test.{}", outcome.pid)).unwrap();
    assert_eq!(scratch.files(), [""; 0]);
}

#[test]
fn an_unusable_output_folder_is_reported_and_the_profile_is_kept() {
    let scratch = Scratch::new();
    let program = steps(&scratch);
    each(
        &scratch,
        ["/proc/absent".into(), "file/out".into(), "x".repeat(2000)],
        |folder: String| {
            fs::write(scratch.path("file"), "").unwrap();
            let outcome = program.command().env("RGMON_DIR", &folder).arg("work").run();
            // A long name loses its middle, and leaves room for the rest.
            assert_one_message(&outcome, &[&folder[..folder.len().min(100)], "the profile is in"]);
            assert_calls(&scratch, &program, &[("work", 1)]);
        },
    );
}

#[test]
fn a_symlink_at_the_target_is_replaced_and_not_followed() {
    let scratch = Scratch::new();
    let program = steps(&scratch);
    fs::write(scratch.path("precious"), "kept").unwrap();
    symlink("precious", scratch.path("gmon.out")).unwrap();
    symlink("absent", scratch.path("rgmon.pb")).unwrap();
    run(&program, "work").assert_clean();
    assert_eq!(fs::read_to_string(scratch.path("precious")).unwrap(), "kept");
    assert_eq!(scratch.files(), ["gmon.out", "precious", "rgmon.pb"]);
    assert_calls(&scratch, &program, &[("work", 1)]);
}

#[test]
fn a_folder_at_the_target_is_left_where_it_is() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.path("gmon.out/precious")).unwrap();
    assert_one_message(&run(&steps(&scratch), "work"), &["Is a directory"]);
    assert_eq!(scratch.files_in("gmon.out"), ["precious"]);
}

#[test]
fn a_file_size_limit_keeps_the_exit_status_and_the_earlier_profile() {
    each_link("steps.c", PRELOADED_AND_STATIC, |scratch, program| {
        let outcome = run(program, "work dump limit_file_size=50 work dump");
        assert_one_message(&outcome, &["too large"]);
        assert_eq!(outcome.stdout, "dump -1 EFBIG\n");
        assert_eq!(scratch.files(), BOTH_FILES);
        assert_calls(scratch, program, &[("work", 1)]);
    });
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_keeps_the_earlier_profile_and_says_where_the_new_one_is() {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").link(rgmon_tests::Link::Shared).compile();
    let script = r#"mkdir disk && mount -t tmpfs -o size=1m none disk && cd disk && "$0" work &&
        { cat /dev/zero >filler 2>/dev/null; "$0" work=2; } && cp -r . ../after"#;
    let outcome =
        scratch.command("unshare").args(["-m", "sh", "-c", script]).arg(&program.path).run();
    let folder = fallback_folder(&scratch, 0);
    assert_one_message(&outcome, &["No space left", folder.trim_end_matches('/')]);
    assert_eq!(scratch.files_in("after"), ["filler", "gmon.out", "rgmon.pb"]);
    assert_calls_under("after/", &scratch, &program, &[("work", 1)]);
    assert_calls_under(&folder, &scratch, &program, &[("work", 2)]);
}

#[test]
fn unrelated_processes_in_one_folder_leave_one_whole_profile() {
    let scratch = Scratch::new();
    let program = steps(&scratch);
    let dumps = ["dump"; 20];
    let all: Vec<_> = (0..8).map(|_| program.command().arg("work").args(dumps).spawn()).collect();
    for running in all {
        assert_eq!(running.finish().assert_clean().stdout, "");
    }
    assert_eq!(scratch.files(), BOTH_FILES);
    assert_calls(&scratch, &program, &[("work", 1)]);
}

#[test]
fn a_name_that_another_process_with_the_same_id_wrote_is_not_overwritten() {
    let scratch = Scratch::new();
    let program = steps(&scratch);
    let command = program.command().env("GMON_OUT_PREFIX", "p");
    let mut running = command.args(["wait", "work", "dump", "work"]).spawn();
    assert_eq!(running.read_line(), "waiting");
    let pid = running.pid();
    let taken = [format!("p.{pid}"), format!("rgmon.{pid}.pb")];
    taken.iter().for_each(|name| fs::write(scratch.path(name), "theirs").unwrap());
    running.finish().assert_clean();
    assert!(taken.iter().all(|name| fs::read(scratch.path(name)).unwrap() == b"theirs"));
    assert_eq!(scratch.files().len(), 4);
    assert_eq!(program.gprof([format!("p.{pid}.1")]).calls("work"), 2);
    assert_eq!(scratch.profile(format!("rgmon.{pid}.1.pb")).calls("work"), 2);
}

#[test]
#[ignore = "needs root"]
fn containers_that_share_a_folder_and_a_process_id_sum_to_the_truth() {
    let scratch = Scratch::new();
    let program = steps(&scratch);
    let start = |_| {
        let command = scratch.command("unshare").preloaded().env("GMON_OUT_PREFIX", "p");
        command.arg("-pf").arg(&program.path).args(["work", "dump", "work"]).spawn()
    };
    for running in [0; 6].map(start) {
        running.finish().assert_clean();
    }
    assert_eq!(scratch.files().len(), 12);
    assert_eq!(program.gprof(scratch.files_starting("p.")).calls("work"), 12);
}
