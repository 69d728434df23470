//! How long a dump stops the thread that serves it, as a client sees it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rgmon_cli::raw::RawProfile;
use tempfile::TempDir;

use crate::Bench;
use crate::job::Job;
use crate::programs::{Build, Programs, output_of};
use crate::series::Series;
use crate::table::Table;
use crate::variant::Variant;

const PATIENCE: Duration = Duration::from_secs(30);
pub const WAYS: [&str; 2] = ["kill -USR1", "rgmon dump"];

pub fn run(bench: &mut Bench) -> Result<()> {
    let programs = &bench.programs;
    let (command, dumps) = (programs.command()?, bench.runs(11));
    let redis = Server::redis(programs, "100")?.stalls(command, dumps)?;
    let small = Server::tree(programs, 10_000)?.stalls(command, dumps)?;
    let large = Server::tree(programs, 100_000)?.stalls(command, dumps)?;

    let mut table = Table::new("", WAYS);
    for (label, stalls) in [("Redis", &redis), ("10,000 arcs", &small), ("100,000 arcs", &large)] {
        let cell =
            |ms: &Series| format!("{:.2} ({:.2} to {:.2})", ms.median(), ms.least(), ms.most());
        table.row(label, stalls.iter().map(cell));
    }
    table.print("Longest wait for an answer during a dump, in ms: median and range");
    for (index, way) in WAYS.iter().enumerate() {
        bench.targets.at_most(format!("Redis, ms stopped by {way}"), redis[index].median(), 10.0);
        bench.targets.at_most(
            format!("100,000 arcs, ms stopped by {way}"),
            large[index].median(),
            15.0,
        );
        let growth = large[index].median() / small[index].median();
        bench.targets.at_most(format!("Growth over 10 times the arcs: {way}"), growth, 15.0);
    }
    Ok(())
}

/// The runtime gives dumps a fifth of the time at most, and would put an early one off.
/// Returns the stall in milliseconds.
fn rest_after(stall: Duration) -> f64 {
    sleep(Duration::from_millis(100) + 5 * stall);
    stall.as_secs_f64() * 1e3
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A profiled process that answers PING.
pub struct Server {
    process: KillOnDrop,
    connection: UnixStream,
    folder: TempDir,
}

impl Server {
    pub fn redis(programs: &Programs, hz: &str) -> Result<Self> {
        let program = programs.real("redis", Build::Instrumented)?;
        let job = Job::new(&program).args(&["--port", "0", "--unixsocket", "socket", "--save", ""]);
        let job = job.env("RGMON_HZ", hz);
        let folder = TempDir::new()?;
        let mut command = Variant::Preloaded.apply(programs, job)?.command(folder.path());
        let process = KillOnDrop(command.stdout(Stdio::null()).spawn()?);
        let start = Instant::now();
        let connection = loop {
            match UnixStream::connect(folder.path().join("socket")) {
                Err(_) if start.elapsed() < PATIENCE => sleep(Duration::from_millis(10)),
                result => break result.context("Redis did not start")?,
            }
        };
        // Every kind of command, so that the profile has the arcs and stacks of a server in use.
        let mut load = Command::new(program.with_file_name("redis-benchmark"));
        output_of(
            load.args(["-s", "socket", "-n", "10000", "-P", "16", "-q"]).current_dir(&folder),
        )?;
        Ok(Self { process, connection, folder })
    }

    fn tree(programs: &Programs, functions: usize) -> Result<Self> {
        let job = Job::new(programs.tree(functions, Build::Instrumented)?);
        let folder = TempDir::new()?;
        let (connection, theirs) = UnixStream::pair()?;
        let theirs = OwnedFd::from(theirs);
        let mut command = Variant::Preloaded.apply(programs, job)?.command(folder.path());
        command.stdin(theirs.try_clone()?).stdout(theirs).stderr(Stdio::null());
        Ok(Self { process: KillOnDrop(command.spawn()?), connection, folder })
    }

    /// Milliseconds lost to each dump, for each of the `WAYS`.
    pub fn stalls(&mut self, command: &Path, dumps: usize) -> Result<[Series; 2]> {
        self.connection.set_read_timeout(Some(PATIENCE))?;
        self.ping()?;
        let (mut by_signal, mut by_command) = (Vec::new(), Vec::new());
        for _ in 0..dumps {
            by_signal.push(rest_after(self.stall_by_signal()?));
            by_command.push(rest_after(self.stall_by_command(command)?));
        }
        Ok([Series::new(by_signal), Series::new(by_command)])
    }

    pub fn profile(&mut self) -> Result<RawProfile> {
        rest_after(self.stall_by_signal()?);
        RawProfile::read(&self.folder.path().join("rgmon.pb"))
    }

    fn stall_by_signal(&mut self) -> Result<Duration> {
        let profile = self.folder.path().join("rgmon.pb");
        let written = || fs::metadata(&profile).and_then(|file| file.modified()).ok();
        let before = written();
        let start = Instant::now();
        // SAFETY: the process is our child and has not been reaped, so the id is still its own.
        unsafe { libc::kill(self.process.0.id() as libc::pid_t, libc::SIGUSR1) };
        // The handler runs before the server reads this, and may even run before `kill` returns.
        self.ping()?;
        let mut longest = start.elapsed();
        while written() == before {
            ensure!(start.elapsed() < PATIENCE, "SIGUSR1 brought no profile");
            longest = longest.max(self.ping()?);
        }
        Ok(longest)
    }

    fn stall_by_command(&mut self, command: &Path) -> Result<Duration> {
        let mut dump = Command::new(command);
        dump.args(["dump", &self.process.0.id().to_string(), "-o", "fetched.pb"]);
        let errors = self.folder.path().join("errors");
        dump.current_dir(&self.folder).stdout(Stdio::null()).stderr(File::create(&errors)?);
        let mut dump = KillOnDrop(dump.spawn()?);
        let mut longest = Duration::ZERO;
        loop {
            longest = longest.max(self.ping()?);
            if let Some(status) = dump.0.try_wait()? {
                ensure!(
                    status.success(),
                    "rgmon dump failed: {}",
                    fs::read_to_string(errors)?.trim()
                );
                return Ok(longest);
            }
            // Leaves a core free, so that the wait is for the dump and not for the scheduler.
            sleep(Duration::from_micros(100));
        }
    }

    fn ping(&mut self) -> Result<Duration> {
        self.ask("PING")
    }

    /// Sends a command that is answered like PING.
    pub fn ask(&mut self, command: &str) -> Result<Duration> {
        let request = format!("{command}\r\n");
        let start = Instant::now();
        let mut answer = [0; 7];
        self.connection.write_all(request.as_bytes()).context("the server has gone")?;
        self.connection.read_exact(&mut answer).context("the server does not answer")?;
        ensure!(&answer == b"+PONG\r\n", "the server gave a wrong answer");
        Ok(start.elapsed())
    }
}
