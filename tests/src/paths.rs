//! Where the sources, the built runtime and the outside tools are.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use crate::{Run, platform};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the package is inside the checkout")
}

/// Cargo's target folder, for what is worth keeping between runs.
pub fn target_folder() -> PathBuf {
    // An absolute path replaces the root; a relative one is taken from it.
    repository().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// The folder with the libraries. They are built at the first use in each process, unless
/// `RGMON_TEST_LIBRARIES` names the `lib` folder of an installation.
pub fn runtime_folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        if let Some(installed) = env::var_os("RGMON_TEST_LIBRARIES") {
            return installed.into();
        }
        let folder = target_folder().join("test-runtime");
        Run::new(repository().join("scripts/build-runtime.sh"))
            .arg(&folder)
            // cli/build.rs compiles the runtime in this folder too, so it is compiled once.
            .env("CARGO_TARGET_DIR", target_folder().join("embedded"))
            .current_dir(repository())
            .timeout(Duration::from_secs(900))
            .run()
            .assert_success();
        folder
    })
}

/// The folder with the libraries that the platform's programs are linked to.
pub(crate) fn linking_folder() -> PathBuf {
    if platform::is_musl() { runtime_folder().join("rgmon/musl") } else { runtime_folder().into() }
}

/// The `librgmon.so` to preload, whatever the libc.
pub fn runtime_library() -> PathBuf {
    runtime_folder().join("librgmon.so")
}

/// The platform's `librgmon.a`.
pub fn runtime_archive() -> PathBuf {
    linking_folder().join("librgmon.a")
}

/// Google's pprof: `$PPROF`, else the one of a Debian Go package, else `pprof` on the path.
pub fn pprof() -> PathBuf {
    let in_go_packages = Path::new("/usr/lib")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("go"))
        .map(|entry| entry.path().join("pkg/tool/linux_amd64/pprof"));
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).map(|folder| folder.join("pprof"));
    env::var_os("PPROF")
        .map(PathBuf::from)
        .or_else(|| in_go_packages.chain(on_path).find(|candidate| candidate.is_file()))
        .expect("Google's pprof is missing: install Debian's golang-go, or set PPROF")
}
