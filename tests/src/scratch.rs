//! A temporary folder for one test.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::{Build, Profile, Run};

/// Holds `bin` for built programs, `work` for them to run in, and `tmp` as their `TMPDIR`.
///
/// It is removed on drop, unless the test is failing.
pub struct Scratch {
    root: TempDir,
}

impl Scratch {
    pub fn new() -> Self {
        // A shell's background job ignores these, and the programs under test would inherit that.
        for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
            // SAFETY: the tests have no handlers of their own.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        let root = tempfile::Builder::new().prefix("rgmon-test-").tempdir().expect("a new folder");
        // Programs that drop their privileges must still reach their files.
        for (name, mode) in [("", 0o755), ("bin", 0o755), ("work", 0o755), ("tmp", 0o1777)] {
            let folder = root.path().join(name);
            fs::create_dir_all(&folder).expect("a new folder");
            fs::set_permissions(&folder, Permissions::from_mode(mode)).expect("our own folder");
        }
        Self { root }
    }

    /// The folder that commands run in. It starts empty.
    pub fn dir(&self) -> PathBuf {
        self.root.path().join("work")
    }

    /// A path inside [`Self::dir`].
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir().join(name)
    }

    /// The folder of built programs and libraries.
    pub fn bin(&self) -> PathBuf {
        self.root.path().join("bin")
    }

    /// The `TMPDIR` of commands.
    pub fn tmp(&self) -> PathBuf {
        self.root.path().join("tmp")
    }

    /// Starts to describe a build of `source`: a name in `c-tests`, or an absolute path.
    pub fn build(&self, source: impl AsRef<Path>) -> Build<'_> {
        Build::new(self, source.as_ref())
    }

    /// A command that runs in [`Self::dir`].
    pub fn command(&self, program: impl AsRef<OsStr>) -> Run {
        Run::new(program).current_dir(self.dir()).env("TMPDIR", self.tmp())
    }

    /// Reads a whole-process profile in [`Self::dir`].
    #[track_caller]
    pub fn profile(&self, name: impl AsRef<Path>) -> Profile {
        Profile::read(self.path(name))
    }

    /// The sorted names in [`Self::dir`], hidden ones included.
    pub fn files(&self) -> Vec<String> {
        self.files_in("")
    }

    /// The sorted names in a folder, which is absolute or inside [`Self::dir`].
    pub fn files_in(&self, folder: impl AsRef<Path>) -> Vec<String> {
        let folder = self.path(folder);
        let entries = folder.read_dir().unwrap_or_else(|error| panic!("{folder:?}: {error}"));
        let mut names: Vec<String> =
            entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    /// What the shell pattern `prefix*` would give.
    pub fn files_starting(&self, prefix: &str) -> Vec<String> {
        self.files().into_iter().filter(|name| name.starts_with(prefix)).collect()
    }

    /// Empties [`Self::dir`] for the next run.
    pub fn clear(&self) {
        for name in self.files() {
            let path = self.path(name);
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).expect("our own file");
        }
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.root.disable_cleanup(true);
            eprintln!("the test's files are in {}", self.root.path().display());
        }
    }
}
