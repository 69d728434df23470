//! A run's temporary folder. It has a socket, the files of static programs, and if need be a copy of
//! the runtime.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Result, anyhow};
use rustix::process::geteuid;
use tempfile::{Builder, TempDir};

use crate::files;

/// It is removed on drop, unless it is kept.
pub struct Workspace(TempDir);

impl Workspace {
    pub fn new() -> Result<Self> {
        let mut parents = [env::temp_dir(), "/tmp".into(), ".".into()];
        // Root's copy of the runtime is mostly here. Every user must reach it, and a job that clears
        // its `TMPDIR` must not remove it.
        if geteuid().is_root() {
            parents.swap(0, 1);
        }
        let create = |parent: &PathBuf| -> io::Result<TempDir> {
            let folder = Builder::new().prefix("rgmon-run-").tempdir_in(parent.canonicalize()?)?;
            fs::set_permissions(folder.path(), Permissions::from_mode(0o711))?;
            Ok(folder)
        };
        let first = create(&parents[0]);
        let any =
            first.or_else(|error| parents[1..].iter().find_map(|it| create(it).ok()).ok_or(error));
        any.map(Self).map_err(|error| {
            anyhow!("cannot make a folder in {}: {}", parents[0].display(), files::cause(&error))
        })
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Makes the folder of one run's `GMON_OUT_PREFIX`. Under root, the program may change to any
    /// user, so it is writable by all. Its name is random and its parent cannot be listed, which
    /// keeps others out.
    pub fn folder_for_run(&self) -> Result<PathBuf> {
        let mode = if geteuid().is_root() { 0o1777 } else { 0o700 };
        let create = || -> io::Result<PathBuf> {
            let folder = Builder::new().prefix("").rand_bytes(20).tempdir_in(self.path())?.keep();
            fs::set_permissions(&folder, Permissions::from_mode(mode))?;
            Ok(folder)
        };
        create().map_err(|error| {
            anyhow!("cannot make a folder in {}: {}", self.path().display(), files::cause(&error))
        })
    }

    pub fn keep(&mut self) {
        self.0.disable_cleanup(true);
    }
}
