//! A large server: PostgreSQL, driven by `pgbench` over a Unix socket.

use std::env;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::throughput::{HEADING, Target, Throughputs};
use crate::Bench;
use crate::job::{Job, Outcome};
use crate::profile::Profile;
use crate::programs::{Build, Programs, output_of};
use crate::series::on_one_core;
use crate::table::Table;
use crate::variant::Variant::{self, *};

const PATIENCE: Duration = Duration::from_secs(30);
/// PostgreSQL refuses to run as root. Root's benchmark runs it as this user and group.
const NOBODY: u32 = 65534;
/// Read-only transactions, so that the disk plays no part.
const LOAD: [&str; 4] = ["--select-only", "--client=4", "--transactions=6000", "--no-vacuum"];
const CONNECTING_LOAD: [&str; 5] =
    ["--select-only", "--client=4", "--time=8", "--no-vacuum", "--connect"];
/// pgbench makes one more connection than transactions, and some that the end of its time cuts off.
const ONCE_A_CONNECTION: &str = "PostgresMain";
const TARGETS: [Target; 3] =
    [(Functions, Plain, 0.95), (Patched, Preloaded, 0.98), (Preloaded, OnTick, 0.98)];

pub fn run(bench: &mut Bench) -> Result<()> {
    let variants =
        bench.variants(&[Plain, Glibc, OnTick, Preloaded, Patched, Functions, Other, OtherPatched]);
    let site = Site::new(&bench.programs)?;
    let places = variants
        .iter()
        .map(|&variant| Ok((site.copy_database()?, site.server(&bench.programs, variant)?)));
    let places = places.collect::<Result<Vec<_>>>()?;
    let mut times = vec![Vec::new(); variants.len()];
    let mut shares = vec![String::new(); variants.len()];
    for round in 0..bench.runs(3) {
        let seconds =
            on_one_core(&places, |(database, server)| site.cpu_seconds(database, server))?;
        for (index, (database, _)) in places.iter().enumerate() {
            times[index].push(seconds[index]);
            let profiles = database.profiles()?;
            if round == 0 && !profiles.is_empty() {
                let share = Profile::read(bench.programs.command()?, &profiles)?.profilers_share();
                shares[index] = format!("{share:.0}%");
            }
            profiles.iter().try_for_each(fs::remove_file)?;
        }
    }

    let rates = Throughputs { server: "PostgreSQL", variants: &variants, times: &times };
    let mut table = Table::new("", [HEADING, "[rgmon]"]);
    for (index, share) in shares.into_iter().enumerate().skip(1) {
        table.row(variants[index].label(), [rates.cell(index), share]);
    }
    table.print("PostgreSQL under pgbench, all at once on one core: median and range");
    rates.judge(&TARGETS, &mut bench.targets);
    Ok(())
}

/// Each transaction has a connection, and so a server process, of its own.
pub fn connections(bench: &mut Bench) -> Result<()> {
    let site = Site::new(&bench.programs)?;
    let mut table = Table::new("", ["Transactions", "Connections counted", "Files", "MB"]);
    for variant in bench.variants(&[Glibc, Preloaded, Merged]) {
        let database = site.copy_database()?;
        let server = database.start(&site.server(&bench.programs, variant)?)?;
        let report = String::from_utf8(site.pgbench(&database, &CONNECTING_LOAD)?.output)?;
        drop(server);
        let done: u64 = figure_after("number of transactions actually processed: ", &report)?;
        let files =
            database.files(|name| name.starts_with("gmon.out") || name.starts_with("rgmon."))?;
        let bytes = files.iter().map(|file| Ok(file.metadata()?.len())).sum::<Result<u64>>()?;
        let profiles = match variant {
            Merged => database.files(|name| name == "rgmon.pb")?,
            _ => database.profiles()?,
        };
        let mut counted = String::new();
        if !profiles.is_empty() {
            let profile = Profile::read(bench.programs.command()?, &profiles)?;
            let calls = profile.counts().get(ONCE_A_CONNECTION).copied().unwrap_or(0);
            ensure!(calls >= done, "{}: {calls} of {done} connections", variant.label());
            counted = calls.to_string();
        }
        if variant == Preloaded {
            let what = "PostgreSQL with a connection for each transaction";
            bench.targets.at_most(format!("{what}: files"), files.len() as f64, 250.0);
            bench.targets.at_most(format!("{what}: MB"), bytes as f64 / 1e6, 30.0);
        }
        let cells = [done.to_string(), counted, files.len().to_string()];
        table.row(variant.label(), cells.into_iter().chain([format!("{:.1}", bytes as f64 / 1e6)]));
    }
    table.print("PostgreSQL under pgbench --connect, for 8 s");
    Ok(())
}

/// The word that follows `start` on a line of pgbench's report.
fn figure_after<T: FromStr>(start: &str, report: &str) -> Result<T> {
    let word = report.lines().find_map(|line| line.strip_prefix(start)?.split(' ').next());
    word.and_then(|word| word.parse().ok()).with_context(|| format!("pgbench gave no `{start}`"))
}

/// A folder that the server's user can reach, with both builds, the runtime and the databases.
struct Site {
    folder: TempDir,
    /// The database of which each server gets a copy.
    original: Database,
}

/// The folder of one server: its data, socket, log and profiles.
struct Database(TempDir);

/// Stops the server when dropped. Its processes then write their profiles.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        // SAFETY: the process is our child and has not been reaped, so the id is still its own.
        unsafe { libc::kill(self.0.id() as libc::pid_t, libc::SIGINT) };
        let _ = self.0.wait();
    }
}

