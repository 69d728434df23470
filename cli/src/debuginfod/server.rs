//! Downloads one file, with a progress line and time-outs. A file reaches its place only when it is
//! whole and has been checked.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};

use crate::files;
use crate::text::{printable, tell};

/// As in elfutils' client: a server has this long for each [`LEAST_PROGRESS`] bytes.
const DEFAULT_TIMEOUT_SECONDS: u64 = 90;
const LEAST_PROGRESS: u64 = 100 << 10;
const CHUNK_BYTES: usize = 64 << 10;

pub struct Servers {
    pub urls: Vec<String>,
    agent: ureq::Agent,
    timeout: Option<Duration>,
    most_bytes: Option<u64>,
    /// Whether to print a line for each download, even without a terminal.
    logs_progress: bool,
}

pub enum Failure {
    NotThere,
    /// The server is of no use for other files either.
    Unreachable(String),
    Unusable(String),
}

/// What the thread that reads from a server has to tell.
enum Event {
    Length(u64),
    Bytes(Vec<u8>),
    End(Result<(), Failure>),
}

/// A variable's number, if it is set. 0 or less means that there is no limit.
fn limit(name: &str, default: Option<u64>) -> Result<Option<u64>> {
    let Some(text) = env::var(name).ok().filter(|text| !text.trim().is_empty()) else {
        return Ok(default);
    };
    let number = text.trim().parse::<i64>();
    let number = number.ok().with_context(|| format!("{name} is `{text}`, not a whole number"))?;
    Ok(u64::try_from(number).ok().filter(|&number| number > 0))
}

/// The server's address for a message.
pub fn without_password(url: &str) -> &str {
    url.rsplit('@').next().unwrap_or(url)
}

impl Servers {
    pub fn new(urls: Vec<String>) -> Result<Self> {
        let seconds = |name, default| {
            limit(name, default).map(|it| it.map(|it| Duration::from_secs(it.min(u32::MAX.into()))))
        };
        #[allow(deprecated, reason = "its successor is a C library that takes minutes to build")]
        let cryptography = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(cryptography.into());
        let config = ureq::Agent::config_builder()
            .user_agent(concat!("rgmon/", env!("CARGO_PKG_VERSION")))
            .timeout_global(seconds("DEBUGINFOD_MAXTIME", None)?)
            .tls_config(tls.build());
        Ok(Self {
            urls,
            agent: config.build().into(),
            timeout: seconds("DEBUGINFOD_TIMEOUT", Some(DEFAULT_TIMEOUT_SECONDS))?,
            most_bytes: limit("DEBUGINFOD_MAXSIZE", None)?,
            logs_progress: env::var_os("DEBUGINFOD_PROGRESS").is_some_and(|value| value != "0"),
        })
    }

    pub fn fetch(
        &self,
        url: &str,
        target: &Path,
        name: &str,
        check: &dyn Fn(&Path) -> Result<()>,
    ) -> Result<(), Failure> {
        let folder = files::folder_of(target);
        let cannot_save = |error: io::Error| {
            Failure::Unreachable(format!(
                "cannot write {}: {}",
                target.display(),
                files::cause(&error)
            ))
        };
        // The folder of the build id is made only for a file that has come.
        let cache = files::folder_of(folder);
        fs::create_dir_all(cache).map_err(cannot_save)?;
        let mut file =
            tempfile::Builder::new().prefix(".rgmon-").tempfile_in(cache).map_err(cannot_save)?;
        let size = self.receive(url, name, |bytes| file.write_all(bytes).map_err(cannot_save))?;
        check(file.path()).map_err(|error| Failure::Unusable(error.to_string()))?;
        fs::create_dir_all(folder).map_err(cannot_save)?;
        file.persist(target).map_err(|error| cannot_save(error.error))?;
        if self.logs_progress {
            tell(format_args!("downloaded {} for {name}", HumanBytes(size)));
        }
        Ok(())
    }

    /// Gives the body to `save`, and returns its size. Another thread does the reading, since
    /// `ureq` can limit the time of a whole transfer, but not that of a stall.
    fn receive(
        &self,
        url: &str,
        name: &str,
        mut save: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<u64, Failure> {
        let (sender, events) = mpsc::sync_channel(4);
        let (agent, url) = (self.agent.clone(), url.to_owned());
        thread::spawn(move || sender.send(Event::End(read(&agent, &url, &sender))));
        let bar = progress_line(name);
        let (mut size, mut checked_size, mut checked_at) = (0, 0, Instant::now());
        loop {
            let patience = self.timeout.unwrap_or(Duration::MAX);
            let known_size = match events
                .recv_timeout(patience.saturating_sub(checked_at.elapsed()))
            {
                Ok(Event::Length(length)) => {
                    bar.set_message(format!(" of {}", HumanBytes(length)));
                    length
                }
                Ok(Event::Bytes(bytes)) => {
                    save(&bytes)?;
                    size += bytes.len() as u64;
                    bar.set_position(size);
                    size
                }
                Ok(Event::End(outcome)) => return outcome.map(|()| size),
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {
                    let cause =
                        format!("timed out after {} s (DEBUGINFOD_TIMEOUT)", patience.as_secs());
                    return Err(Failure::Unreachable(cause));
                }
            };
            if self.most_bytes.is_some_and(|most| known_size > most) {
                return Err(Failure::Unusable("it is larger than DEBUGINFOD_MAXSIZE".into()));
            }
            if size >= checked_size + LEAST_PROGRESS {
                (checked_size, checked_at) = (size, Instant::now());
            }
        }
    }
}

/// Shows on a terminal only, until it is dropped.
fn progress_line(name: &str) -> ProgressBar {
    let style = ProgressStyle::with_template("Downloading for {prefix}… {bytes}{msg}, {elapsed}");
    let bar = ProgressBar::no_length()
        .with_style(style.expect("a valid template"))
        .with_prefix(printable(name).into_owned());
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(250));
    }
    bar
}

/// Ends early if nobody listens any more.
fn read(agent: &ureq::Agent, url: &str, events: &SyncSender<Event>) -> Result<(), Failure> {
    let url = if url.contains("://") { url.into() } else { format!("http://{url}") };
    let (length, mut body): (_, Box<dyn Read>) = match url.strip_prefix("file://") {
        Some(path) => (None, Box::new(fs::File::open(path).map_err(|_| Failure::NotThere)?)),
        None => match agent.get(url).call().map(|response| response.into_body()) {
            Ok(body) => (body.content_length(), Box::new(body.into_reader())),
            Err(ureq::Error::StatusCode(404)) => return Err(Failure::NotThere),
            Err(ureq::Error::StatusCode(code)) => {
                return Err(Failure::Unusable(format!("the server answered with status {code}")));
            }
            Err(error) => return Err(Failure::Unreachable(files::cause(&error.into_io()))),
        },
    };
    let mut event = length.map(Event::Length);
    while event.is_none_or(|event| events.send(event).is_ok()) {
        let mut chunk = vec![0; CHUNK_BYTES];
        let size = body.read(&mut chunk).map_err(|error| {
            Failure::Unusable(format!("the download broke off: {}", files::cause(&error)))
        })?;
        if size == 0 {
            break;
        }
        chunk.truncate(size);
        event = Some(Event::Bytes(chunk));
    }
    Ok(())
}
