//! Under `rgmon run`, each process is in the result once, or the user is told where it is.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use rgmon_cli::live::listener;
use rgmon_common::hand_in::{self, PROFILE};
use rgmon_common::request::Reply;
use rgmon_tests::{Link, Program, Run, Scratch, wait_until};
use rustix::fs::{MemfdFlags, memfd_create};

use crate::support::*;
use crate::synthetic::Synthetic;

pub fn tree(scratch: &Scratch) -> Program<'_> {
    scratch.build("command/tree.c").link(Link::Glibc).compile()
}

pub fn run(scratch: &Scratch, program: &Program, steps: &str) -> Run {
    rgmon(scratch, "run -q").arg(&program.path).args(steps.split(' '))
}

/// The script gets the program as `$0`, and the command as `$1`.
fn run_script(scratch: &Scratch, program: &Program, script: &str) -> Run {
    rgmon(scratch, "run -q sh -c").arg(script).arg(&program.path).arg(RGMON)
}

/// The calls of `work` in the only pair of files.
#[track_caller]
fn assert_result(scratch: &Scratch, program: &Program, calls: u64) {
    assert_eq!(scratch.files(), ["gmon.out", "rgmon.pb"]);
    assert_eq!(Report::of(scratch, "").calls("work"), Some(calls));
    assert_eq!(program.gprof(["gmon.out"]).calls("work"), calls);
    scratch.clear();
}

#[test]
fn a_job_may_clear_its_temporary_folder_and_set_any_variables() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    for script in [
        "rm -rf \"$TMPDIR\"/rgmon-run-*; $0 work=1; $0 work=2",
        "RGMON_MERGE=1 $0 work=1; sleep 0.05; RGMON_MERGE=1 $0 work=2",
        "RGMON_MERGE=0 $0 work=1; GMON_OUT_PREFIX=own RGMON_DIR=d RGMON_FORMATS=gmon $0 work=2",
    ] {
        run_script(&scratch, &program, script).run().assert_clean();
        assert_result(&scratch, &program, 3);
    }
}

#[test]
fn a_sandbox_that_kills_for_a_socket_is_given_none() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    run(&scratch, &program, "work=1 dump sandbox work=2 dump serve=150 exec work=4")
        .run()
        .assert_clean();
    assert_result(&scratch, &program, 157);
}

#[test]
#[ignore = "needs root"]
fn a_program_may_change_its_user_root_mounts_and_network() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    for steps in [
        "work=1 dump chroot=/proc setuid=65534 work=2",
        "work=1 dump own_network setuid=65534 work=2",
    ] {
        run(&scratch, &program, steps).run().assert_clean();
        assert_result(&scratch, &program, 3);
    }
    // With both sockets hidden, it leaves a file, which the command takes in.
    let hidden = "unshare -mn sh -c 'rm ${RGMON_RUN##*:}; $0 work=1 dump work=2' $0";
    let outcome = run_script(&scratch, &program, hidden).run().assert_success();
    assert_mentions(&outcome.stderr, &["cannot reach `rgmon run`; the profile is in"]);
    assert_result(&scratch, &program, 3);

    let outcome = run(&scratch, &program, "work=1 own_network chroot=/proc work=2").run();
    assert_mentions(&outcome.stderr, &["cannot reach `rgmon run`", "no other folder"]);
    let report = Report::of(&scratch, "");
    assert_eq!(report.list("cut_short"), [report.0["pid"].clone()]);
}

