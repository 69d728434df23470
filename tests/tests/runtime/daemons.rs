//! What daemons do to themselves loses no profile, and harms none of their files.

use std::fs;

use rgmon_tests::Scratch;

use crate::support::*;

#[test]
fn in_the_root_directory_files_go_to_the_starting_one() {
    each_link("steps.c", PRELOADED_AND_STATIC, |scratch, program| {
        run(program, "chdir=/ work").assert_success();
        assert_calls(scratch, program, &[("work", 1)]);
    });
}

#[test]
fn a_cleared_environment_keeps_the_settings() {
    each_link("steps.c", PRELOADED_AND_STATIC, |scratch, program| {
        let command = program.command().envs([("GMON_OUT_PREFIX", "p"), ("RGMON_FORMATS", "gmon")]);
        let pid = command.args(["clearenv", "work"]).run().assert_clean().pid;
        assert_eq!(scratch.files(), [format!("p.{pid}")]);
    });
}

#[test]
fn closed_descriptors_lose_nothing() {
    each_link("steps.c", PRELOADED_AND_STATIC, |scratch, program| {
        run(program, "work close_all chdir=/proc dump work spin=150").assert_success();
        assert_calls(scratch, program, &[("work", 2)]);
        assert_seconds(program.gprof(["gmon.out"]).seconds("spin"), 0.15);
    });
}

#[test]
fn no_message_or_profile_goes_to_a_reused_descriptor() {
    each_link("steps.c", PRELOADED_AND_STATIC, |scratch, program| {
        run(program, "work dump reuse_all=database chdir=/proc work").assert_clean();
        assert_eq!(fs::read(scratch.path("database")).unwrap(), b"");
        assert_calls(scratch, program, &[("work", 2)]);
    });
}

#[test]
fn a_message_to_a_closed_pipe_does_not_end_the_program() {
    let scratch = Scratch::new();
    let program = scratch.build("steps.c").compile();
    let (_, writer) = std::io::pipe().unwrap();
    let command = program.command().env("RGMON_HZ", "bad").configure(|command| {
        command.stderr(writer);
    });
    command.args(["chdir=/proc", "work"]).run().assert_success();
    assert_calls(&scratch, &program, &[("work", 1)]);
}

#[test]
#[ignore = "needs root"]
fn after_dropping_privileges_files_go_to_that_users_private_folder() {
    each_link("steps.c", PRELOADED_AND_STATIC, |scratch, program| {
        let outcome = run(program, &format!("work setuid={NOBODY} work spin=150"));
        let folder = fallback_folder(scratch, NOBODY);
        assert_one_message(&outcome, &["Permission denied", folder.trim_end_matches('/')]);
        assert_calls_under(&folder, scratch, program, &[("work", 2)]);
        assert_seconds(scratch.profile(folder + "rgmon.pb").self_seconds("spin"), 0.15);
    });
}

#[test]
#[ignore = "needs root"]
fn an_empty_chroot_keeps_the_profile_with_its_modules() {
    each_link("steps.c", PRELOADED_AND_STATIC, |scratch, program| {
        fs::create_dir(scratch.path("jail")).unwrap();
        run(program, "chroot=jail work spin=150").assert_success();
        assert_calls_under("jail/", scratch, program, &[("work", 1)]);
        assert_seconds(scratch.profile("jail/rgmon.pb").self_seconds("spin"), 0.15);
    });
}

#[test]
fn with_no_descriptor_to_spare_there_is_a_message() {
    each_link("steps.c", PRELOADED_AND_STATIC, |_, program| {
        assert_one_message(&run(program, "limit_files=0 work spin=30"), &["Too many open files"]);
    });
}

#[test]
fn tight_limits_on_memory_and_timers_lose_nothing() {
    each_case("steps.c", ["limit_memory=0", "limit_signals=0"], |scratch, program, limit| {
        program.run([limit, "work", "spin=150"]).assert_success();
        assert_eq!(program.gprof(["gmon.out"]).calls("work"), 1);
        assert_seconds(scratch.profile("rgmon.pb").self_seconds("spin"), 0.15);
    });
}

#[test]
fn a_sandbox_that_allows_only_what_glibc_needs_gets_its_profile() {
    each_link("sandbox.c", PRELOADED_AND_STATIC, |scratch, program| {
        run(program, "strict").assert_success();
        assert_eq!(scratch.files(), BOTH_FILES);
        assert_calls(scratch, program, &[("work", 1)]);
        assert_seconds(program.gprof(["gmon.out"]).seconds("work"), 0.1);
    });
}

#[test]
fn each_refused_system_call_is_survived() {
    use libc::*;
    let refusals: [&[c_long]; 9] = [
        &[SYS_timer_create],
        &[SYS_timer_settime, SYS_timer_delete],
        &[SYS_renameat2],
        &[SYS_rename, SYS_renameat, SYS_renameat2, SYS_link, SYS_linkat],
        &[SYS_sigaltstack, SYS_prctl],
        &[SYS_process_vm_readv, SYS_msync, SYS_mincore, SYS_madvise],
        &[SYS_getrusage, SYS_getcwd, SYS_readlink, SYS_readlinkat],
        &[SYS_fstat, SYS_newfstatat, SYS_statx],
        &[SYS_mmap, SYS_munmap, SYS_mremap],
    ];
    each_case("sandbox.c", refusals, |scratch, program, refused| {
        let numbers = refused.iter().map(c_long::to_string);
        program.command().arg("refuse").args(numbers).run().assert_success();
        assert_eq!(scratch.files(), BOTH_FILES);
        assert_calls(scratch, program, &[("work", 1)]);
        assert_seconds(program.gprof(["gmon.out"]).seconds("work"), 0.1);
    });
}
