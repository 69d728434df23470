//! What differs on a terminal, which script(1) provides.

use std::fs;

use rgmon_tests::{Run, Scratch, wait_until};

use crate::support::*;
use crate::synthetic::{Synthetic, compiler};

/// Both streams arrive as standard output.
fn on_terminal(scratch: &Scratch, words: &str) -> Run {
    let line = format!("stty cols 100 rows 40; exec '{RGMON}' {words}");
    (scratch.command("script").args(["--quiet", "--return", "--command", &line, "/dev/null"]))
        .envs([("TERM", "xterm"), ("SHELL", "/bin/sh"), ("NO_COLOR", "")])
        .env("XDG_CACHE_HOME", scratch.tmp().join("cache"))
}

#[test]
#[ignore = "needs util-linux"]
fn a_terminal_gets_a_screenful_in_colour_unless_that_is_refused() {
    let profile = (0..50).fold(Synthetic::new(), |profile, n| profile.time(&format!("f{n}"), 10));
    let scratch = profile.into_scratch();
    let coloured = on_terminal(&scratch, "report").run().assert_success().stdout;
    assert_mentions(&coloured, &["\x1b[1m./prog input", "… 20 more functions"]);
    let plain = on_terminal(&scratch, "report").env("NO_COLOR", "1").run().stdout;
    assert!(plain.contains("./prog input") && !plain.contains("\x1b[1m"), "{plain:?}");
}

#[test]
#[ignore = "needs util-linux"]
fn long_work_shows_progress() {
    let scratch = Scratch::new();
    scratch.command("mkfifo").arg("slow.pb").run().assert_clean();
    let running = on_terminal(&scratch, "report slow.pb").spawn();
    // Opening waits for the reader, whose clock is then running.
    let pipe = fs::File::options().write(true).open(scratch.path("slow.pb")).unwrap();
    std::thread::sleep(std::time::Duration::from_secs(3));
    std::io::Write::write_all(&mut &pipe, &compiler().raw.encode()).unwrap();
    drop(pipe);
    assert_mentions(&running.finish().assert_success().stdout, &["Reading slow.pb…", "malloc"]);
}

#[test]
#[ignore = "needs util-linux"]
fn ctrl_c_ends_the_program_and_still_gives_a_summary() {
    let scratch = Scratch::new();
    let program = scratch.build("command/guest.c").compile();
    let mut running =
        on_terminal(&scratch, &format!("run '{}' wait", program.path.display())).spawn();
    assert_eq!(running.read_line().trim(), "ready");
    running.send("\x03");
    wait_until("the profile is written", || scratch.path("rgmon.pb").exists());
    let outcome = running.finish();
    assert_eq!(outcome.status.code(), Some(128 + libc::SIGINT), "{outcome}");
    assert_mentions(&outcome.stdout, &["work", "Wrote rgmon.pb"]);
}

#[test]
#[ignore = "needs man"]
fn the_manual_page_has_every_commands_options() {
    let scratch = Scratch::new();
    fs::write(scratch.path("rgmon.1"), output(&scratch, "man")).unwrap();
    let page = scratch
        .command("man")
        .args(["-l", "rgmon.1"])
        .envs([("MANWIDTH", "120"), ("LC_ALL", "C")])
        .run();
    let parts = ["RGMON RUN", "--repeat", "--callers", "--fail-above", "--children", "RGMON_HZ"];
    assert_mentions(&page.assert_clean().stdout, &parts);
}
