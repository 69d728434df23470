//! The libc and the compilers that test programs are built with.
//!
//! They are the system's, unless `RGMON_TEST_PLATFORM` names a folder of compilers that
//! `hosts/scripts/prepare-platform.sh` has made.

use std::env;
use std::path::PathBuf;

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

/// The platform's counterpart of a compiler. Where it has only clang, that stands in for gcc.
pub(crate) fn compiler(name: &str) -> PathBuf {
    let Some(folder) = folder() else { return name.into() };
    let names = [name, &name.replace("gcc", "clang").replace("g++", "clang++")];
    let found = names.into_iter().map(|name| folder.join(name)).find(|path| path.exists());
    found.unwrap_or_else(|| panic!("{LACKING}{name}"))
}
