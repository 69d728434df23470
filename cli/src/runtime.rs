//! The runtime that the command carries, and where it is put for programs to use.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use clap::ValueEnum;
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

use crate::files;

/// The compiler's flags that let a function count its calls in place, on any thread.
///
/// The count takes 19 bytes after the room's first no-op, which clang may make 15 bytes long. With
/// `-mfentry`, a function needs no frame for a hook that it will not call.
pub const ROOM_FLAGS: [&str; 2] = ["-mfentry", "-fpatchable-function-entry=34"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Count {
    /// Each function's calls from each of its callers
    #[value(alias = "1")]
    Callers,
    /// Only each function's calls, at nearly the speed of a plain build
    Functions,
    /// Nothing: only sample, and switch the calls of the hook off
    #[value(alias = "0")]
    None,
}

impl Count {
    /// The value of `RGMON_COUNT`. A program may be linked with a runtime that knows only the digits.
    pub fn setting(self) -> &'static str {
        match self {
            Self::Callers => "1",
            Self::Functions => "functions",
            Self::None => "0",
        }
    }
}

/// A file of `scripts/build-runtime.sh`, with its path under a prefix.
macro_rules! built {
    ($name:literal) => {
        (concat!("lib/", $name), include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))
    };
}

type File = (&'static str, &'static [u8]);

/// It serves musl too, when it is preloaded.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librgmon.so"));
const LIBRARY_PATH: &str = "lib/librgmon.so";
const MUSL_LIBRARY: File = built!("rgmon/musl/librgmon.so");
const HEADER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/rgmon.h"));

/// All that a program's build may need.
static FILES: [File; 9] = [
    (LIBRARY_PATH, LIBRARY),
    ("lib/librgmon.so.0", LIBRARY),
    built!("librgmon.a"),
    ("include/rgmon.h", HEADER),
    MUSL_LIBRARY,
    ("lib/rgmon/musl/librgmon.so.0", MUSL_LIBRARY.1),
    built!("rgmon/musl/librgmon.a"),
    built!("rgmon/musl/gcrt1.o"),
    built!("rgmon/musl/include/sys/gmon.h"),
];

pub const GLIBC_FOLDER: &str = "lib";
pub const MUSL_FOLDER: &str = "lib/rgmon/musl";

/// A folder with `lib` and `include`: the installation that this command is part of, or else a
/// copy in the user's cache.
pub fn prefix() -> Result<PathBuf> {
    if let Some(installed) = installed() {
        return Ok(installed);
    }
    unpack(&cache().context("there is no home folder to unpack the runtime into")?, &FILES)
}

/// A library for `LD_PRELOAD`. `spare` is a folder of ours that lasts as long as the run.
pub fn preloadable(spare: &Path) -> Result<PathBuf> {
    let contents = [(LIBRARY_PATH, LIBRARY)];
    let is_ours =
        |prefix: &PathBuf| fs::read(prefix.join(LIBRARY_PATH)).is_ok_and(|it| it == LIBRARY);
    let cached = || unpack(&cache()?, &contents).ok();
    let lasting = installed().filter(is_ours).or_else(cached).filter(|prefix| can_preload(prefix));
    // Only root's children can become another user, who may not be able to enter root's home.
    let serves_children = |prefix: &PathBuf| !geteuid().is_root() || is_open_to_all(prefix);
    let temporary = || unpack(spare, &contents).ok().filter(|prefix| can_preload(prefix));
    let prefix = lasting.clone().filter(serves_children).or_else(temporary).or(lasting).context(
        "there is nowhere to unpack the runtime; set XDG_CACHE_HOME to a folder that allows \
         execution and has no space or colon in its path",
    )?;
    Ok(prefix.join(LIBRARY_PATH))
}

/// Whether any user can reach what is in `folder`.
pub fn is_open_to_all(folder: &Path) -> bool {
    let can_enter = |step: &Path| fs::metadata(step).is_ok_and(|it| it.mode() & 0o001 != 0);
    folder.canonicalize().is_ok_and(|folder| folder.ancestors().all(can_enter))
}

/// The loader splits `LD_PRELOAD` at spaces and colons, and has no way to quote them.
fn can_preload(folder: &Path) -> bool {
    !folder.as_os_str().as_bytes().iter().any(|byte| b" :".contains(byte))
        && statvfs(folder).is_ok_and(|mount| !mount.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

fn installed() -> Option<PathBuf> {
    let prefix = env::current_exe().ok()?.parent()?.parent()?.to_owned();
    prefix.join(LIBRARY_PATH).exists().then_some(prefix)
}

/// Named after its content, so that builds of the command never overwrite each other's.
fn cache() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = chosen.or_else(|| Some(env::home_dir()?.join(".cache")))?;
    let mut checksum = flate2::Crc::new();
    checksum.update(LIBRARY);
    checksum.update(HEADER);
    Some(caches.join(format!("rgmon/{}-{:08x}", env!("CARGO_PKG_VERSION"), checksum.sum())))
}

fn unpack(prefix: &Path, contents: &[File]) -> Result<PathBuf> {
    for &(name, bytes) in contents {
        let path = prefix.join(name);
        let folder = files::folder_of(&path);
        (DirBuilder::new().recursive(true).mode(0o755).create(folder)).map_err(|error| {
            anyhow!("cannot make {}: {}", folder.display(), files::cause(&error))
        })?;
        // Whoever can write here could run code in the profiled program.
        let folders = || folder.ancestors().take_while(|it| it.starts_with(prefix));
        for folder in folders() {
            let metadata = fs::symlink_metadata(folder)?;
            let is_private = metadata.uid() == geteuid().as_raw() && metadata.mode() & 0o022 == 0;
            ensure!(is_private, "{} can be written by other users", folder.display());
        }
        if fs::read(&path).ok().as_deref() != Some(bytes) {
            files::write_atomically(&path, bytes)?;
            // Whatever the umask, a child that has changed its user must be able to read it.
            fs::set_permissions(&path, Permissions::from_mode(0o644))?;
            for folder in folders().filter(|it| *it != prefix) {
                fs::set_permissions(folder, Permissions::from_mode(0o755))?;
            }
        }
    }
    Ok(prefix.into())
}
