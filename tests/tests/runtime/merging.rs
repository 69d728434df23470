//! Under `RGMON_MERGE`, a whole family leaves two files, and no call is lost.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;

use rgmon_tests::{Link, Program, Run, Scratch, pprof};

use crate::support::*;

fn merging(program: &Program, arguments: &str) -> Run {
    program.command().args(arguments.split(' ')).env("RGMON_MERGE", "1")
}

/// The `process` notes of the sum, each split into its fields.
fn processes_apart(scratch: &Scratch) -> Vec<Vec<String>> {
    let raw = scratch.profile("rgmon.pb").raw;
    let notes = raw.comment.iter().map(|&index| raw.text(index));
    let split =
        |note: String| Some(note.strip_prefix("process=")?.split(',').map(Into::into).collect());
    notes.filter_map(split).collect()
}

#[test]
fn workers_that_end_at_once_in_any_way_leave_two_files_with_every_call() {
    each_case("workers.c", ["exit", "_exit", "abort", "exec", "chdir"], |scratch, program, how| {
        let count = if how == "exit" { 300 } else { 30 };
        let folder = if how == "chdir" { "inner/" } else { "" };
        fs::create_dir_all(scratch.path(folder)).unwrap();
        let command = merging(program, &format!("burst {count} {how}"));
        command.current_dir(scratch.path(folder)).run().assert_clean();
        assert_eq!(scratch.files_in(folder), BOTH_FILES);
        assert_calls_under(
            folder,
            scratch,
            program,
            &[("work", 100 * count), ("in_parent", count)],
        );
        let sum = scratch.profile(format!("{folder}rgmon.pb"));
        assert_eq!(sum.note::<u64>("processes"), count + 1);
        assert!(sum.raw.sample.len() < 600, "the sum grows with each worker");
    });
}

#[test]
#[ignore = "needs root"]
fn workers_of_several_users_add_to_one_sum() {
    each_link("workers.c", PRELOADED_AND_STATIC, |scratch, program| {
        fs::set_permissions(scratch.dir(), PermissionsExt::from_mode(0o777)).unwrap();
        merging(program, "burst 30 setuid").run().assert_clean();
        assert_eq!(scratch.files(), BOTH_FILES);
        assert_calls(scratch, program, &[("work", 3000)]);
    });
}

#[test]
fn a_worker_that_is_killed_in_mid_merge_leaves_whole_files() {
    each_link("workers.c", [Link::Preloaded], |scratch, program| {
        let mut server = merging(program, "killed 30").spawn();
        for started in 1..=30 {
            let survivors: u64 = server.read_line()["survivors ".len()..].trim().parse().unwrap();
            let (sum, flat) = (scratch.profile("rgmon.pb"), program.gprof(["gmon.out"]));
            let merged: u64 = sum.note("processes");
            assert!((survivors..=started).contains(&merged));
            assert_eq!([sum.calls("target_0"), sum.calls("target_19")], [1000 * merged; 2]);
            assert_eq!(flat.calls("target_0"), flat.calls("target_19"));
            assert!((1000 * survivors..=1000 * merged).contains(&flat.calls("target_0")));
            assert!(started < 30 || survivors < 28, "hardly any worker was killed");
            server.send_line("");
        }
        server.finish().assert_clean();
        assert_eq!(scratch.files(), BOTH_FILES);
    });
}

#[test]
fn each_write_replaces_what_the_process_added_before() {
    let cases = [
        ("work=3 dump work=4 dump dump other", [7, 1], 1),
        ("work=3 dump reset other=2", [0, 2], 1),
        ("work=3 dump fork work=4 dump other=2", [7, 2], 2),
        ("work=3 cleanup monstartup other=2", [0, 2], 1),
    ];
    each_case("steps.c", cases, |scratch, program, (steps, [work, other], processes)| {
        merging(program, steps).run().assert_clean();
        assert_eq!(scratch.files(), BOTH_FILES);
        assert_calls(scratch, program, &[("work", work), ("other", other)]);
        assert_eq!(scratch.profile("rgmon.pb").note::<usize>("processes"), processes);
        assert_eq!(processes_apart(scratch).len(), 1);
    });
}

#[test]
fn regions_a_prefix_and_a_folder_keep_their_meaning() {
    each_link("steps.c", PRELOADED_AND_STATIC, |scratch, program| {
        let command = merging(program, "other begin=r work=2 fork work=5 end=r other");
        command.env("RGMON_DIR", "out").env("GMON_OUT_PREFIX", "p").run().assert_clean();
        assert_eq!(scratch.files_in("out"), ["p", "r.p", "r.rgmon.pb", "rgmon.pb"]);
        let (region, whole) = (program.gprof(["out/r.p"]), scratch.profile("out/rgmon.pb"));
        assert_eq!([region.calls("work"), region.calls("other"), whole.calls("other")], [7, 0, 2]);
    });
}

#[test]
fn a_damaged_or_foreign_file_is_kept_under_another_name_with_a_message() {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    program.run(["other"]).assert_clean();
    let unmerged = BOTH_FILES.map(|name| fs::read(scratch.path(name)).unwrap());
    let damages = ["unmerged", "text", "empty", "cut", "flipped"];
    each(&scratch, pairs(0..2, damages), |(which, damage)| {
        let mut running = merging(&program, "other=2 dump wait work=3").spawn();
        running.read_line();
        let name = BOTH_FILES[which];
        let mut bytes = fs::read(scratch.path(name)).unwrap();
        match damage {
            "unmerged" => bytes.clone_from(&unmerged[which]),
            "text" => bytes = b"notes of my own\n".into(),
            "empty" => bytes.clear(),
            "cut" => bytes.truncate(bytes.len() - 3),
            _ => bytes[200] ^= 4,
        }
        fs::write(scratch.path(name), &bytes).unwrap();
        running.send_line("");
        let said = running.finish().assert_success().stderr;
        assert!(said.contains(&format!("{name} is damaged")), "{said}");
        assert!(said.contains(&format!("it is now {name}.~1~")), "{said}");
        assert_eq!(fs::read(scratch.path(format!("{name}.~1~"))).unwrap(), bytes);
        assert_calls(&scratch, &program, &[("other", 2), ("work", 3)]);
    });
}

