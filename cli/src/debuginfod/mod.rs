//! Debug files and source by build id, from debuginfod's cache and servers.
//!
//! elfutils' `debuginfod-find` does the downloading, so its variables, proxies and checks of
//! signatures apply as they do in gdb and perf.

mod cache;

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Result, anyhow, ensure};
use foldhash::HashSet;
use indexmap::IndexSet;

use crate::files;
use crate::text::{Progress, tell};

const CLIENT: &str = "debuginfod-find";
const URLS: &str = "DEBUGINFOD_URLS";
/// The client would take a word in these for 0, which means no limit.
const LIMITS: [&str; 3] = ["DEBUGINFOD_TIMEOUT", "DEBUGINFOD_MAXTIME", "DEBUGINFOD_MAXSIZE"];

#[derive(Clone, Copy)]
pub enum Artifact<'a> {
    DebugInfo,
    Executable,
    /// A source file, by its absolute path.
    Source(&'a str),
}

/// The default reads the cache, and makes no connection.
#[derive(Default)]
pub struct Debuginfod {
    /// The servers, with one space between them.
    urls: Option<String>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// The servers did not answer. That costs only one time-out.
    has_given_up: bool,
    /// The client's arguments so far, so that a miss is not asked for again.
    asked: HashSet<Vec<String>>,
    /// The modules for which no debug file came.
    missed: IndexSet<String>,
    warnings: Vec<String>,
}

enum Failure {
    /// The client also says this of a server's error, and of a download that broke off.
    NotThere,
    TooLarge,
    /// The servers are of no use for other files either.
    Unreachable(String),
}

impl Debuginfod {
    /// Also downloads, from the servers in `DEBUGINFOD_URLS`.
    pub fn with_servers() -> Result<Self> {
        let urls = setting(URLS).split_whitespace().collect::<Vec<_>>().join(" ");
        ensure!(!urls.is_empty(), "--debuginfod needs a server's address in {URLS}");
        for name in LIMITS {
            let text = setting(name);
            let is_valid = text.is_empty() || text.parse::<i64>().is_ok();
            ensure!(is_valid, "{name} is `{text}`, not a whole number");
        }
        Command::new(CLIENT).arg("--version").output().map_err(|error| {
            anyhow!(
                "--debuginfod cannot run {CLIENT}: {}; install the package debuginfod (Debian, \
                 Ubuntu) or elfutils-debuginfod-client (Fedora, RHEL)",
                files::cause(&error)
            )
        })?;
        Ok(Self { urls: Some(urls), ..Self::default() })
    }

    pub fn has_servers(&self) -> bool {
        self.urls.is_some()
    }

    /// The files in the cache that should hold `artifact`.
    pub fn cached(&self, build_id: &str, artifact: Artifact) -> Vec<PathBuf> {
        if is_build_id(build_id) { cache::find(build_id, artifact) } else { Vec::new() }
    }

    /// Fetches `artifact` into the cache, and removes it again unless it passes `check`. `name` is
    /// for the progress line and for warnings.
    pub fn download(
        &self,
        build_id: &str,
        artifact: Artifact,
        name: &str,
        check: &dyn Fn(&Path) -> Result<()>,
    ) -> Option<PathBuf> {
        let urls = self.urls.as_ref().filter(|_| is_build_id(build_id))?;
        let state = &mut *self.state.borrow_mut();
        let mut arguments = vec![artifact.kind().to_owned(), build_id.to_owned()];
        if let Artifact::Source(path) = artifact {
            arguments.push(path.into());
        }
        if state.has_given_up || !state.asked.insert(arguments.clone()) {
            return None;
        }
        let cause = match run_client(urls, &arguments, name) {
            Ok(path) => {
                let Err(error) = check(&path) else { return Some(path) };
                // If it stays, it is checked and passed over again.
                let _ = fs::remove_file(path);
                error.to_string()
            }
            Err(Failure::NotThere) => {
                if matches!(artifact, Artifact::DebugInfo) {
                    state.missed.insert(name.into());
                }
                return None;
            }
            Err(Failure::TooLarge) => "it is larger than DEBUGINFOD_MAXSIZE".into(),
            Err(Failure::Unreachable(cause)) => {
                state.has_given_up = true;
                cause
            }
        };
        state.warnings.push(format!("cannot use debuginfod's file for {name}: {cause}"));
        None
    }

    /// What went wrong since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        let State { missed, warnings, .. } = &mut *self.state.borrow_mut();
        if !missed.is_empty() {
            warnings.push(format!(
                "no server gave a debug file for {}; DEBUGINFOD_VERBOSE=1 shows their answers",
                missed.drain(..).collect::<Vec<_>>().join(", ")
            ));
        }
        std::mem::take(warnings)
    }
}

impl Artifact<'_> {
    /// The client's word for it.
    fn kind(self) -> &'static str {
        match self {
            Self::DebugInfo => "debuginfo",
            Self::Executable => "executable",
            Self::Source(_) => "source",
        }
    }
}

/// Returns the file's path in the cache.
fn run_client(urls: &str, arguments: &[String], name: &str) -> Result<PathBuf, Failure> {
    let mut client = Command::new(CLIENT);
    client.args(arguments).env(URLS, urls).env("LC_ALL", "C");
    // The client takes an empty path for `/`, and any value of a switch for yes.
    for variable in ["DEBUGINFOD_CACHE_PATH", "XDG_CACHE_HOME", "DEBUGINFOD_TIMEOUT"] {
        if setting(variable).is_empty() {
            client.env_remove(variable);
        }
    }
    for switch in ["DEBUGINFOD_PROGRESS", "DEBUGINFOD_VERBOSE"] {
        if matches!(&*setting(switch), "" | "0") {
            client.env_remove(switch);
        }
    }
    let progress = Progress::start(format!("Downloading for {name}"));
    let output = client.output().map_err(|error| Failure::Unreachable(files::cause(&error)))?;
    drop(progress);

    let messages = String::from_utf8_lossy(&output.stderr);
    let mut cause = None;
    // A line of progress is written over and over.
    for line in messages.lines().filter_map(|line| line.rsplit('\r').next()) {
        match line.strip_prefix("Server query failed: ") {
            Some(text) => cause = Some(text),
            None if line.is_empty() => {}
            None => tell(format_args!("{name}: {line}")),
        }
    }
    if output.status.success() {
        return Ok(OsStr::from_bytes(output.stdout.trim_ascii_end()).into());
    }
    Err(match cause {
        Some("No such file or directory") => Failure::NotThere,
        Some("File too large") => Failure::TooLarge,
        Some("Timer expired") => Failure::Unreachable(
            "the download timed out (DEBUGINFOD_TIMEOUT, DEBUGINFOD_MAXTIME)".into(),
        ),
        Some(cause) => Failure::Unreachable(format!("{CLIENT} failed: {cause}")),
        None => Failure::Unreachable(format!("{CLIENT} ended with {}", output.status)),
    })
}

/// A variable's value, which is empty if it is not set.
fn setting(name: &str) -> String {
    env::var_os(name).unwrap_or_default().to_string_lossy().trim().into()
}

/// The id comes from a profile, and becomes part of a path and an argument of the client.
fn is_build_id(text: &str) -> bool {
    (2..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