#[test]
fn functions_keep_their_names_when_the_file_is_removed_overwritten_or_in_memory() {
    let scratch = Scratch::new();
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let program = scratch.build("command/tree.c").link(Link::Glibc).flags([flags]).compile();
        for script in [
            "cp $0 copy; ./copy work=3; rm copy",
            "cp $0 copy; ./copy work=3 sleep=300; cat /bin/true >copy; rm copy",
            "cp $0 copy; ./copy exec_from_memory work=3 spin=30",
        ] {
            run_script(&scratch, &program, script).run().assert_clean();
            assert_result(&scratch, &program, 3);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn a_program_that_exists_only_in_its_namespace_keeps_its_names() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    let inside =
        "mount -t tmpfs none /mnt && cp $0 /mnt/copy && /mnt/copy work=3 sleep=300 && umount /mnt";
    rgmon(&scratch, "run -q unshare -mn sh -c").arg(inside).arg(&program.path).run().assert_clean();
    assert_result(&scratch, &program, 3);
}

#[test]
fn a_run_inside_a_run_is_in_both_results() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    let outcome =
        run_script(&scratch, &program, "$0 work=1; $1 run -q $0 work=2").run().assert_success();
    assert_mentions(&outcome.stderr, &["another run wrote rgmon.pb during this one"]);
    let [inner, outer] = &scratch.files_starting("rgmon.")[..] else { panic!("{outcome}") };
    let calls = |files: &str| Report::of(&scratch, files).calls("work").unwrap();
    assert_eq!([calls(inner), calls(outer), calls(&format!("{inner} {outer}"))], [2, 3, 3]);
}

#[test]
fn an_unseen_end_loses_little_and_is_reported() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    for (ending, status, signal) in
        [("raise=9", None, Some("SIGKILL")), ("raw_exit", Some(0), None)]
    {
        run(&scratch, &program, &format!("work=5 spin=700 {ending}")).run();
        let report = Report::of(&scratch, "");
        assert_eq!(
            (report.0["exit_status"].as_u64(), report.0["signal"].as_str()),
            (status, signal)
        );
        assert_eq!(report.calls("work"), Some(5));
        assert!(number(&report.0["cpu_seconds"]) >= 0.45, "{}", report.0["cpu_seconds"]);
        assert_mentions(
            &output(&scratch, "report"),
            &[&format!("(pid {}) ended without", report.0["pid"])],
        );
    }
    for (steps, status, signal) in
        [("failed_exec exit=3", Some(3), None), ("abort", None, Some("SIGABRT"))]
    {
        run(&scratch, &program, steps).run();
        let report = Report::of(&scratch, "");
        assert_eq!(
            (report.0["exit_status"].as_u64(), report.0["signal"].as_str()),
            (status, signal)
        );
        assert!(report.list("cut_short").is_empty());
    }
}

#[test]
fn no_program_waits_for_a_command_that_is_stopped_or_gone() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    // More children end than the socket can queue.
    let mut running = run(&scratch, &program, "wait serve=800 wait").spawn();
    running.read_line();
    running.signal(libc::SIGSTOP);
    running.send_line("");
    running.read_line();
    running.signal(libc::SIGCONT);
    running.send_line("");
    running.finish().assert_clean();
    assert_result(&scratch, &program, 800);

    let mut running = run(&scratch, &program, "work=1 wait work=2").spawn();
    running.read_line();
    running.signal(libc::SIGKILL);
    let state = || fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
    wait_until("the command has gone", || {
        state().contains("zombie") && state().contains("Threads:\t1\n")
    });
    running.send_line("");
    wait_until("the program has written", || !scratch.files_starting("rgmon.").is_empty());
    assert_eq!(Report::of(&scratch, &scratch.files_starting("rgmon.")[0]).calls("work"), Some(3));
}

#[test]
fn a_stranger_is_not_heard_and_a_large_or_damaged_profile_is_refused() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    let mut running = run_script(&scratch, &program, "echo $RGMON_RUN; $0 work=3 wait").spawn();
    let variable = running.read_line();
    let run = hand_in::Run::parse(&variable).unwrap();
    running.read_line();
    let sound = Synthetic::new().process(5, "n1", 1).calls("main", "work", 1000).raw.encode();
    let address = SocketAddr::from_abstract_name(run.socket_name()).unwrap();
    let _silent = UnixStream::connect_addr(&address).unwrap();
    let whole = sound.len() as u64;
    for (token, size) in [(run.token ^ 1, whole), (run.token, whole - 9), (run.token, 1 << 40)] {
        let mut file = File::from(memfd_create("profile", MemfdFlags::CLOEXEC).unwrap());
        file.write_all(&sound).and_then(|()| file.set_len(size)).unwrap();
        let reply = Reply { status: PROFILE, token }.to_bytes();
        listener::send(UnixStream::connect_addr(&address).unwrap(), &reply, file.as_fd()).unwrap();
    }
    running.send_line("");
    let said = running.finish().assert_success().stderr;
    assert_mentions(&said, &["is refused: it is damaged", "claims 1099511627776 bytes"]);
    assert_eq!(said.lines().count(), 2, "{said}");
    assert_result(&scratch, &program, 3);
}

