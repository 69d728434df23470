//! Starts `live_daemon.c`, runs the command, and reads what it wrote.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;

use rgmon_tests::{Link, Outcome, Program, Run, Running, Scratch, wait_until};
use serde_json::Value;

pub const RGMON: &str = env!("CARGO_BIN_EXE_rgmon");
pub const NOBODY: u32 = 65534;
/// For requests that should succeed, however busy the machine is.
pub const PATIENT: [&str; 2] = ["--timeout", "60"];

#[track_caller]
pub fn require_root() {
    assert!(rustix::process::geteuid().is_root(), "this test needs root");
}

pub fn build(scratch: &Scratch, link: Link) -> Program<'_> {
    scratch.build("live_daemon.c").link(link).compile()
}

pub fn rgmon(scratch: &Scratch) -> Run {
    scratch.command(RGMON)
}

pub fn as_nobody(run: Run) -> Run {
    run.configure(|command| {
        command.uid(NOBODY).gid(NOBODY);
    })
}

/// Copies a file to where `nobody` can reach it. A child does it, since a file that this process
/// has open for writing would be inherited by other tests' forks, and be too busy to execute.
pub fn publish(scratch: &Scratch, file: impl AsRef<Path>, name: &str) -> std::path::PathBuf {
    let copy = scratch.bin().join(name);
    Run::new("install").arg(file.as_ref()).arg(&copy).run().assert_clean();
    copy
}

/// The command as `nobody`, in a folder where that user may write.
pub fn rgmon_as_nobody(scratch: &Scratch) -> Run {
    require_root();
    as_nobody(scratch.command(publish(scratch, RGMON, "rgmon")).current_dir(scratch.tmp()))
}

pub struct Daemon<'a> {
    scratch: &'a Scratch,
    pub process: Running,
    pub pid: String,
}

impl<'a> Daemon<'a> {
    /// On the preloaded runtime.
    pub fn start(scratch: &'a Scratch, habits: &[&str]) -> Self {
        Self::spawn(scratch, build(scratch, Link::Preloaded).command().args(habits))
    }

    pub fn spawn(scratch: &'a Scratch, command: Run) -> Self {
        let mut process = command.spawn();
        assert_eq!(process.read_line(), "ready");
        Self { scratch, pid: process.pid().to_string(), process }
    }

    /// Returns the answer, once the order has been carried out.
    pub fn order(&mut self, order: &str) -> String {
        self.process.send_line(order);
        self.process.read_line()
    }

    /// `rgmon VERB PID`.
    pub fn ask(&self, verb: &str) -> Run {
        rgmon(self.scratch).args([verb, &self.pid]).args(PATIENT)
    }

    #[track_caller]
    pub fn dump(&self) -> Report {
        Report::of_dump(self.scratch, self.ask("dump").run())
    }

    /// Starts `dump --seconds`, and returns once its first look is over.
    pub fn begin_window(&self, options: &[&str]) -> Running {
        let log = self.scratch.tmp().join("window.log");
        let file = fs::File::create(&log).unwrap();
        let command = self.ask("dump").args(["--seconds", "600"]).args(options);
        let running = command.configure(|command| _ = command.stderr(file)).spawn();
        wait_until("the window opens", || fs::read_to_string(&log).unwrap().contains("Ctrl-C"));
        running
    }

    /// Waits for a window's command, whose messages went to a file.
    pub fn finish_window(&self, window: Running) -> Outcome {
        let mut outcome = window.finish();
        outcome.stderr = fs::read_to_string(self.scratch.tmp().join("window.log")).unwrap();
        outcome
    }

    /// Asserts that it still obeys, and ends well.
    #[track_caller]
    pub fn assert_unharmed(mut self) {
        assert_eq!(self.order("work 1"), "0");
        self.process.finish().assert_success();
    }
}

/// A field of `/proc/PID/status`.
pub fn status(pid: &str, field: &str) -> String {
    let text = fs::read(format!("/proc/{pid}/status")).unwrap();
    let text = String::from_utf8_lossy(&text);
    let value = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value.expect("a known field").trim().into()
}

pub fn await_state(pid: &str, state: char) {
    wait_until("the process changes state", || status(pid, "State").starts_with(state));
}

/// Asserts exit status 1 and a single line that holds `cause`.
#[track_caller]
pub fn assert_refused(outcome: Outcome, cause: &str) {
    let one_line = outcome.stderr.lines().count() == 1 && outcome.stderr.starts_with("rgmon: ");
    let failed = outcome.status.code() == Some(1) && outcome.stdout.is_empty();
    assert!(
        failed && one_line && outcome.stderr.contains(cause),
        "expected `{cause}` of {outcome}"
    );
}

/// What `rgmon report --json` says of a file.
pub struct Report {
    pub json: Value,
    /// What the dump said on standard error.
    pub messages: String,
}

impl Report {
    pub fn of_file(scratch: &Scratch, path: impl AsRef<Path>) -> Self {
        let outcome = rgmon(scratch).args(["report", "--json"]).arg(path.as_ref()).run();
        let json = serde_json::from_str(&outcome.assert_success().stdout).unwrap();
        Self { json, messages: String::new() }
    }

    /// Of the file whose path a dump printed.
    #[track_caller]
    pub fn of_dump(scratch: &Scratch, dump: Outcome) -> Self {
        let dump = dump.assert_success();
        let path = dump.stdout.strip_suffix('\n').expect("a line");
        Self { messages: dump.stderr, ..Self::of_file(scratch, path) }
    }

    fn field(&self, function: &str, field: &str) -> &Value {
        let functions = self.json["functions"].as_array().unwrap();
        functions.iter().find(|it| it["name"] == function).map_or(&Value::Null, |it| &it[field])
    }

    pub fn calls(&self, function: &str) -> u64 {
        self.field(function, "calls").as_u64().unwrap_or(0)
    }

    pub fn seconds(&self, function: &str) -> f64 {
        self.field(function, "total_seconds").as_f64().unwrap_or(0.0)
    }

    pub fn waited(&self, function: &str) -> f64 {
        self.field(function, "total_wait_seconds").as_f64().unwrap_or(0.0)
    }

    /// Asserts the exact calls of this many of the daemon's requests.
    #[track_caller]
    pub fn assert_requests(&self, requests: u64) {
        let calls = ["handle", "parse", "reply"].map(|function| self.calls(function));
        assert_eq!(calls, [requests, requests, 2 * requests], "{}", self.messages);
    }
}
