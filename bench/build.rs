//! Builds the launcher that every measured command runs under.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const SOURCE: &str = "programs/measure.c";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let launcher =
        PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("measure");
    let status = Command::new("cc").args(["-O2", "-static", SOURCE, "-o"]).arg(launcher).status();
    assert!(status.is_ok_and(|status| status.success()), "cc -static cannot build {SOURCE}");
}