#[test]
fn a_daemon_writes_beside_the_result_and_counts_once_with_it() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    let mut running =
        run(&scratch, &program, "work=1 fork=4 work=2 dump wait work=4 leave").spawn();
    wait_until("the run has ended", || scratch.path("gmon.out").exists());
    assert!(Report::of(&scratch, "").list("cut_short").is_empty());
    running.send_line("");
    wait_until("the daemon has written", || scratch.files_starting("rgmon.").len() == 2);
    assert_eq!(
        Report::of(&scratch, &scratch.files_starting("rgmon.").join(" ")).calls("work"),
        Some(7)
    );
    assert_mentions(
        &running.finish().stderr,
        &[&format!("it writes to {}", scratch.dir().display())],
    );
}

#[test]
fn a_static_program_behind_a_wrapper_leaves_its_own_file() {
    let scratch = Scratch::new();
    let program = scratch.build("command/tree.c").link(Link::Glibc).flags(["-static"]).compile();
    let outcome = run_script(&scratch, &program, "$0 work=3; :").run().assert_success();
    let files = scratch.files_starting("gmon.out.");
    assert_mentions(&outcome.stderr, &["ran on glibc's runtime", &files[0]]);
    assert_eq!(program.gprof(files).calls("work"), 3);
}

#[test]
fn a_checkpoint_from_before_a_reset_does_not_outlive_it() {
    let scratch = Scratch::new();
    run(&scratch, &tree(&scratch), "doomed=5 spin=400 reset raise=9").run();
    assert_eq!(Report::of(&scratch, "").names(), [""; 0]);
}

#[test]
fn a_child_that_can_neither_write_nor_say_so_is_named() {
    let scratch = Scratch::new();
    run(&scratch, &tree(&scratch), "work=1 fork=3 mute no_files work=2").run().assert_clean();
    let report = Report::of(&scratch, "");
    assert_eq!((report.calls("work"), report.list("missing").len()), (Some(1), 1));
    let named = format!("1 process (pid {}) is missing", report.list("missing")[0]);
    assert_mentions(&output(&scratch, "report"), &[&named]);
}

#[test]
fn children_with_no_call_and_no_sample_are_in_the_result() {
    let scratch = Scratch::new();
    let script = "for i in $(seq 50); do (:); done";
    rgmon(&scratch, "run -q sh -c").arg(script).run().assert_clean();
    assert_eq!(Report::of(&scratch, "").0["processes"], 52);
}

#[test]
fn a_child_that_crashes_is_named_and_fails_the_gate() {
    let scratch = Scratch::new();
    let program = tree(&scratch);
    for steps in ["fork=2 spin=100 raise=15", "fork=1 raise=11"] {
        run(&scratch, &program, steps).run().assert_clean();
    }
    let named = format!("1 process (pid {}) crashed", Report::of(&scratch, "").list("crashed")[0]);
    assert_mentions(&output(&scratch, "report"), &[&named]);
    assert_refused(rgmon(&scratch, "diff --fail-above 1000").run(), &["of the new run crashed"]);
    output(&scratch, "diff rgmon.pb rgmon.pb --fail-above 1000");
}

#[test]
fn a_reset_forgets_the_waits_before_it() {
    let scratch = Scratch::new();
    let command = rgmon(&scratch, "run -q --wall").arg(&tree(&scratch).path);
    command.args(["sleep=600", "reset", "sleep=200"]).run().assert_clean();
    let waited = number(&Report::of(&scratch, "").0["wait_seconds"]);
    assert!((0.15..0.45).contains(&waited), "{waited} s");
}
