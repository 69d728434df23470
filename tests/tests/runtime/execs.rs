//! `exec` keeps the profile so far, and hands nothing of the profiler to the new program.

use rgmon_tests::{Link, Outcome, Program, Scratch};

use crate::support::*;

const FUNCTIONS: [&str; 9] =
    ["execl", "execlp", "execle", "execv", "execvp", "execve", "execvpe", "execveat", "fexecve"];

/// Has `program` execute a plain build, and asserts that it finds what it would without profiling.
fn execute_plain(scratch: &Scratch, program: &Program, function: &str, setup: &str) -> Outcome {
    let path = scratch.bin().join("plain");
    if !path.exists() {
        scratch.build("execs.c").link(Link::Plain).name("plain").compile();
    }
    let searches = ["execlp", "execvp", "execvpe"].contains(&function);
    let target = if searches { "plain" } else { path.to_str().unwrap() };
    let [expected, outcome] = [&Program::new(scratch, &path, Link::Plain), program].map(|it| {
        let command = it.command().env("PATH", scratch.bin()).env("PASSED", "by inheritance");
        command.args([function, target, setup]).run().assert_clean()
    });
    assert!(expected.stdout.contains("argument b c"));
    assert_eq!(outcome.stdout, expected.stdout);
    outcome
}

#[test]
fn every_exec_function_writes_the_profile_and_stops_the_timer() {
    each_case("execs.c", FUNCTIONS, |scratch, program, function| {
        let pid = execute_plain(scratch, program, function, "").pid;
        assert_eq!(scratch.files(), [format!("gmon.out.{pid}.1"), format!("rgmon.{pid}.1.pb")]);
        assert_eq!(program.gprof([format!("gmon.out.{pid}.1")]).calls("first"), 1);
    });
}

#[test]
fn the_new_program_inherits_the_programs_own_signal_state() {
    each_case("execs.c", ["block", "ignore", "thread"], |scratch, program, setup| {
        let pid = execute_plain(scratch, program, "execv", setup).pid;
        assert_eq!(scratch.profile(format!("rgmon.{pid}.1.pb")).calls("first"), 1);
    });
}

#[test]
fn a_forked_child_that_executes_keeps_its_calls() {
    each_link("execs.c", PRELOADED_AND_STATIC, |scratch, program| {
        execute_plain(scratch, program, "execv", "fork");
        assert_eq!(program.gprof(scratch.files_starting("gmon.out.")).calls("first"), 2);
    });
}

#[test]
fn the_file_written_at_exec_replaces_earlier_dumps_and_leaves_room_for_the_next_program() {
    each_link("execs.c", PRELOADED_AND_STATIC, |scratch, program| {
        let command = program.command().env("GMON_OUT_PREFIX", "p");
        let pid = command.arg("execv").arg(&program.path).arg("dump").run().assert_clean().pid;
        let files = scratch.files_starting("p.");
        assert_eq!(files, [format!("p.{pid}"), format!("p.{pid}.1")]);
        let sum = program.gprof(files);
        assert_eq!([sum.calls("first"), sum.calls("second")], [1, 1]);
    });
}

#[test]
fn a_childs_exec_leaves_the_files_that_the_family_shares() {
    each_link("steps.c", PRELOADED_AND_STATIC, |scratch, program| {
        // Here the parent dies with no profile, so the child is the last writer.
        run(program, "fork_and_die work dump exec=/bin/true");
        assert_calls(scratch, program, &[("work", 1)]);
        assert_eq!(scratch.files_starting("gmon.out.").len(), 1);
    });
}

#[test]
fn after_a_failed_exec_profiling_goes_on() {
    each_case("execs.c", ["execl", "execvp", "execve"], |scratch, program, function| {
        let outcome = program.run([function, "/absent"]).assert_clean();
        assert_eq!(outcome.number::<i32>("errno"), libc::ENOENT);
        assert_eq!(scratch.files(), BOTH_FILES);
        assert_calls(scratch, program, &[("first", 1), ("second", 1)]);
        assert_seconds(program.gprof(["gmon.out"]).seconds("second"), 0.2);
    });
}

#[test]
fn a_script_without_an_interpreter_line_still_runs_through_execvp() {
    use std::os::unix::fs::PermissionsExt;

    each_link("execs.c", PRELOADED_AND_STATIC, |scratch, program| {
        // Written by a shell, as a file that this process had open might be busy in a fork of it.
        scratch.command("sh").args(["-c", "echo 'echo \"$3\"' >script"]).run().assert_clean();
        std::fs::set_permissions(scratch.path("script"), PermissionsExt::from_mode(0o755)).unwrap();
        assert_eq!(run(program, "execvp ./script").assert_clean().stdout, "b c\n");
    });
}