#[test]
fn an_earlier_run_is_set_aside_but_the_runs_of_one_script_add_up() {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").link(Link::Static).compile();
    merging(&program, "work=2").run().assert_clean();
    let said = merging(&program, "work=3").run().assert_success().stderr;
    assert!(said.contains("rgmon.pb is from an earlier run; it is now rgmon.pb.~1~"), "{said}");
    assert!(said.contains("gmon.out is from an earlier run"), "{said}");
    assert_calls(&scratch, &program, &[("work", 3)]);
    assert_eq!(program.gprof(["gmon.out.~1~"]).calls("work"), 2);

    scratch.clear();
    let second = scratch.build("workers.c").link(Link::Static).compile();
    let script =
        scratch.command("sh").args(["-c", "$0 work=2; $1 burst 2; $0 work=3; $1 burst 1; :"]);
    script.args([&program.path, &second.path]).env("RGMON_MERGE", "1").run().assert_clean();
    let name = format!("gmon.out.{}", second.path.file_name().unwrap().display());
    assert_eq!(scratch.files(), ["gmon.out", &name, "rgmon.pb"]);
    assert_eq!(
        [program.gprof(["gmon.out"]).calls("work"), second.gprof([name]).calls("work")],
        [5, 300]
    );
    assert_eq!(scratch.profile("rgmon.pb").calls("work"), 305);
}

#[test]
#[ignore = "needs pprof"]
fn runs_at_other_addresses_add_up_with_their_ranks_and_library_calls_for_pprof() {
    let scratch = Scratch::new();
    let program =
        scratch.build("steps.c").link(Link::Shared).flags(["-g", "-fPIE", "-pie"]).compile();
    let job = "for rank in 0 1 2; do PMI_RANK=$rank $0 work=$((rank + 1)) sleep spin=30; done; :";
    let command = scratch.command("sh").args(["-c", job]).arg(&program.path);
    command.envs([("RGMON_MERGE", "1"), ("RGMON_LIB_CALLS", "usleep")]).run().assert_clean();
    assert_calls(&scratch, &program, &[("work", 6)]);
    assert_eq!(scratch.profile("rgmon.pb").calls("usleep"), 3);
    assert_eq!(
        processes_apart(&scratch).iter().map(|it| &*it[2]).collect::<Vec<_>>(),
        ["0", "1", "2"]
    );

    let arguments = ["-sample_index=calls", "-tags", "-focus=^work$", "rgmon.pb"];
    let tags = scratch.command(pprof()).args(arguments).run().assert_success().stdout;
    let ranks: Vec<_> =
        tags.lines().skip_while(|line| !line.contains("rank:")).skip(1).take(3).collect();
    let calls_and_rank = |line: &str| {
        (line.trim()[..1].to_owned(), line.rsplit(' ').next().unwrap()[..1].to_owned())
    };
    let expected =
        [("3", "2"), ("2", "1"), ("1", "0")].map(|(calls, rank)| (calls.into(), rank.into()));
    assert_eq!(ranks.into_iter().map(calls_and_rank).collect::<Vec<_>>(), expected, "{tags}");
}

#[test]
fn a_process_that_cannot_merge_writes_its_own_files_and_says_why() {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    each(&scratch, ["link", "folder", "locked"], |obstacle| {
        let path = scratch.path("rgmon.pb");
        let mut _held = None;
        match obstacle {
            "link" => std::os::unix::fs::symlink("elsewhere", &path).unwrap(),
            "folder" => fs::create_dir(&path).unwrap(),
            _ => _held
                .insert(File::create(scratch.path(".rgmon-rgmon.pb.lock")).unwrap())
                .lock()
                .unwrap(),
        }
        let outcome = merging(&program, "work=3").run().assert_success();
        assert!(outcome.stderr.contains("cannot merge into rgmon.pb: "), "{}", outcome.stderr);
        let own = [format!("gmon.out.{}", outcome.pid), format!("rgmon.{}.pb", outcome.pid)];
        assert!(own.iter().all(|name| scratch.path(name).exists()) && scratch.files().len() == 3);
        assert_eq!(scratch.profile(&own[1]).calls("work"), 3);
    });
}

#[test]
fn the_sum_is_named_for_the_program_behind_a_wrapper_and_keeps_the_parent_apart() {
    let scratch = Scratch::new();
    let wrapper = scratch.build("steps.c").link(Link::Plain).compile();
    let program = scratch.build("workers.c").compile();
    let script = scratch.command("sh").args(["-c", "RGMON_ALWAYS=1 $0 spin; $1 burst 200; :"]);
    let script = script.args([&wrapper.path, &program.path]).preloaded();
    script.env("RGMON_MERGE", "1").run().assert_clean();
    assert_eq!(scratch.files(), BOTH_FILES);
    assert_calls(&scratch, &program, &[("work", 20_000)]);
    let sum = scratch.profile("rgmon.pb");
    assert_eq!(sum.modules[0].path, program.path);
    assert!(sum.note::<String>("command").ends_with("burst 200"));
    let apart = processes_apart(&scratch);
    assert!(apart.len() == 2 && apart[1][6].ends_with("burst 200"), "{apart:?}");
}
