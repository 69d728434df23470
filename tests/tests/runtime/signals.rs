//! The program's own use of signals works as it does without profiling, and sampling goes on.

use libc::{SIGPROF, SIGTERM, SIGUSR1};
use rgmon_tests::Link;

use crate::support::*;

/// `signals.c` checks the behaviour itself. The plain build shows that it expects the right thing.
fn assert_undisturbed(modes: &[&str], signals: &[i32]) {
    each_link("signals.c", [Link::Plain, Link::Preloaded, Link::Static], |scratch, program| {
        each(scratch, pairs(modes, signals), |(mode, signal)| {
            program.run([mode, &*signal.to_string()]).assert_clean();
            if program.link != Link::Plain {
                assert_calls(scratch, program, &[("work", 1)]);
                assert_seconds(scratch.profile("rgmon.pb").self_seconds("work"), 0.15);
            }
        });
    });
}

#[test]
fn the_program_sees_no_handler_mask_stack_or_timer_of_ours() {
    assert_undisturbed(&["untouched"], &[SIGPROF]);
}

#[test]
fn its_own_handlers_win() {
    assert_undisturbed(&["handler", "with_info", "ignored"], &[SIGPROF, SIGUSR1, SIGTERM]);
}

#[test]
fn a_blocked_signal_waits_until_it_is_unblocked() {
    assert_undisturbed(&["unblocked_later", "sigsuspend"], &[SIGPROF, SIGUSR1]);
}

#[test]
fn sigwait_and_signalfd_get_their_signals() {
    assert_undisturbed(&["sigwait", "signalfd"], &[SIGPROF, SIGUSR1]);
}

#[test]
fn a_thread_that_waits_for_all_signals_gets_no_samples() {
    assert_undisturbed(&["signal_thread", "signalfd_thread"], &[SIGUSR1, SIGPROF]);
}

#[test]
fn its_own_profiling_timer_neither_doubles_nor_loses_time() {
    assert_undisturbed(&["own_timer", "timer_off"], &[SIGPROF]);
}

#[test]
fn handlers_that_block_everything_or_never_return_do_not_stop_sampling() {
    assert_undisturbed(&["masked_handler", "survives_faults"], &[libc::SIGUSR2]);
}

#[test]
fn resetting_or_ignoring_every_signal_does_not_stop_sampling() {
    assert_undisturbed(&["default_all", "ignore_all"], &[SIGPROF]);
}

#[test]
fn the_dump_signal_is_ours_again_once_the_program_restores_the_default() {
    each_link("signals.c", PRELOADED_AND_STATIC, |scratch, program| {
        let mut running = program.command().args(["handler", "10"]).env("THEN_WAIT", "1").spawn();
        assert_eq!(running.read_line(), "waiting");
        assert_eq!(scratch.files(), [""; 0]);
        running.signal(SIGUSR1);
        await_both_files(scratch);
        running.finish().assert_clean();
    });
}

#[test]
fn a_signal_that_was_ignored_at_the_start_stays_ignored() {
    each_link("steps.c", [Link::Preloaded], |scratch, program| {
        let script = r#"trap '' HUP PROF; exec "$0" raise=1 raise=27 spin=150"#;
        scratch
            .command("sh")
            .preloaded()
            .args(["-c", script])
            .arg(&program.path)
            .run()
            .assert_clean();
        assert_seconds(program.gprof(["gmon.out"]).seconds("spin"), 0.15);
    });
}

#[test]
fn sampling_interrupts_no_system_call() {
    let cases = pairs(["open", "masked", "busy"], ["auto", "thread"]);
    each_case("interruptions.c", cases, |scratch, program, (mode, clock)| {
        let command = program.command().envs([("RGMON_CLOCK", clock), ("RGMON_HZ", "1000")]);
        assert_eq!(command.arg(mode).run().assert_clean().number::<u32>("interruptions"), 0);
        assert_seconds(scratch.profile("rgmon.pb").sampled_seconds(), 0.4);
    });
}
