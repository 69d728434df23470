//! A large server: PostgreSQL, driven by `pgbench` over a Unix socket.

use std::fs::{self, File};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::str::FromStr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::Bench;
use crate::job::Job;
use crate::profile::Profile;
use crate::programs::{Build, Programs, output_of};
use crate::series::Series;
use crate::table::Table;
use crate::variant::Variant::{self, *};

const PATIENCE: Duration = Duration::from_secs(30);
/// PostgreSQL refuses to run as root. Root's benchmark runs it as this user and group.
const NOBODY: u32 = 65534;
/// Read-only transactions, so that the disk plays no part.
const LOAD: [&str; 4] = ["--select-only", "--client=4", "--time=3", "--no-vacuum"];
const CONNECTING_LOAD: [&str; 5] =
    ["--select-only", "--client=4", "--time=8", "--no-vacuum", "--connect"];
/// pgbench makes one more connection than transactions, and some that the end of its time cuts off.
const ONCE_A_CONNECTION: &str = "PostgresMain";

pub fn run(bench: &mut Bench) -> Result<()> {
    let variants = bench.variants(&[Plain, Glibc, OnTick, Preloaded, Patched, OtherPatched]);
    let site = Site::new(&bench.programs)?;
    let mut rates = vec![Vec::new(); variants.len()];
    let mut shares = vec![String::new(); variants.len()];
    for round in 0..bench.runs(3) {
        for (index, &variant) in variants.iter().enumerate() {
            rates[index].push(site.transactions_a_second(&bench.programs, variant)?);
            let profiles = site.profiles()?;
            if round == 0 && !profiles.is_empty() {
                let share = Profile::read(bench.programs.command()?, &profiles)?.profilers_share();
                shares[index] = format!("{share:.0}%");
            }
            profiles.iter().try_for_each(fs::remove_file)?;
        }
    }

    let rates: Vec<_> = rates.into_iter().map(Series::new).collect();
    let mut table = Table::new("", ["Transactions a second", "Of the plain build", "[rgmon]"]);
    for ((variant, rate), share) in variants.iter().zip(&rates).zip(shares) {
        let range = format!("{:.0} ({:.0} to {:.0})", rate.median(), rate.least(), rate.most());
        table.row(
            variant.label(),
            [range, format!("{:.2}", rate.median() / rates[0].median()), share],
        );
    }
    table.print("PostgreSQL under pgbench: median and range");
    let median = |wanted| Some(rates[variants.iter().position(|it| *it == wanted)?].median());
    if let (Some(on_tick), Some(preloaded)) = (median(OnTick), median(Preloaded)) {
        let what = "PostgreSQL, time for a transaction: the default clock / the tick alone";
        bench.targets.at_most(what, on_tick / preloaded, 1.02);
    }
    if let (Some(preloaded), Some(patched)) = (median(Preloaded), median(Patched)) {
        let what = "PostgreSQL, time for a transaction: rgmon, patched / rgmon, preloaded";
        bench.targets.at_most(what, preloaded / patched, 1.0);
    }
    Ok(())
}

