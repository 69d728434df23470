//! A client of debuginfod, the service that serves debug files and source by build id.
//!
//! It shares its cache and its variables with elfutils' client, which gdb and perf use.

mod cache;
mod server;

use std::cell::RefCell;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use foldhash::HashSet;

use server::{Failure, Servers};

const URLS: &str = "DEBUGINFOD_URLS";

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
    servers: Option<Servers>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// Servers that did not answer. Each costs only one time-out.
    unreachable: HashSet<String>,
    /// The cache paths of what was asked for, so that a miss is not asked for again.
    asked: HashSet<PathBuf>,
    warnings: Vec<String>,
}

impl Debuginfod {
    /// Also downloads, from the servers in `DEBUGINFOD_URLS`.
    pub fn with_servers() -> Result<Self> {
        let urls = env::var(URLS).unwrap_or_default();
        let urls: Vec<String> =
            urls.split_whitespace().map(|url| url.trim_end_matches('/').into()).collect();
        ensure!(!urls.is_empty(), "--debuginfod needs a server's address in {URLS}");
        Ok(Self { servers: Some(Servers::new(urls)?), ..Self::default() })
    }

    pub fn has_servers(&self) -> bool {
        self.servers.is_some()
    }

    /// The files in the cache that should hold `artifact`.
    pub fn cached(&self, build_id: &str, artifact: Artifact) -> Vec<PathBuf> {
        if is_build_id(build_id) { cache::find(build_id, artifact) } else { Vec::new() }
    }

    /// Fetches `artifact` into the cache from the first server whose file passes `check`. `name`
    /// is for the progress line and for warnings.
    pub fn download(
        &self,
        build_id: &str,
        artifact: Artifact,
        name: &str,
        check: &dyn Fn(&Path) -> Result<()>,
    ) -> Option<PathBuf> {
        let servers = self.servers.as_ref().filter(|_| is_build_id(build_id))?;
        let state = &mut *self.state.borrow_mut();
        let target = cache::place_for(build_id, artifact);
        if !state.asked.insert(target.clone()) {
            return None;
        }
        let request = format!("buildid/{build_id}/{}", artifact.in_url());
        for server in &servers.urls {
            if state.unreachable.contains(server) {
                continue;
            }
            let shown = server::without_password(server);
            match servers.fetch(&format!("{server}/{request}"), &target, name, check) {
                Ok(()) => return Some(target),
                Err(Failure::NotThere) => {}
                Err(Failure::Unreachable(cause)) => {
                    state.unreachable.insert(server.clone());
                    state.warnings.push(format!("cannot download from {shown}: {cause}"));
                }
                Err(Failure::Unusable(cause)) => {
                    state
                        .warnings
                        .push(format!("the file for {name} from {shown} is not used: {cause}"));
                }
            }
        }
        None
    }

    /// What went wrong since the last call.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.state.borrow_mut().warnings)
    }
}

impl Artifact<'_> {
    fn in_url(self) -> String {
        use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
        const ESCAPED: &AsciiSet =
            &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
        match self {
            Self::DebugInfo => "debuginfo".into(),
            Self::Executable => "executable".into(),
            Self::Source(path) => format!("source{}", utf8_percent_encode(path, ESCAPED)),
        }
    }
}

/// The id comes from a profile, and becomes part of a path and of a URL.
fn is_build_id(text: &str) -> bool {
    (2..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
