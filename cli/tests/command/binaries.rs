//! Programs that were stripped, moved or rebuilt.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rgmon_cli::binary::elf::Elf;
use rgmon_cli::raw::RawProfile;
use rgmon_tests::{Link, Program, Scratch, build_id};

use crate::support::*;

/// Runs on the bare runtime, whose file holds addresses only.
fn profiled<'a>(scratch: &'a Scratch, flags: &[&str]) -> Program<'a> {
    let program = scratch.build("three_calls.c").flags(flags).name("prog").compile();
    program.command().run().assert_clean();
    program
}

fn objcopy(scratch: &Scratch, option: &str, from: &Path, to: &Path) {
    scratch.command("objcopy").arg(option).args([from, to]).run().assert_clean();
}

/// Strips `program`, and gives the path of its debug file.
fn split(scratch: &Scratch, program: &Path) -> PathBuf {
    let debug = scratch.bin().join("prog.debug");
    objcopy(scratch, "--only-keep-debug", program, &debug);
    objcopy(scratch, "--strip-all", program, program);
    debug
}

#[track_caller]
fn assert_named_with_lines(report: Report) {
    assert_eq!(report.calls("work"), Some(3));
    assert!(report.function("work")["file"].as_str().unwrap().ends_with("three_calls.c"));
}

#[test]
fn a_stripped_program_is_reported_by_address_until_a_copy_is_given() {
    let scratch = Scratch::new();
    let program = scratch.build("three_calls.c").flags(["-g"]).compile();
    let stripped = scratch.bin().join("bare");
    objcopy(&scratch, "--strip-all", &program.path, &stripped);
    let report = profile(&scratch, &stripped, &[]);
    let busiest = report.names()[0];
    assert!(busiest.starts_with("bare+0x"), "{busiest}");
    assert_eq!(report.calls(busiest), Some(3));
    assert_named_with_lines(Report::from(
        rgmon(&scratch, "report --json --exe").arg(&program.path),
    ));
}

#[test]
fn a_debug_file_is_found_by_its_link() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        let program = scratch.build("three_calls.c").flags(["-g", build_id]).compile();
        let link = format!("--add-gnu-debuglink={}", split(&scratch, &program.path).display());
        objcopy(&scratch, &link, &program.path, &program.path);
        assert_named_with_lines(profile(&scratch, &program.path, &[]));

        let stranger = scratch.build("command/callers.c").flags(["-g", build_id]).compile();
        fs::copy(stranger.path, scratch.bin().join("prog.debug")).unwrap();
        assert!(profile(&scratch, &program.path, &[]).names()[0].contains("+0x"));
    }
}

#[test]
fn a_debug_file_is_found_by_build_id_and_outlives_the_program() {
    let scratch = Scratch::new();
    let program = profiled(&scratch, &["-g"]);
    let id = build_id(&program.path);
    let folder = scratch.path("debug/.build-id").join(&id[..2]);
    fs::create_dir_all(&folder).unwrap();
    fs::rename(split(&scratch, &program.path), folder.join(format!("{}.debug", &id[2..]))).unwrap();
    assert_named_with_lines(Report::of(&scratch, "--debug-dir debug"));
    fs::remove_file(&program.path).unwrap();
    assert_named_with_lines(Report::of(&scratch, "--debug-dir debug"));
    assert_mentions(&rgmon(&scratch, "report").run().stderr, &["prog gives no names"]);
}

#[test]
fn a_rebuilt_program_is_noticed_and_never_misread() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let scratch = Scratch::new();
        let program = profiled(&scratch, &[build_id]);
        fs::rename(&program.path, scratch.path("prog")).unwrap();
        let rebuilt = scratch.build("command/callers.c").flags([build_id]).name("prog").compile();
        let later = SystemTime::now() + Duration::from_secs(1);
        fs::File::open(&rebuilt.path).unwrap().set_modified(later).unwrap();

        assert_refused(rgmon(&scratch, "report").run(), &["rgmon.pb", "prog was rebuilt"]);
        assert_eq!(Report::of(&scratch, "--allow-rebuilt").names()[0], "[prog]");
        assert_eq!(Report::of(&scratch, "--exe prog").calls("work"), Some(3));
        assert_refused(rgmon(&scratch, "report --exe prog --exe /bin/ls").run(), &["/bin/ls"]);
    }
}

#[test]
fn the_profile_of_rgmon_run_outlives_a_rebuild() {
    let scratch = Scratch::new();
    let program = scratch.build("three_calls.c").flags(["-g"]).name("prog").compile();
    profile(&scratch, &program.path, &[]);
    scratch.build("command/callers.c").name("prog").compile();
    output(&scratch, "report");
    assert_named_with_lines(Report::of(&scratch, ""));
}

#[test]
fn each_function_of_a_stripped_plain_program_has_a_row_and_gets_its_name_later() {
    let scratch = Scratch::new();
    let program = scratch.build("command/callers.c").link(Link::Plain).name("prog").compile();
    let start = Elf::open(&program.path).unwrap().address_of("job").unwrap();
    let debug = split(&scratch, &program.path);
    assert_about(
        profile(&scratch, &program.path, &[]).self_seconds(&format!("prog+{start:#x}")),
        0.3,
    );

    let id = build_id(&program.path);
    let folder = scratch.path("debug/.build-id").join(&id[..2]);
    fs::create_dir_all(&folder).unwrap();
    fs::rename(debug, folder.join(format!("{}.debug", &id[2..]))).unwrap();
    let report = Report::of(&scratch, "--debug-dir debug");
    assert_about(report.self_seconds("job"), 0.3);
    assert!(!report.names().iter().any(|name| name.starts_with("prog+")), "{:?}", report.names());
}

#[test]
fn a_path_that_is_not_utf8_loses_neither_names_nor_source() {
    let scratch = Scratch::new();
    let folder = scratch.path(OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("p.c"), "int main(void) { return 0; /* its only line */ }\n").unwrap();
    let built = scratch.build(folder.join("p.c")).flags(["-g"]).compile();
    fs::rename(&built.path, folder.join("p")).unwrap();
    scratch.command(folder.join("p")).preloaded().run().assert_clean();
    assert_eq!(Report::of(&scratch, "").calls("main"), Some(1));

    let mut raw = crate::every_address::unnamed(&folder.join("p"), 1);
    raw = RawProfile::decode(&raw.encode()).unwrap();
    assert_eq!(raw.mappings[0].path, folder.join("p"));
    raw.write(&scratch.path("rgmon.pb")).unwrap();
    assert_mentions(&output(&scratch, "report --lines"), &["its only line"]);
}
