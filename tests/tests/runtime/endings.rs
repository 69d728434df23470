//! However a program ends, it leaves its profile, and the wait status that a plain build gives.

use std::os::unix::process::{CommandExt, ExitStatusExt};

use rgmon_tests::{Link, Outcome, Program, Scratch};

use crate::support::*;

fn end(program: &Program, mode: &str) -> Outcome {
    let restore_defaults = || {
        for signal in 1..libc::SIGRTMAX() {
            // SAFETY: the default action needs no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        Ok(())
    };
    // A shell may have left SIGINT or SIGHUP ignored for the whole test run.
    let command = program.command().args(mode.split(' ')).configure(|command| {
        // SAFETY: the closure makes only async-signal-safe calls.
        unsafe { command.pre_exec(restore_defaults) };
    });
    command.run()
}

fn assert_endings(modes: &[impl AsRef<str> + std::fmt::Debug], last_words: u64) {
    each_link("endings.c", PRELOADED_AND_STATIC, |scratch, program| {
        let plain = scratch.build("endings.c").link(Link::Plain).compile();
        each(scratch, modes, |mode| {
            let [expected, outcome] = [&plain, program].map(|it| end(it, mode.as_ref()));
            assert_eq!(expected.stdout, "");
            assert_eq!(outcome.status, expected.status, "{outcome}");
            assert!(!outcome.stderr.contains("rgmon: "), "{outcome}");
            assert_eq!(scratch.files(), BOTH_FILES);
            assert_eq!(program.gprof(["gmon.out"]).calls("work"), 3);
            let profile = scratch.profile("rgmon.pb");
            assert_eq!([profile.calls("work"), profile.calls("last_words")], [3, last_words]);
        });
    });
}

#[test]
fn exits() {
    assert_endings(&["return", "exit", "_exit", "_Exit", "quick_exit", "err", "exit_in_thread"], 0);
}

#[test]
fn many_threads_may_exit_at_once() {
    assert_endings(&["exit_on_all_threads"; 10], 0);
}

#[test]
fn exit_handlers_and_the_last_thread_are_counted() {
    assert_endings(&["atexit", "at_quick_exit", "last_thread"], 1);
}

#[test]
fn aborts() {
    assert_endings(&["abort", "assert", "abort_blocked", "abort_ignored"], 0);
}

#[test]
fn crashes() {
    assert_endings(
        &["crash", "null_call", "divide", "trap", "breakpoint", "bus", "broken_pipe"],
        0,
    );
}

#[test]
fn crashes_in_threads() {
    assert_endings(&["crash_in_thread", "crash_on_all_threads"], 0);
}

#[test]
fn stack_overflows() {
    assert_endings(&["overflow", "overflow_in_thread"], 0);
}

#[test]
fn crashes_with_the_signal_blocked_or_ignored() {
    assert_endings(&["crash_blocked", "crash_ignored"], 0);
}

#[test]
fn crashes_that_the_programs_handler_never_sees() {
    assert_endings(&["crash_blocked_beside_handler", "overflow_beside_handler"], 0);
}

#[test]
fn endings_with_nothing_to_spare() {
    assert_endings(&["abort_on_small_stack", "no_descriptor", "no_memory", "raw_exit"], 0);
}

#[test]
fn endings_that_pass_through_the_programs_own_handler() {
    let modes = [
        "abort_handled",
        "reset_and_raise",
        "reset_and_crash",
        "default_and_raise",
        "exit_in_handler",
        "crash_in_handler",
    ];
    assert_endings(&modes, 1);
}

#[test]
fn every_signal_whose_default_is_to_end_the_process() {
    use libc::*;
    let others =
        [SIGKILL, SIGUSR1, SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH];
    let signals = (1..32).filter(|signal| !others.contains(signal)).chain([SIGRTMIN(), SIGRTMAX()]);
    assert_endings(&signals.map(|signal| format!("kill {signal}")).collect::<Vec<_>>(), 0);
}

#[test]
fn signals_that_are_ignored_by_default_stay_so() {
    let signals = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];
    each_case("endings.c", signals, |_, program, signal| {
        assert_eq!(
            run(program, &format!("raise {signal}")).assert_clean().stdout,
            "still running\n"
        );
    });
}

#[test]
fn an_idle_program_that_is_terminated_keeps_its_time() {
    each_link("steps.c", Link::ALL, |_, program| {
        let mut running = program.command().args(["spin=150", "wait", "wait"]).spawn();
        assert_eq!(running.read_line(), "waiting");
        running.signal(libc::SIGTERM);
        assert_eq!(running.finish().status.signal(), Some(libc::SIGTERM));
        assert_seconds(program.gprof(["gmon.out"]).seconds("spin"), 0.15);
    });
}

#[test]
#[ignore = "needs gdb"]
fn a_core_dump_shows_the_programs_own_fault() {
    let scratch = Scratch::new();
    let plain = scratch.build("endings.c").link(Link::Plain).compile();
    let program = scratch.build("endings.c").compile();
    let crash =
        |program: &Program| program.command().arg("crash").env("DUMP_CORE", "1").run().status;
    let expected = crash(&plain);
    let core_is_here = !scratch.files_starting("core").is_empty();
    scratch.clear();
    assert_eq!(crash(&program), expected);
    assert_calls(&scratch, &program, &[("work", 3)]);
    // The system decides whether there is a core file, and where.
    assert_eq!(scratch.files_starting("core").len(), usize::from(core_is_here));
    for core in scratch.files_starting("core") {
        let questions =
            ["-ex", "info symbol $pc", "-ex", "p $_siginfo._sifields._sigfault.si_addr"];
        let gdb = scratch.command("gdb").args(["-nx", "-batch"]).args(questions);
        let answers = gdb.arg(&program.path).arg(core).run().assert_success().stdout;
        assert!(answers.contains("\ncrash + ") && answers.contains("(void *) 0x8\n"), "{answers}");
    }
}
