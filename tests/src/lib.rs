//! Builds C, C++ and Fortran programs against rgmon, runs them and reads their profiles.
//!
//! ```no_run
//! use rgmon_tests::{Link, Scratch};
//!
//! let scratch = Scratch::new();
//! let program = scratch.build("three_calls.c").link(Link::Static).flags(["-O2"]).compile();
//! program.command().env("RGMON_HZ", "1000").run().assert_clean();
//! assert_eq!(program.gprof(["gmon.out"]).calls("work"), 3);
//! assert_eq!(scratch.profile("rgmon.pb").calls_from("main", "work"), 3);
//! ```
//!
//! Every function here panics on failure, with the command and its output. With
//! `RGMON_TEST_GLIBC=1` all programs get glibc's runtime instead, which shows what a test catches.

mod compile;
mod gprof;
mod paths;
pub mod platform;
mod process;
mod profile;
mod sandbox;
mod scratch;

pub use compile::{Build, Link, Program};
pub use gprof::FlatProfile;
pub use paths::{
    pprof, repository, runtime_archive, runtime_folder, runtime_library, target_folder,
};
pub use process::{Outcome, Run, Running, wait_until};
pub use profile::{Arc, Frame, Module, Profile, Stack, build_id, proto};
pub use scratch::Scratch;
