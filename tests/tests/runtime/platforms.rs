//! What differs between libcs, compilers and processors. `make hosts` runs these on each platform.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use rgmon_tests::{Link, Program, Scratch, runtime_library};

use crate::support::*;

/// Code as gcc 16 makes it: only its unwind tables lead to the callers.
const NO_FRAME_POINTER: [&str; 1] = ["-mfentry"];

/// Asserts the counts and the time of `bare_link.c`.
#[track_caller]
fn assert_work_under(scratch: &Scratch, stack: &[&str]) {
    let profile = scratch.profile("rgmon.pb");
    assert_eq!(profile.calls_from("outer", "work"), 3);
    assert_seconds(seconds_along(&profile, stack), 0.15);
}

#[test]
fn each_link_works_with_no_library_but_libc() {
    let scratch = Scratch::new();
    each(&scratch, Link::ALL, |link| {
        let program = scratch.build("bare_link.c").link(link).without_threads().compile();
        program.command().args(["two words", "more"]).run().assert_clean();
        assert_work_under(&scratch, &["main", "begin", "outer", "work"]);
        let profile = scratch.profile("rgmon.pb");
        assert!(profile.note::<String>("command").ends_with(" two words more"));
        assert_eq!(profile.note::<u32>("instrumented"), 1);
    });
}

#[test]
fn a_program_may_use_the_variables_that_the_library_imports() {
    each_link("execs.c", [Link::Shared], |scratch, program| {
        let symbols = scratch.command("readelf").args(["--dyn-syms", "-W"]).arg(runtime_library());
        let symbols = symbols.run().assert_success().stdout;
        assert!(symbols.lines().any(|line| line.contains(" environ") && line.contains("OBJECT")));
        run(program, "execve true").assert_clean();
    });
}

#[test]
fn cpp_links_with_no_threads_library() {
    let scratch = Scratch::new();
    each(&scratch, [Link::Archive, Link::Static], |link| {
        let program = scratch.build("known_counts.cpp").link(link).without_threads().compile();
        program.command().run().assert_clean();
        assert_calls(&scratch, &program, &[("on_unwind", 5), ("after_main", 1)]);
    });
}

#[test]
fn a_thread_starts_though_the_linker_sees_no_need_for_libpthread() {
    let scratch = Scratch::new();
    each(&scratch, [Link::Shared, Link::Archive, Link::Static], |link| {
        let build = scratch.build("bare_link.c").link(link).flags(["-DTHREAD", "-Wl,--as-needed"]);
        build.compile().command().run().assert_clean();
        assert_work_under(&scratch, &["outer", "work"]);
    });
}

#[test]
fn a_plug_in_may_bring_the_first_thread() {
    let scratch = Scratch::new();
    let flags = ["-DTHREAD", "-Wl,-Bsymbolic"];
    let library = scratch.build("bare_link.c").flags(flags).shared_library("liblate.so");
    let host = scratch.build("bare_link.c").without_threads().flags(["-DLATE", "-ldl"]).compile();
    each(&scratch, [()], |()| {
        host.command().arg(&library).run().assert_clean();
        assert_work_under(&scratch, &["outer", "work"]);
    });
}

#[test]
fn stacks_are_whole_without_an_index_of_the_unwind_tables() {
    let scratch = Scratch::new();
    let build = |link| {
        let build = scratch.build("bare_link.c").link(link).flags(NO_FRAME_POINTER);
        build.flags(["-Wl,--no-eh-frame-hdr,-Bsymbolic"])
    };
    let library = build(Link::Preloaded).shared_library("libbare.so");
    let host = scratch.build("bare_link.c").flags(["-DLATE", "-ldl"]).compile();
    let program = build(Link::Static).compile();
    each(&scratch, [(&library, &host.path), (&program.path, &program.path)], |(file, path)| {
        assert!(!headers(&scratch, file).contains("GNU_EH_FRAME"));
        let link = if *path == host.path { Link::Preloaded } else { Link::Static };
        Program::new(&scratch, path, link).run([file]).assert_clean();
        assert_work_under(&scratch, &["main", "begin", "outer", "work"]);
    });
}

#[test]
fn a_library_that_was_linked_for_an_address_is_found() {
    let scratch = Scratch::new();
    let host = scratch.build("bare_link.c").flags(["-DLATE", "-ldl"]).compile();
    each(&scratch, ["gnu", "sysv"], |hash| {
        let flag = format!("-Wl,-Ttext-segment=0x3000000000,-Bsymbolic,--hash-style={hash}");
        let library = scratch.build("bare_link.c").flags([flag]).shared_library("libplaced.so");
        host.run([library]).assert_clean();
        assert_work_under(&scratch, &["main", "begin", "outer", "work"]);
    });
}

#[test]
fn a_static_program_may_call_write_profiling() {
    let scratch = Scratch::new();
    each(&scratch, ["write_profiling", "__write_profiling"], |name| {
        let build = scratch.build("bare_link.c").link(Link::Static);
        let program = build.flags([format!("-DWRITE={name}")]).compile();
        assert_eq!(program.command().run().status.signal(), Some(libc::SIGKILL));
        assert_calls(&scratch, &program, &[("work", 3)]);
    });
}

#[test]
#[ignore = "needs qemu"]
fn it_works_under_qemu() {
    let scratch = Scratch::new();
    each(&scratch, pairs(PRELOADED_AND_STATIC, PATCHING), |(link, patch)| {
        let program = scratch.build("bare_link.c").link(link).flags(["-DTHREAD"]).compile();
        let preload = format!("LD_PRELOAD={}", runtime_library().display());
        let qemu = scratch.command("qemu-x86_64").args(["-E", &preload]).env("RGMON_PATCH", patch);
        qemu.arg(&program.path).run().assert_clean();
        assert_work_under(&scratch, &["outer", "work"]);
    });
}

fn headers(scratch: &Scratch, file: &Path) -> String {
    scratch.command("readelf").arg("-lnW").arg(file).run().assert_success().stdout
}

#[test]
fn the_libraries_keep_a_programs_cet_marking() {
    let scratch = Scratch::new();
    let object = scratch.build("three_calls.c").flags(["-fcf-protection", "-c"]).compile().path;
    // A partial link, as the system's start-up files may not be marked.
    let linked = scratch.bin().join("linked.o");
    let link = scratch.command("ld").arg("-r").arg(object).args(["-u", "mcount"]);
    link.arg(rgmon_tests::runtime_archive()).arg("-o").arg(&linked).run().assert_clean();
    for file in [linked, runtime_library()] {
        assert!(headers(&scratch, &file).contains("x86 feature: IBT, SHSTK"), "{file:?}");
    }
}

#[test]
fn the_hook_the_stubs_and_the_wrappers_obey_cet() {
    let scratch = Scratch::new();
    each(&scratch, [(Link::Shared, "-mfentry"), (Link::Archive, "-pg")], |(link, hook)| {
        let flags = ["-fcf-protection", hook, "-Wl,-z,now,-z,ibtplt", "-ldl"];
        let program = scratch.build("control_flow.c").link(link).flags(flags).compile();
        let outcome = program.command().env("RGMON_PATCH", "1").run().assert_clean();
        assert!(outcome.number::<u32>("returns") > 50 && outcome.number::<u32>("branches") > 10);
        assert!(outcome.number::<u32>("steps_in_stubs") > 0, "{outcome}");
    });
}