/// Each transaction has a connection, and so a server process, of its own.
pub fn connections(bench: &mut Bench) -> Result<()> {
    let site = Site::new(&bench.programs)?;
    let mut table = Table::new("", ["Transactions", "Connections counted", "Files", "MB"]);
    for variant in bench.variants(&[Glibc, Preloaded, Merged]) {
        let server = site.start(&bench.programs, variant)?;
        let report = site.pgbench(&CONNECTING_LOAD)?;
        drop(server);
        let done: u64 = figure_after("number of transactions actually processed: ", &report)?;
        let files =
            site.files(|name| name.starts_with("gmon.out") || name.starts_with("rgmon."))?;
        let bytes = files.iter().map(|file| Ok(file.metadata()?.len())).sum::<Result<u64>>()?;
        let profiles = match variant {
            Merged => site.files(|name| name == "rgmon.pb")?,
            _ => site.profiles()?,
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
        files.iter().try_for_each(fs::remove_file)?;
    }
    table.print("PostgreSQL under pgbench --connect, for 8 s");
    Ok(())
}

/// The word that follows `start` on a line of pgbench's report.
fn figure_after<T: FromStr>(start: &str, report: &str) -> Result<T> {
    let word = report.lines().find_map(|line| line.strip_prefix(start)?.split(' ').next());
    word.and_then(|word| word.parse().ok()).with_context(|| format!("pgbench gave no `{start}`"))
}

/// A folder that the server's user can reach, with both builds, the runtime and a database.
struct Site(TempDir);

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

impl Site {
    fn new(programs: &Programs) -> Result<Self> {
        let site = Self(TempDir::new()?);
        if is_root() {
            chown(site.0.path(), Some(NOBODY), Some(NOBODY))?;
        }
        for build in [Build::Plain, Build::Instrumented] {
            let server = programs.real("postgresql", build)?;
            let installation = server.ancestors().nth(2).context("PostgreSQL has no folder")?;
            output_of(
                Command::new("cp").arg("-rH").arg(installation).arg(site.installation(build)),
            )?;
        }
        let initdb = Job::new(site.installation(Build::Plain).join("bin/initdb"));
        output_of(&mut site.command(initdb.args(&[
            "--auth=trust",
            "--no-sync",
            "-U",
            "bench",
            "data",
        ])))?;
        let _server = site.start(programs, Plain)?;
        site.pgbench(&["--initialize", "--scale=5", "--quiet"])?;
        Ok(site)
    }

    fn installation(&self, build: Build) -> PathBuf {
        self.0.path().join(format!("build-{}", build as u8))
    }

    fn command(&self, job: Job) -> Command {
        let mut command = job.command(self.0.path());
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn start(&self, programs: &Programs, variant: Variant) -> Result<Server> {
        let job = Job::new(self.installation(variant.build()).join("bin/postgres"))
            .args(&["-D", "data", "-h", "", "-c", "fsync=off", "-c", "autovacuum=off", "-k"])
            .arg(self.0.path());
        let mut command = self.command(variant.apply(programs, job)?);
        let preloaded = command.get_envs().find(|(name, _)| *name == "LD_PRELOAD");
        if let Some(library) = preloaded.and_then(|(_, library)| library) {
            let copy = self.0.path().join("librgmon.so");
            fs::copy(library, &copy)?;
            command.env("LD_PRELOAD", copy);
        }
        let log = self.0.path().join("log");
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

    fn pgbench(&self, options: &[&str]) -> Result<String> {
        let installation = self.installation(Build::Plain);
        let job = Job::new(installation.join("bin/pgbench"))
            .env("LD_LIBRARY_PATH", installation.join("lib"));
        let job = job.args(options).args(&["-U", "bench", "-h"]).arg(self.0.path()).arg("postgres");
        Ok(String::from_utf8(job.run()?.output)?)
    }

    fn transactions_a_second(&self, programs: &Programs, variant: Variant) -> Result<f64> {
        let _server = self.start(programs, variant)?;
        figure_after("tps = ", &self.pgbench(&LOAD)?)
    }

    /// What `rgmon.*.pb` matches: each of the server's processes is in one of these.
    fn profiles(&self) -> Result<Vec<PathBuf>> {
        self.files(|name| name.starts_with("rgmon.") && name.ends_with(".pb") && name != "rgmon.pb")
    }

    /// The files in the server's folder whose names are wanted.
    fn files(&self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<PathBuf>> {
        let entries = self.0.path().join("data").read_dir()?.collect::<Result<Vec<_>, _>>()?;
        let wanted = entries.iter().filter(|it| is_wanted(&it.file_name().to_string_lossy()));
        Ok(wanted.map(fs::DirEntry::path).collect())
    }
}