fn is_root() -> bool {
    // SAFETY: geteuid has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

/// A new folder in `parent` that belongs to the server's user.
fn servers_folder(parent: &Path) -> Result<TempDir> {
    let folder =
        tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir_in(parent)?;
    if is_root() {
        chown(folder.path(), Some(NOBODY), Some(NOBODY))?;
    }
    Ok(folder)
}

/// The CPU time of a process's children, once only `remaining` of them are left.
fn seconds_of_ended_children(pid: u32, remaining: usize) -> Result<f64> {
    const TICKS_A_SECOND: f64 = 100.0;
    let start = Instant::now();
    while count_children(pid)? > remaining {
        ensure!(start.elapsed() < PATIENCE, "PostgreSQL's connections did not end");
        sleep(Duration::from_millis(20));
    }
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(") ").context("no process name")?;
    // `cutime` and `cstime`.
    let ticks = after_name.split(' ').skip(13).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_A_SECOND)
}

fn count_children(pid: u32) -> Result<usize> {
    Ok(fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"))?.split_whitespace().count())
}

impl Site {
    fn new(programs: &Programs) -> Result<Self> {
        let folder = servers_folder(&env::temp_dir())?;
        let site = Self { original: Database(servers_folder(folder.path())?), folder };
        for build in [Build::Plain, Build::Instrumented] {
            let server = programs.real("postgresql", build)?;
            let installation = server.ancestors().nth(2).context("PostgreSQL has no folder")?;
            output_of(
                Command::new("cp").arg("-rH").arg(installation).arg(site.installation(build)),
            )?;
        }
        let initdb = Job::new(site.installation(Build::Plain).join("bin/initdb"));
        let initdb = initdb.args(&["--auth=trust", "--no-sync", "-U", "bench", "."]);
        output_of(&mut site.original.command(&initdb))?;
        let _server = site.original.start(&site.server(programs, Plain)?)?;
        site.pgbench(&site.original, &["--initialize", "--scale=2", "--quiet"])?;
        Ok(site)
    }

    fn installation(&self, build: Build) -> PathBuf {
        self.folder.path().join(format!("build-{}", build as u8))
    }

    fn copy_database(&self) -> Result<Database> {
        let copy = Database(servers_folder(self.folder.path())?);
        output_of(Command::new("cp").arg("-aT").args([self.original.0.path(), copy.0.path()]))?;
        Ok(copy)
    }

    /// The job that starts a variant's server in its working folder.
    fn server(&self, programs: &Programs, variant: Variant) -> Result<Job> {
        let job = Job::new(self.installation(variant.build()).join("bin/postgres")).args(&[
            "-D",
            ".",
            "-h",
            "",
            "-k",
            ".",
            "-c",
            "fsync=off",
            "-c",
            "autovacuum=off",
        ]);
        let job = variant.apply(programs, job)?;
        let command = job.command(self.folder.path());
        let preloaded = command.get_envs().find(|(name, _)| *name == "LD_PRELOAD");
        let Some(library) = preloaded.and_then(|(_, library)| library) else { return Ok(job) };
        let copy = self.folder.path().join(format!("runtime-{}.so", variant as u8));
        fs::copy(library, &copy)?;
        Ok(job.env("LD_PRELOAD", copy))
    }

    fn pgbench(&self, database: &Database, options: &[&str]) -> Result<Outcome> {
        let installation = self.installation(Build::Plain);
        let job = Job::new(installation.join("bin/pgbench"))
            .env("LD_LIBRARY_PATH", installation.join("lib"));
        job.args(options).args(&["-U", "bench", "-h"]).arg(database.0.path()).arg("postgres").run()
    }

    /// The CPU time that pgbench and its connections take for a fixed number of transactions.
    fn cpu_seconds(&self, database: &Database, server: &Job) -> Result<f64> {
        let server = database.start(server)?;
        // The server starts its last helper just after it says that it is ready.
        sleep(Duration::from_millis(200));
        let (pid, helpers) = (server.0.id(), count_children(server.0.id())?);
        let before = seconds_of_ended_children(pid, helpers)?;
        let client = self.pgbench(database, &LOAD)?.cost.cpu_seconds;
        Ok(client + seconds_of_ended_children(pid, helpers)? - before)
    }
}

impl Database {
    fn command(&self, job: &Job) -> Command {
        let mut command = job.command(self.0.path());
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn start(&self, server: &Job) -> Result<Server> {
        let log = self.0.path().join("log");
        let mut command = self.command(server);
        let mut server = Server(command.stdout(Stdio::null()).stderr(File::create(&log)?).spawn()?);
        let start = Instant::now();
        loop {
            let said = fs::read_to_string(&log)?;
            if said.contains("ready to accept connections") {
                return Ok(server);
            }
            let is_starting = start.elapsed() < PATIENCE && server.0.try_wait()?.is_none();
            ensure!(is_starting, "PostgreSQL did not start: {}", said.trim());
            sleep(Duration::from_millis(20));
        }
    }

    /// What `rgmon.*.pb` matches: each of the server's processes is in one of these.
    fn profiles(&self) -> Result<Vec<PathBuf>> {
        self.files(|name| name.starts_with("rgmon.") && name.ends_with(".pb") && name != "rgmon.pb")
    }

    /// The files whose names are wanted.
    fn files(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
        let entries = self.0.path().read_dir()?.collect::<Result<Vec<_>, _>>()?;
        let wanted = entries.iter().filter(|it| is_wanted(&it.file_name().to_string_lossy()));
        Ok(wanted.map(fs::DirEntry::path).collect())
    }
}
