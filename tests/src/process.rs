//! Runs a command with a time limit.

use std::ffi::OsStr;
use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::platform;

/// Long enough for a machine that is busy with much else. Only a hang should reach it.
const PATIENCE: Duration = Duration::from_secs(180);

/// A command that is being described. It inherits no variable that steers the runtime.
#[must_use]
pub struct Run {
    command: Command,
    timeout: Duration,
}

impl Run {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("RGMON_") || text == "GMON_OUT_PREFIX" || text == "LD_PRELOAD" {
                command.env_remove(&name);
            }
        }
        if crate::platform::refuses_perf_events() {
            crate::sandbox::refuse_perf_events(&mut command);
        }
        // A group of its own lets a time-out end this child and its forks, and nothing else.
        command.process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self { command, timeout: PATIENCE }
    }

    pub fn arg(self, argument: impl AsRef<OsStr>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.envs([(name, value)])
    }

    pub fn envs<'a>(
        mut self,
        variables: impl IntoIterator<Item = (&'a str, impl AsRef<OsStr>)>,
    ) -> Self {
        self.command.envs(variables);
        self
    }

    pub fn current_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin_file(mut self, path: impl AsRef<Path>) -> Self {
        self.command.stdin(File::open(path).expect("the input file"));
        self
    }

    /// Limits the whole run, counted from its start.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Changes whatever else the standard `Command` offers.
    pub fn configure(mut self, change: impl FnOnce(&mut Command)) -> Self {
        change(&mut self.command);
        self
    }

    /// Runs the command to its end; see [`Running::finish`].
    pub fn without_perf_events(self) -> Self {
        self.configure(crate::sandbox::refuse_perf_events)
    }

    pub fn run(self) -> Outcome {
        self.spawn().finish()
    }

    pub fn spawn(mut self) -> Running {
        let description = format!("{:?}", self.command);
        let mut child = self
            .command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {description}: {error}"));
        Running {
            stdout: lines_of(child.stdout.take()),
            stderr: lines_of(child.stderr.take()),
            child,
            description,
            deadline: Instant::now() + self.timeout,
        }
    }
}

fn lines_of(stream: Option<impl Read + Send + 'static>) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    if let Some(stream) = stream {
        thread::spawn(move || {
            let mut reader = BufReader::new(stream);
            let mut line = Vec::new();
            while reader.read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
                // Keep draining when nobody listens, so that the child never meets a closed pipe.
                let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
                line.clear();
            }
        });
    }
    receiver
}

/// A child process. Dropping it kills it and its process group.
pub struct Running {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
    description: String,
    deadline: Instant,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: i32) {
        // SAFETY: kill has no memory effects, and the unreaped child still owns its id.
        assert_eq!(unsafe { libc::kill(self.pid() as i32, signal) }, 0, "{}", self.description);
    }

    /// The next line of standard output, without its newline.
    pub fn read_line(&mut self) -> String {
        match self.next_line(&self.stdout) {
            Some(line) => line.trim_end_matches('\n').into(),
            None => {
                let stderr = self.rest_of(&self.stderr);
                let status = self.child.wait();
                panic!("{} ended its output early: {status:?}\n{stderr}", self.description)
            }
        }
    }

    pub fn send_line(&mut self, line: &str) {
        self.send(&format!("{line}\n"));
    }

    pub fn send(&mut self, text: &str) {
        let stdin = self.child.stdin.as_mut().expect("a pipe to the child");
        stdin.write_all(text.as_bytes()).expect("the child reads its input");
    }

    /// Closes the input, then waits for the child and for every descendant that holds its output.
    /// The outcome leaves out the lines that were read already.
    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let stdout = self.rest_of(&self.stdout);
        let stderr = self.rest_of(&self.stderr);
        let status = loop {
            if let Some(status) = self.child.try_wait().expect("our own child") {
                break status;
            }
            assert!(Instant::now() < self.deadline, "timed out: {}\n{stderr}", self.description);
            thread::sleep(Duration::from_millis(1));
        };
        if status.code() == Some(platform::LACKING_STATUS) && platform::folder().is_some() {
            panic!("{}{stderr}", platform::LACKING);
        }
        Outcome { command: self.description.clone(), pid: self.pid(), status, stdout, stderr }
    }

    fn rest_of(&self, stream: &Receiver<String>) -> String {
        std::iter::from_fn(|| self.next_line(stream)).collect()
    }

    fn next_line(&self, stream: &Receiver<String>) -> Option<String> {
        match stream.recv_timeout(self.deadline.saturating_duration_since(Instant::now())) {
            Ok(line) => Some(line),
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => {
                let stderr: String = self.stderr.try_iter().collect();
                panic!("timed out: {}\n{stderr}", self.description)
            }
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // SAFETY: all-zero bytes are a valid siginfo_t, which waitid fills in. WNOWAIT leaves the
        // child unreaped, so the group id cannot have passed to anybody else when it is used.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
            if libc::waitid(libc::P_PID, self.pid(), &mut info, options) == 0 {
                libc::kill(-(self.pid() as i32), libc::SIGKILL);
                libc::kill(self.pid() as i32, libc::SIGKILL);
            }
        }
        let _ = self.child.wait();
    }
}

/// How a command ended, and what it printed.
pub struct Outcome {
    command: String,
    pub pid: u32,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts exit status 0.
    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert!(self.status.success(), "{self}");
        self
    }

    /// Asserts exit status 0 and nothing on standard error.
    #[track_caller]
    pub fn assert_clean(self) -> Self {
        assert!(self.status.success() && self.stderr.is_empty(), "{self}");
        self
    }

    /// The number on the output line `name NUMBER`.
    #[track_caller]
    pub fn number<T: std::str::FromStr>(&self, name: &str) -> T {
        let value = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
        self.stdout.lines().find_map(value).unwrap_or_else(|| panic!("no `{name}` in {self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, stdout, stderr, .. } = self;
        write!(formatter, "{command}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// Polls until `condition` holds, and panics with `what` if it never does.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE / 3;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}
