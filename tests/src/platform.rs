//! The libc and the compilers that test programs are built with.
//!
//! They are the system's, unless `RGMON_TEST_PLATFORM` names a folder of compilers that
//! `hosts/scripts/prepare-platform.sh` has made.

use std::env;
use std::path::PathBuf;

use crate::paths::{linking_folder, repository};

/// Starts the message of a test that needs something which the platform lacks. `make hosts` lists
/// such a test as left out. On the system's own platform it never applies.
pub const LACKING: &str = "this platform lacks ";

/// The exit status with which a test program says that its libc lacks the function to be tested.
pub(crate) const LACKING_STATUS: i32 = 77;

pub(crate) fn folder() -> Option<PathBuf> {
    env::var_os("RGMON_TEST_PLATFORM").map(PathBuf::from)
}

pub fn is_musl() -> bool {
    folder().is_some_and(|folder| folder.ends_with("musl"))
}

/// With `RGMON_TEST_NO_PERF_EVENTS` set, every program has only the kernel's tick.
pub(crate) fn refuses_perf_events() -> bool {
    env::var_os("RGMON_TEST_NO_PERF_EVENTS").is_some()
}

pub fn need_fine_clock() {
    assert!(!refuses_perf_events(), "{LACKING}perf events");
}

/// What the test programs need besides, where the platform is not the one they were written for.
pub(crate) fn compiler_flags(compiler: &str) -> Vec<String> {
    if folder().is_none() || compiler == "gfortran" {
        return Vec::new();
    }
    let stand_ins = repository().join("c-tests/stand_ins").display().to_string();
    vec![
        format!("-include{stand_ins}/stand_ins.h"),
        format!("-idirafter{stand_ins}"),
        format!("-I{}/include", linking_folder().display()),
        // Each compiler has warnings of its own.
        "-w".into(),
    ]
}

/// The parts of libc that were libraries of their own before glibc 2.34.
pub(crate) fn libraries(threads: bool) -> &'static [&'static str] {
    if threads && folder().is_some() { &["-ldl", "-lrt", "-lutil"] } else { &[] }
}

/// The platform's counterpart of a compiler. Where it has only clang, that stands in for gcc.
pub(crate) fn compiler(name: &str) -> PathBuf {
    let Some(folder) = folder() else { return name.into() };
    let names = [name, &name.replace("gcc", "clang").replace("g++", "clang++")];
    let found = names.into_iter().map(|name| folder.join(name)).find(|path| path.exists());
    found.unwrap_or_else(|| panic!("{LACKING}{name}"))
}
