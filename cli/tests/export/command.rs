//! Where an export goes, and what happens with bad input.

use std::fs::{self, File};
use std::io;
use std::os::fd::FromRawFd;
use std::ptr::{null, null_mut};

use rgmon_tests::Outcome;

use crate::{export, fixtures, rgmon_export};

const FORMATS: [&str; 6] = ["html", "flamegraph", "folded", "pprof", "callgrind", "dot"];

#[track_caller]
fn assert_fails_with(outcome: &Outcome, words: &[&str]) {
    assert_eq!(outcome.status.code(), Some(1), "{outcome}");
    assert_eq!((outcome.stdout.len(), outcome.stderr.lines().count()), (0, 1), "{outcome}");
    assert!(words.iter().all(|word| outcome.stderr.contains(word)), "{outcome}");
}

#[test]
fn the_name_of_the_output_suggests_the_format() {
    let scratch = fixtures::shop().saved();
    let names = ["a.html", "a.svg", "a.folded", "a.pb.gz", "callgrind.out.1", "a.dot"];
    for (format, name) in FORMATS.into_iter().zip(names) {
        export(&scratch, &format!("-o {name}"));
        export(&scratch, &format!("--format {format} -o chosen.svg"));
        let [suggested, chosen] =
            [name, "chosen.svg"].map(|it| fs::read(scratch.path(it)).unwrap());
        assert!(suggested == chosen, "{name} is not {format}");
    }
}

#[test]
fn a_name_that_suggests_nothing_needs_a_format() {
    let outcome = rgmon_export(&fixtures::shop().saved(), "-o graph.png").run();
    assert_eq!(outcome.status.code(), Some(2), "{outcome}");
    assert!(outcome.stderr.contains("graph.png") && outcome.stderr.contains("--format"));
}

#[test]
fn a_pipe_gets_the_page() {
    let scratch = fixtures::shop().saved();
    assert!(export(&scratch, "").starts_with("<!doctype html>"));
    assert!(export(&scratch, "-o -").starts_with("<!doctype html>"));
    assert_eq!(scratch.files(), ["rgmon.pb", "shop.c"]);
}

#[test]
fn on_a_terminal_the_page_goes_to_a_file() {
    let (mut outer, mut inner) = (0, 0);
    // SAFETY: the null arguments are optional, and both descriptors are new and ours alone.
    let (_outer, terminal) = unsafe {
        assert_eq!(libc::openpty(&mut outer, &mut inner, null_mut(), null(), null()), 0);
        (File::from_raw_fd(outer), File::from_raw_fd(inner))
    };
    let scratch = fixtures::shop().saved();
    let run = rgmon_export(&scratch, "").configure(|command| _ = command.stdout(terminal));
    assert_eq!(run.run().assert_success().stderr, "rgmon: wrote rgmon.html\n");
    assert_eq!(fs::read_to_string(scratch.path("rgmon.html")).unwrap(), export(&scratch, ""));
}

#[test]
fn a_closed_pipe_is_quiet() {
    let scratch = fixtures::shop().saved();
    for format in FORMATS {
        let (_, writer) = io::pipe().unwrap();
        let run = rgmon_export(&scratch, &format!("-f {format}"));
        run.configure(|command| _ = command.stdout(writer)).run().assert_clean();
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let scratch = fixtures::shop().saved();
    let run = rgmon_export(&scratch, "-f folded").configure(|command| _ = command.stdout(full));
    assert_fails_with(&run.run(), &["No space"]);
}

#[test]
fn a_missing_folder_is_named() {
    let outcome = rgmon_export(&fixtures::shop().saved(), "-o missing/a.html").run();
    assert_fails_with(&outcome, &["missing/a.html", "No such file"]);
}

#[test]
fn bad_input_is_named_and_leaves_the_old_export() {
    let scratch = fixtures::shop().saved();
    let whole = fs::read(scratch.path("rgmon.pb")).unwrap();
    fs::write(scratch.path("half.pb"), &whole[..whole.len() / 2]).unwrap();
    fs::write(scratch.path("none.pb"), "").unwrap();
    fs::write(scratch.path("old.html"), "old").unwrap();
    for (file, cause) in [("half.pb", "cut short"), ("none.pb", "empty"), ("shop.c", "neither")] {
        let outcome = rgmon_export(&scratch, &format!("-o old.html {file}")).run();
        assert_fails_with(&outcome, &[file, cause]);
    }
    assert_eq!(fs::read(scratch.path("old.html")).unwrap(), b"old");
}

#[test]
fn an_export_never_replaces_its_input() {
    let scratch = fixtures::shop().saved();
    let before = fs::read(scratch.path("rgmon.pb")).unwrap();
    for arguments in ["-f html -o rgmon.pb", "-o ./rgmon.pb ../work/rgmon.pb --hide hash"] {
        assert_fails_with(&rgmon_export(&scratch, arguments).run(), &["rgmon.pb", "input"]);
    }
    assert_eq!(fs::read(scratch.path("rgmon.pb")).unwrap(), before);
}

#[test]
fn source_can_be_found_elsewhere_or_left_out() {
    let scratch = fixtures::shop().saved();
    assert!(export(&scratch, "").contains("next_word"));
    assert!(!export(&scratch, "--no-source").contains("next_word"));
    fs::rename(scratch.path("shop.c"), scratch.bin().join("shop.c")).unwrap();
    assert!(!export(&scratch, "").contains("next_word"));
    assert!(export(&scratch, "--source-dir ../bin").contains("next_word"));
}
