//! Under `rgmon run`, a program meets signals and terminals as it would alone.

use std::fs;

use libc::{SIGCONT, SIGPWR, SIGTERM, SIGTSTP, SIGUSR2};
use rgmon_tests::{Link, Running, Scratch, wait_until};

use crate::support::*;

/// The program is static, so that no runtime is between it and what rgmon gives it.
fn start_counter(scratch: &Scratch, mode: &str) -> Running {
    let build = scratch.build("command/counts_signals.c").link(Link::Plain).flags(["-static"]);
    let mut running = rgmon(scratch, "run -q").arg(build.compile().path).arg(mode).spawn();
    assert_eq!(running.read_line(), "ready");
    running
}

fn signal_group(running: &Running, signal: i32) {
    // SAFETY: `Run` gives the child a group of its own, and the child has not been reaped.
    assert_eq!(unsafe { libc::killpg(running.pid() as i32, signal) }, 0);
}

/// Asserts that the program gets `signal`, and nothing more before a further signal for rgmon.
#[track_caller]
fn assert_gets_once(running: &mut Running, signal: i32) {
    assert_eq!(running.read_line(), signal.to_string());
    running.signal(SIGPWR);
    assert_eq!(running.read_line(), SIGPWR.to_string());
}

fn state(pid: u32) -> char {
    procfs::process::Process::new(pid as i32).unwrap().stat().unwrap().state
}

#[test]
fn closed_standard_streams_stay_closed() {
    let scratch = Scratch::new();
    // The exit status has a bit for each stream that is open.
    let probe =
        "s=0; for n in 0 1 2; do [ -e /proc/$$/fd/$n ] && s=$((s + (1 << n))); done; exit $s";
    for (closing, open) in [("", 7), ("<&-", 6), (">&-", 5), ("2>&-", 3), ("<&- >&- 2>&-", 0)] {
        for options in ["", "--wall --repeat 2"] {
            let line = format!("exec '{RGMON}' run {options} sh -c '{probe}' {closing}");
            let outcome = scratch.command("sh").args(["-c", &line]).run();
            assert_eq!(outcome.status.code(), Some(open), "{closing}: {outcome}");
        }
    }
}

#[test]
#[ignore = "needs util-linux"]
fn ignored_signals_the_mask_and_the_limit_on_files_are_inherited() {
    let scratch = Scratch::new();
    let setups = [
        "env",
        "env --ignore-signal=PIPE,HUP,CHLD,TSTP,RTMIN+3",
        "env --block-signal=PIPE,TERM,CHLD,RTMAX --ignore-signal=INT",
        "prlimit --nofile=100:200",
    ];
    for (setup, options) in setups.into_iter().zip(["", "--wall", "--repeat 2", "--wall"]) {
        let lines = |wrapper: &str| {
            // Emptying the environment keeps the runtime, which has signals of its own, out of
            // grep.
            let show =
                "env -i grep -hE '^(SigIgn|SigBlk|Max open)' /proc/self/status /proc/self/limits";
            let shell =
                scratch.command("sh").args(["-c", &format!("exec {setup} {wrapper} {show}")]);
            shell.env("XDG_CACHE_HOME", scratch.tmp().join("cache")).run().stdout
        };
        let (alone, profiled) = (lines(""), lines(&format!("'{RGMON}' run -q {options}")));
        assert_eq!(alone.lines().count(), 3);
        assert!(profiled.starts_with(&alone) && profiled.ends_with(&alone), "{alone}{profiled}");
    }
}

#[test]
fn a_signal_arrives_once_whether_it_is_sent_to_the_group_or_to_rgmon() {
    let scratch = Scratch::new();
    let mut running = start_counter(&scratch, "stay");
    for signal in [SIGTERM, libc::SIGINT, libc::SIGRTMIN() + 1, SIGTERM] {
        signal_group(&running, signal);
        assert_gets_once(&mut running, signal);
        running.signal(signal);
        assert_gets_once(&mut running, signal);
        // As `timeout` does it.
        running.signal(signal);
        signal_group(&running, signal);
        assert_gets_once(&mut running, signal);
    }
    let value = libc::sigval { sival_ptr: 42 as *mut _ };
    // SAFETY: the value is only a number, and the child has not been reaped.
    unsafe { libc::sigqueue(running.pid() as i32, SIGUSR2, value) };
    assert_eq!(running.read_line(), format!("{SIGUSR2} with 42"));
    assert_eq!(running.finish().stdout, "");
}

#[test]
fn a_program_that_left_the_group_still_gets_the_groups_signals() {
    let scratch = Scratch::new();
    let mut running = start_counter(&scratch, "leave");
    signal_group(&running, SIGTERM);
    assert_gets_once(&mut running, SIGTERM);
    running.finish();
}

#[test]
fn rgmon_stops_and_continues_with_the_program() {
    let scratch = Scratch::new();
    let mut running = start_counter(&scratch, "stay");
    for send in [signal_group, Running::signal] {
        send(&running, SIGTSTP);
        wait_until("rgmon stops", || state(running.pid()) == 'T');
        send(&running, SIGCONT);
        running.signal(SIGTERM);
        assert_gets_once(&mut running, SIGTERM);
    }
}

#[test]
fn rgmon_does_not_stop_if_the_program_does_not() {
    let scratch = Scratch::new();
    let build = scratch.build("command/counts_signals.c").link(Link::Plain).compile();
    let command = rgmon(&scratch, "run -q env --ignore-signal=TSTP").arg(build.path);
    let mut running = command.spawn();
    assert_eq!(running.read_line(), "ready");
    signal_group(&running, SIGTSTP);
    running.signal(SIGTERM);
    assert_gets_once(&mut running, SIGTERM);
}

#[test]
#[ignore = "needs util-linux"]
fn a_shell_can_stop_the_job_and_bring_it_back() {
    let scratch = Scratch::new();
    // The program stops itself alone, as an editor does, and then reads from the terminal.
    let job = "sh -c 'kill -TSTP $$; read line; echo got $line'";
    fs::write(scratch.path("job"), format!("set -m\n'{RGMON}' run -q {job}\necho status $?\nfg\n"))
        .unwrap();
    let script = scratch.command("script").args(["--quiet", "--command", "bash job", "/dev/null"]);
    let mut running = script.env("XDG_CACHE_HOME", scratch.tmp().join("cache")).spawn();
    while running.read_line().trim() != format!("status {}", 128 + SIGTSTP) {}
    running.send_line("it");
    while running.read_line().trim() != "got it" {}
    running.finish().assert_success();
}
