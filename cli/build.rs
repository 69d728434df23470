//! Builds the runtime for the command to embed, so that `cargo install` delivers both.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const RUNTIME_SOURCES: [&str; 8] = [
    "src",
    "asm",
    "include",
    "common",
    "unwind",
    "build.rs",
    "Cargo.toml",
    "scripts/build-runtime.sh",
];

/// What the outer build sets for its own packages. The runtime is built the same way every time.
const OUTER_SETTINGS: [&str; 5] = [
    "RUSTC_WORKSPACE_WRAPPER",
    "CLIPPY_ARGS",
    "RUSTFLAGS",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_BUILD_TARGET",
];

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the workspace's root");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    for source in RUNTIME_SOURCES {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }

    // The outer cargo holds the lock on its own folder. One beside it serves all profiles.
    let is_usual_layout = out.ancestors().nth(2).is_some_and(|folder| folder.ends_with("build"));
    let target = out.ancestors().nth(4).filter(|_| is_usual_layout).unwrap_or(&out);
    let mut build = Command::new(root.join("scripts/build-runtime.sh"));
    build.arg(&out).current_dir(root).env("CARGO_TARGET_DIR", target.join("embedded"));
    for name in OUTER_SETTINGS {
        build.env_remove(name);
    }
    let status = build.status().expect("scripts/build-runtime.sh can be run");
    assert!(status.success(), "the runtime did not build");
    fs::copy(root.join("include/rgmon.h"), out.join("rgmon.h")).expect("the header can be copied");
}
